{{- define "voxskim.rayContainer" -}}
resources: {{ toJson .root.Values.ray.kuberay.resources }}
env:
  - {name: HOME, value: /tmp}
  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
  - {name: RAY_USAGE_STATS_REPORT_URL, value: "off"}
  # Ray forks a server for each client, which gRPC's fork handlers can crash.
  - {name: GRPC_ENABLE_FORK_SUPPORT, value: "0"}
  - {name: RAY_AUTH_MODE, value: token}
  - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {{ toJson .root.Values.ray.token }}}}
  - {name: RAY_USE_TLS, value: "1"}
  - {name: RAY_TLS_CA_CERT, value: /etc/ray/ca.crt}
  - {name: RAY_TLS_SERVER_CERT, value: /etc/ray/tls.crt}
  - {name: RAY_TLS_SERVER_KEY, value: /etc/ray/tls.key}
{{- $head := eq .component "ray" }}
{{- if $head }}
ports:
  - {name: gcs-server, containerPort: 6379}
  - {name: client, containerPort: 10001}
{{- end }}
{{- /* KubeRay's own probes need Ray's dashboard, which the image leaves out. */}}
startupProbe: {tcpSocket: {port: 6380}, periodSeconds: 2, failureThreshold: 90}
livenessProbe: {tcpSocket: {port: 6380}, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {tcpSocket: {port: {{ ternary 10001 6380 $head }}}, timeoutSeconds: 5}
{{- end }}

{{- define "voxskim.rayGroup" -}}
rayStartParams:
  node-manager-port: "6380"
  num-gpus: "0"
  {{- /* Looking for a TPU asks the cloud's metadata service. The shell takes the outer quotes. */}}
  resources: {{ squote `{"TPU":0}` | quote }}
  {{- if eq .component "ray" }}
  include-dashboard: "false"
  ray-client-server-port: "10001"
  {{- end }}
template:
  {{- include "voxskim.pod" (merge (dict
    "container" (include "voxskim.rayContainer" . | fromYaml)
    "checksum" (include "voxskim.content" (merge (dict "root" .root) .root.Values.ray.token) | sha256sum)
  ) .) | nindent 2 }}
{{- end }}

{{- if eq .Values.ray.mode "kuberay" }}
{{- $head := dict "root" . "component" "ray" }}
apiVersion: ray.io/v1
kind: RayCluster
metadata: {{- include "voxskim.metadata" $head | nindent 2 }}
spec:
  upgradeStrategy: {type: Recreate} {{- /* its tasks need the same voxskim as the training pods */}}
  headGroupSpec:
    {{- include "voxskim.rayGroup" $head | nindent 4 }}
  workerGroupSpecs:
    - groupName: training
      {{- range list "replicas" "minReplicas" "maxReplicas" }}
      {{ . }}: {{ $.Values.ray.kuberay.workers }}
      {{- end }}
      {{- include "voxskim.rayGroup" (dict "root" . "component" "ray-worker") | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "voxskim.metadata" $head | nindent 2 }}
spec:
  selector: {{- include "voxskim.selector" $head | nindent 4 }}
  ports:
    - {name: client, port: 10001, targetPort: client}
{{- end }}
