# Others run Ray, make the topics and the bucket, and keep the network policies.
image:
  repository: registry.example.org:5000/voxskim
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
kafka:
  brokers: [one.example.org:9093, two.example.org:9093]
  certificateSecret: kafka-user
  createTopics: false
s3:
  endpoint: https://s3.example.org
  webIdentity: {roleArn: "arn:aws:iam::123456789012:role/voxskim"}
  encryption: aws:kms
  kmsKeyId: alias/voxskim
  createBucket: false
database:
  url: {name: voxskim}
auth:
  serviceKeys: {name: voxskim}
  issuer: https://login.example.org
  issuerCa: {name: trust}
  adminGroups: [Voxskim Admins, "CN=Platform,OU=Groups"]
tls:
  secret: voxskim-tls
  ca: {name: trust}
models: {source: bucket}
ray:
  mode: external
  token: {name: ray}
  external: {address: "ray://ray.example.org:10001", certificateSecret: ray}
settings: {REQUIRE_PURPOSE: true}
pod:
  serviceAccountName: default
  labels: {team: platform}
  tolerations: [{key: dedicated, operator: Exists}]
  securityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
  scratch:
    ephemeral:
      volumeClaimTemplate:
        spec:
          storageClassName: encrypted
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 20Gi}}
catalog:
  service: {type: LoadBalancer}
networkPolicy: {enabled: false}
