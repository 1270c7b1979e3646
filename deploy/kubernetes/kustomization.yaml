apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: voxskim
resources: [namespace.yaml, issuer.yaml, kafka.yaml, postgres.yaml, ray.yaml, store.yaml]
images:
  - {name: voxskim-store, newName: registry.example.org/voxskim-store}  # the build of deploy/store
