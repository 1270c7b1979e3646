{{- /*
What waits for a component, as PromQL. Workers' jobs wait in the catalog's table, so their own
consumer lag stays near zero. Every catalog replica reports the whole backlog.
*/}}
{{- define "voxskim.queues" -}}
{{- $series := include "voxskim.series" .root }}
{{- $prefix := .root.Values.kafka.prefix }}
{{- if eq .component "catalog" }}
lag: sum(voxskim_consumer_lag{ {{- $series }},topic="{{ $prefix }}.results"})
{{- else }}
backlog: max(voxskim_backlog_jobs{ {{- $series }},service="{{ .component }}"})
{{- end }}
{{- if and (eq .component "ingest") .root.Values.kafka.upstreamSenders }}
lag: sum(voxskim_consumer_lag{ {{- $series }},topic=~"{{ $prefix }}.upstream.+"})
{{- end }}
{{- end }}

{{- range without (include "voxskim.deployed" . | fromYamlArray) "telephony" }}
{{- $it := dict "root" $ "component" . }}
{{- $own := get $.Values . }}
{{- if eq $own.autoscaling.by "cpu" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "voxskim.name" $it }}}
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
{{- else if eq $own.autoscaling.by "queue" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "voxskim.name" $it }}}
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ $own.autoscaling.maxReplicas }}
  triggers:
    {{- range $name, $query := include "voxskim.queues" $it | fromYaml }}
    - type: prometheus
      name: {{ $name }}
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        query: {{ quote $query }}
        threshold: {{ quote $own.autoscaling.waitingPerReplica }}
        ignoreNullValues: "false" {{- /* no data is not an empty queue */}}
      {{- with $.Values.monitoring.prometheusAuthentication }}
        authModes: bearer
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
