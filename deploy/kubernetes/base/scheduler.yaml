# The generated certificate is for the name "lineal", so keep that as the service's.
apiVersion: v1
kind: Service
metadata:
  name: lineal
spec:
  selector:
    app.kubernetes.io/name: lineal
    app.kubernetes.io/component: scheduler
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: https, port: 7171, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lineal-scheduler
spec:
  serviceName: lineal
  replicas: 1 # The database has one writer.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: lineal
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # Or each start would open the tokens to the group.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: lineal:cpu
          args:
            - scheduler
            - --listen=0.0.0.0:7070
            - --advertise=lineal:7070
            - --dashboard=0.0.0.0:7171
            - --dashboard-cert=/data/lineal/identity.pem
            - --dashboard-key=/data/lineal/identity.pem
          env:
            - {name: LINEAL_HOME, value: /data/lineal}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: https, containerPort: 7171}
          # gRPC probes cannot use TLS. A start may include a migration of the database.
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            tcpSocket: {port: grpc}
          # Deleting a large study can keep the scheduler busy for a while.
          livenessProbe:
            httpGet: *health
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 10
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
