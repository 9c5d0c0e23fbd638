apiVersion: apps/v1
kind: Deployment
metadata:
  name: lineal-worker
spec:
  replicas: 2
  # A new pod may have to wait for the old one's GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: lineal
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90 # --grace, and time to hand over the checkpoints.
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        # It has no probe: the scheduler's lease notices a worker that hangs.
        - name: worker
          image: lineal:cuda
          args:
            - worker
            - --token-file=/etc/lineal/worker.join
            - --work-dir=/scratch/work
            - --grace=60
          env:
            - {name: HOME, value: /scratch}
          envFrom:
            - secretRef: {name: lineal-job-secrets, optional: true}
          # The worker offers its limits.
          resources:
            limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /etc/lineal, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        # The pods wait until this secret has been made from the scheduler's worker.join.
        - name: token
          secret: {secretName: lineal-worker, defaultMode: 0440}
        - {name: scratch, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # PyTorch's data loaders need more than the default of 64 MB.
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
# Workers fetch checkpoints from each other, on a port that each chooses. Nobody else calls them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lineal-worker
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lineal
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: lineal
