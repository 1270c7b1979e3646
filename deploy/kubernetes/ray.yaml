# KubeRay: the chart makes the RayCluster. Its pods sign their certificates with this authority,
# so nothing else should trust it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: ray-ca
spec:
  isCA: true
  commonName: voxskim-ray
  secretName: ray-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: self-signed}
