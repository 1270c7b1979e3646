# docs/deployment.md is the manual. The chart holds no secret: each {name, key} below is an entry
# of an existing Secret. Each `ca` may be left out if a public authority signs the certificate.

image:
  repository: ""  # required: where you pushed the build of deploy/Dockerfile
  tag: ""  # the chart's appVersion if empty
  digest: ""  # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

kafka:
  brokers: []  # required: HOST:PORT, with TLS
  prefix: voxskim  # of every topic and consumer group
  ca: {name: "", key: ca.crt}
  username: ""
  password: {name: "", key: password}
  saslMechanism: SCRAM-SHA-512
  certificateSecret: ""  # with tls.crt and tls.key, for mutual TLS
  createTopics: true
  partitions: 12  # a service can use no more replicas than this; it can be raised later
  upstreamSenders: []  # docs/upstream.md

s3:
  endpoint: ""  # required: https://HOST[:PORT]
  bucket: voxskim
  region: ""  # an AWS endpoint's own, or else us-east-1
  ca: {name: "", key: ca.crt}
  accessKey: {name: "", key: accessKey}  # required, unless there is a web identity
  secretKey: {name: "", key: secretKey}  # likewise
  sessionToken: {name: "", key: sessionToken}  # of temporary keys
  webIdentity:  # exchanges a token of pod.serviceAccountName for temporary keys
    roleArn: ""
    audience: sts.amazonaws.com
    stsEndpoint: ""  # AWS's in the same region, or else s3.endpoint; networkPolicy.to.s3 must allow it
  encryption: ""  # AES256 or aws:kms; the bucket's default if empty
  kmsKeyId: ""
  allowPlaintext: false  # an http:// endpoint
  createBucket: true

database:
  url: {name: "", key: uri}  # required: postgresql://USER:PASSWORD@HOST/NAME
  ca: {name: "", key: ca.crt}
  sslMode: verify-full  # unless the URL has an sslmode

auth:
  serviceKeys: {name: "", key: serviceKeys}  # required: 32 or more random characters
  auditKeys: {name: "", key: auditKeys}  # likewise; audit trails are unsigned without it
  # Users' tokens are checked against an OIDC issuer, or with a key. One is required.
  issuer: ""
  issuerCa: {name: "", key: ca.crt}
  jwtKey: {name: "", key: jwtKey}
  # Who creates cases and grants roles. One is required.
  admins: []
  adminGroups: []

# The services' own certificates. Either an issuer or a Secret is required.
tls:
  issuer: {name: "", kind: Issuer, group: cert-manager.io}  # gives each service its own
  secret: ""  # with tls.crt and tls.key, for *.NAMESPACE.svc and the names that users call
  ca: {name: "", key: ca.crt}  # ca.crt of the catalog's Secret if empty

models:
  # hub: the migration Job copies them from Hugging Face to the bucket. Or volume, bucket or image;
  # or none, if every case uses the classic engine.
  source: hub
  volume: {}  # such as {persistentVolumeClaim: {claimName: voxskim-models}}

ray:  # it may have a `pod`, as the components below do
  mode: local  # inside each training pod; or kuberay, or external
  token: {name: "", key: rayToken}  # required unless local
  external:
    address: ""  # ray://HOST:10001
    certificateSecret: ""  # with the client's tls.crt and tls.key, and ca.crt
  kuberay:
    caSecret: ""  # tls.crt and tls.key of an authority that signs for this Ray alone
    workers: 2
    resources:  # of the head, which also takes tasks, and of each worker
      requests: {cpu: 500m, memory: 1Gi}
      limits: {cpu: 2, memory: 4Gi}

# Any setting of docs/settings.md that has no value above, without VOXSKIM_. For example:
# {REQUIRE_PURPOSE: true, JWT_SUBJECT_CLAIM: email}
settings: {}
drainSeconds: 100  # for which a job may go on after SIGTERM

