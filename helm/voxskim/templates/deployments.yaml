{{- define "voxskim.serving" -}}
ports:
  {{- range $name, $port := include "voxskim.ports" . | fromYaml }}
  - {name: {{ $name }}, containerPort: {{ $port }}}
  {{- end }}
  - {name: probes, containerPort: 8080}
{{- /* Kubernetes' gRPC probes cannot use TLS, so these have a plain port with no case data. */}}
startupProbe: {httpGet: {path: /livez, port: probes}, periodSeconds: 2, failureThreshold: 90}
livenessProbe: {httpGet: {path: /livez, port: probes}, timeoutSeconds: 10, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: probes}, timeoutSeconds: 5, periodSeconds: 5}
{{- /* It goes on answering while its address is taken out of the Services. */}}
lifecycle: {preStop: {sleep: {seconds: 5}}}
{{- end }}

{{- range include "voxskim.deployed" . | fromYamlArray }}
{{- $it := dict "root" $ "component" . }}
{{- $own := get $.Values . }}
{{- $resources := deepCopy $own.resources }}
{{- if $own.gpu }}{{ $_ := merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  {{- if eq (dig "autoscaling" "by" "none" $own) "none" }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    {{- if $own.gpu }}{{/* a surge pod would wait for a spare GPU */}}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  selector:
    matchLabels: {{- include "voxskim.selector" $it | nindent 6 }}
  template:
    {{- include "voxskim.commandPod" (merge (dict
      "args" (ternary (list .) (list "serve" .) (eq . "console"))
      "resources" $resources
      "container" (include "voxskim.serving" $it | fromYaml)
      "spec" (dict "terminationGracePeriodSeconds" (add $.Values.drainSeconds 15))
    ) $it) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- /* An outage of Kafka or the store makes every pod unready, and must not block a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "voxskim.selector" $it | nindent 6 }}
{{- end }}
