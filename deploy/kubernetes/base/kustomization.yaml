apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lineal
resources:
  - namespace.yaml
  - scheduler.yaml
  - worker.yaml