# For every pod. A component's own `pod` is merged over it.
pod:
  labels: {}
  annotations: {}
  serviceAccountName: ""  # only s3.webIdentity mounts a token of it
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # On OpenShift, set the three ids to null.
  securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
  scratch: {}  # the volume at /tmp, which holds audio while a job runs; an emptyDir if empty
  scratchSizeLimit: 40Gi  # of that emptyDir; a pod that exceeds it is evicted
  volumes: []
  volumeMounts: []

# The components. Each may also have `pod` and `settings`. `autoscaling.by` is none, cpu or queue
# (KEDA), and `replicas` is then the least number.
catalog:
  replicas: 2
  autoscaling: {by: none, maxReplicas: 4, cpuPercent: 70, waitingPerReplica: 100}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  dnsNames: []  # by which clients outside the cluster call it
  service: {type: ClusterIP, annotations: {}}
  ingress: {enabled: false, className: "", annotations: {}, tlsSecret: ""}

ingest:
  replicas: 1
  autoscaling: {by: none, maxReplicas: 4, cpuPercent: 70, waitingPerReplica: 100}
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 6Gi}

features:
  replicas: 2
  autoscaling: {by: none, maxReplicas: 12, cpuPercent: 70, waitingPerReplica: 20}
  resources:
    requests: {cpu: 1, memory: 1Gi}
    limits: {memory: 6Gi}

training:
  replicas: 1
  autoscaling: {by: none, maxReplicas: 2, cpuPercent: 70, waitingPerReplica: 20}
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}  # without a CPU limit, a local Ray takes every core of the node

scoring:
  replicas: 1
  autoscaling: {by: none, maxReplicas: 4, cpuPercent: 70, waitingPerReplica: 100}
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 2Gi}

transcription:
  enabled: false
  model: small  # a Whisper size from models.source, or the absolute path of a mounted directory
  gpu: false  # one NVIDIA GPU for each pod; build the image with --build-arg GPU=true
  replicas: 1
  autoscaling: {by: none, maxReplicas: 12, cpuPercent: 70, waitingPerReplica: 10}
  resources:  # the first start converts the model, which takes twice its download in memory
    requests: {cpu: 1, memory: 2Gi}
    limits: {memory: 8Gi}

console:
  enabled: false
  replicas: 2
  autoscaling: {by: none, maxReplicas: 4, cpuPercent: 70}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  url: ""  # https://HOST, as users open it
  clientId: ""  # at auth.issuer
  clientSecret: {name: "", key: clientSecret}
  sessionKeys: {name: "", key: sessionKeys}  # 32 or more random characters
  service: {type: ClusterIP, annotations: {}}
  ingress: {enabled: false, className: "", annotations: {}, tlsSecret: ""}

telephony:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  case: ""  # it has to exist
  token: {name: "", key: token}  # of a principal with the verifier role in that case
  secret: {name: "", key: secret}  # which the dialplan knows too
  allow: []  # Asterisk's networks, as CIDRs
  advertise: ""  # the Service's HOST:4574, if Asterisk cannot reach the pods' own addresses
  service: {type: ClusterIP, annotations: {}}

migrate:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# What is not listed here, or between the components, is denied.
networkPolicy:
  enabled: true
  from:  # lists of NetworkPolicy peers
    catalog: []  # the API's clients, or the ingress controller
    console: []
    prometheus: []
  to:  # lists of NetworkPolicy egress rules; each that is in use is required
    dns:
      - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
        ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    kafka: []
    s3: []
    database: []
    issuer: []
    ray: []  # an external one
    hub: []  # for the migration Job only

monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false  # a ConfigMap for Grafana's sidecar
  labels: {}  # by which your Prometheus selects ServiceMonitors and rules
  prometheusUrl: ""  # that KEDA asks
  prometheusAuthentication: ""  # a KEDA TriggerAuthentication with a bearerToken, if it needs one
