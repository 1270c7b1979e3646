# cert-manager: a private authority for the services' and the store's certificates.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: voxskim-ca
spec:
  isCA: true
  commonName: voxskim
  secretName: voxskim-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: voxskim
spec:
  ca: {secretName: voxskim-ca}
