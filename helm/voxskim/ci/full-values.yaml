# Every component and every operator. The tests also run this one as processes.
image: {repository: registry.example.org/voxskim, tag: "1", pullSecrets: [registry]}
kafka:
  brokers: [kafka.example.org:9093]
  ca: {name: servers}
  username: voxskim
  password: {name: servers}
  partitions: 4
  upstreamSenders: [recorder]
s3:
  endpoint: https://s3.example.org
  ca: {name: servers}
  accessKey: {name: servers}
  secretKey: {name: servers}
database:
  url: {name: servers}
  ca: {name: servers}
auth:
  serviceKeys: {name: keys}
  issuer: https://login.example.org
  adminGroups: [platform]
tls:
  issuer: {name: voxskim}
models:
  source: volume
  volume: {persistentVolumeClaim: {claimName: models}}
ray:
  mode: kuberay
  token: {name: keys}
  kuberay: {caSecret: ray-ca}
settings: {UPSTREAM_RETENTION_HOURS: 12}
catalog:
  dnsNames: [api.voxskim.example.org]
  ingress: {enabled: true, className: public}
  autoscaling: {by: queue}
ingest:
  autoscaling: {by: queue}
features:
  autoscaling: {by: queue, maxReplicas: 4}
  pod:
    nodeSelector: {pool: compute}
scoring:
  autoscaling: {by: cpu}
console:
  enabled: true
  url: https://voxskim.example.org
  clientId: console
  clientSecret: {name: keys}
  sessionKeys: {name: keys}
  ingress: {enabled: true, tlsSecret: public}
  autoscaling: {by: cpu}
telephony:
  enabled: true
  case: lobby
  token: {name: keys}
  secret: {name: keys}
  allow: [127.0.0.0/8]
  service: {type: LoadBalancer}
  settings: {TELEPHONY_ENROLL_UTTERANCES: 1, TELEPHONY_FREE_SPEECH: true}
networkPolicy:
  from:
    catalog: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
    console: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
    prometheus: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  to:
    kafka: [{to: [{ipBlock: {cidr: 192.0.2.0/28}}], ports: [{port: 9093}]}]
    s3: [{to: [{ipBlock: {cidr: 192.0.2.16/28}}], ports: [{port: 443}]}]
    database: [{to: [{ipBlock: {cidr: 192.0.2.32/28}}], ports: [{port: 5432}]}]
    issuer: [{to: [{ipBlock: {cidr: 192.0.2.48/28}}], ports: [{port: 443}]}]
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
  prometheusUrl: http://prometheus.monitoring:9090
  prometheusAuthentication: prometheus
