# Workers without GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - {name: lineal, newTag: cpu}
patches:
  - target: {kind: Deployment, name: lineal-worker}
    patch: |
      - {op: remove, path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu}
      - {op: remove, path: /spec/template/spec/tolerations}
