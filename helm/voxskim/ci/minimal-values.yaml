# The least that installs: no operator, a local Ray, and the models from the hub.
image: {repository: registry.example.org/voxskim}
kafka:
  brokers: [kafka.example.org:9093]
s3:
  endpoint: https://s3.example.org
  accessKey: {name: voxskim}
  secretKey: {name: voxskim}
database:
  url: {name: voxskim}
auth:
  serviceKeys: {name: voxskim}
  jwtKey: {name: voxskim}
  admins: [admin]
tls: {secret: voxskim-tls}
networkPolicy:
  to:
    kafka: [{to: [{ipBlock: {cidr: 192.0.2.0/28}}], ports: [{port: 9093}]}]
    s3: [{to: [{ipBlock: {cidr: 192.0.2.16/28}}], ports: [{port: 443}]}]
    database: [{to: [{ipBlock: {cidr: 192.0.2.32/28}}], ports: [{port: 5432}]}]
    hub: [{ports: [{port: 443}]}]
