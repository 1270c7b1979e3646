{{- $it := dict "root" . "name" (include "voxskim.prefix" .) "labels" .Values.monitoring.labels }}
{{- $series := include "voxskim.series" . }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "voxskim.selector" $it | nindent 6 }}
  endpoints:
    - port: probes
      interval: 30s
      honorLabels: true {{- /* or the backlog's `service` label is renamed */}}
      relabelings:
        - {targetLabel: release, replacement: {{ quote .Release.Name }}}
        - targetLabel: component
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  groups:
    - name: {{ $it.name }}
      rules:
        {{- $rules := list }}
        {{- range include "voxskim.deployed" . | fromYamlArray }}
        {{- $rules = append $rules (dict
          "alert" "VoxskimServiceDown"
          "expr" (printf `absent(up{%s,component="%s"} == 1)` $series .)
          "for" "5m"
          "labels" (dict "severity" "critical" "component" .)
          "annotations" (dict "summary" (printf "No replica of %s answers." .))) }}
        {{- end }}
        {{- $others := .Files.Get "monitoring/alerts.yaml" | replace "RELEASE" $series | fromYamlArray }}
        {{- range concat $rules $others }}
        {{- $_ := merge .labels (dict "namespace" $.Release.Namespace "release" $.Release.Name) }}
        {{- toYaml (list .) | nindent 8 }}
        {{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "monitoring/panels.yaml" | replace "RELEASE" $series | fromYamlArray }}
{{- $panels = append $panels (dict
  "id" (add1 $index)
  "type" "timeseries"
  "title" .title
  "datasource" (dict "type" "prometheus" "uid" "${source}")
  "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)))
  "fieldConfig" (dict "defaults" (dict "unit" .unit "min" 0) "overrides" list)
  "targets" (list (dict "refId" "A" "expr" .expr "legendFormat" .legend))) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "voxskim.metadata" (merge (dict "labels" (dict "grafana_dashboard" "1")) $it) | nindent 2 }}
data:
  {{ .Release.Namespace }}-{{ $it.name }}.json: |
    {{- toPrettyJson (dict
      "uid" (sha1sum $series)
      "title" (printf "voxskim: %s/%s" .Release.Namespace .Release.Name)
      "schemaVersion" 39
      "refresh" "1m"
      "time" (dict "from" "now-6h" "to" "now")
      "templating" (dict "list" (list (dict "name" "source" "type" "datasource" "query" "prometheus")))
      "panels" $panels) | nindent 4 }}
{{- end }}
