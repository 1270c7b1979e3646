apiVersion: v1
kind: Namespace
metadata:
  name: voxskim
  labels:
    pod-security.kubernetes.io/enforce: restricted
