# The chart's values for the manifests in this directory. Add image.repository.
kafka:
  brokers: [kafka-kafka-bootstrap.voxskim.svc:9093]
  ca: {name: kafka-cluster-ca-cert}
  username: kafka-voxskim
  password: {name: kafka-voxskim}
  upstreamSenders: [recorder]
s3:
  endpoint: https://store.voxskim.svc:8333
  ca: {name: store-tls}
  accessKey: {name: voxskim}
  secretKey: {name: voxskim}
database:
  url: {name: postgres-app}
  ca: {name: postgres-ca}
auth:
  serviceKeys: {name: voxskim}
  auditKeys: {name: voxskim}
  jwtKey: {name: voxskim}  # until you have an OIDC provider for auth.issuer
  admins: [admin]
tls:
  issuer: {name: voxskim}
ray:
  mode: kuberay
  token: {name: voxskim}
  kuberay: {caSecret: ray-ca}
catalog:
  dnsNames: [localhost]  # for kubectl port-forward
networkPolicy:
  to:
    kafka:
      - to: [{podSelector: {matchLabels: {strimzi.io/cluster: kafka}}}]
        ports: [{port: 9093}]
    s3:
      - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: store}}}]
        ports: [{port: 8333}]
    database:
      - to: [{podSelector: {matchLabels: {cnpg.io/cluster: postgres}}}]
        ports: [{port: 5432}]
    hub:  # for the migration Job only, which copies the models to the bucket
      - to:
          - ipBlock:
              cidr: 0.0.0.0/0
              except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        ports: [{port: 443}]
