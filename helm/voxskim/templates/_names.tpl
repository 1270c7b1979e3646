{{/* A template that is about one component takes (dict "root" $ "component" NAME). */}}

{{- define "voxskim.prefix" -}}
{{ .Release.Name }}{{ if not (contains "voxskim" .Release.Name) }}-voxskim{{ end }}
{{- end }}

{{- define "voxskim.name" -}}
{{ include "voxskim.prefix" .root }}-{{ .component }}
{{- end }}

{{/* Of its headless Service: gRPC spreads calls over all the addresses of a name. */}}
{{- define "voxskim.host" -}}
{{ include "voxskim.name" . }}.{{ .root.Release.Namespace }}.svc
{{- end }}

{{- define "voxskim.tlsSecret" -}}
{{ .root.Values.tls.secret | default (print (include "voxskim.name" .) "-tls") }}
{{- end }}

{{/* Without a component, the whole release. KubeRay claims app.kubernetes.io/name. */}}
{{- define "voxskim.selector" -}}
app.kubernetes.io/part-of: voxskim
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "voxskim.metadata" -}}
name: {{ .name | default (include "voxskim.name" .) }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "voxskim.selector" . | nindent 2 }}
  app.kubernetes.io/name: voxskim
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .annotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The enabled worker services. It takes the root. */}}
{{- define "voxskim.workers" -}}
[ingest, features, training, scoring{{ if .Values.transcription.enabled }}, transcription{{ end }}]
{{- end }}

{{/* The components that have a Deployment. */}}
{{- define "voxskim.deployed" -}}
{{- $names := prepend (include "voxskim.workers" . | fromYamlArray) "catalog" }}
{{- range list "console" "telephony" }}
{{- if (get $.Values .).enabled }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* The names by which users call the catalog or the console. */}}
{{- define "voxskim.publicHosts" -}}
{{- if eq .component "catalog" }}{{ toJson .root.Values.catalog.dnsNames }}
{{- else }}[{{ (urlParse .root.Values.console.url).hostname | quote }}]
{{- end }}
{{- end }}

{{- define "voxskim.ports" -}}
{{- if eq .component "telephony" }}
agi: 4573
audiosocket: 4574
{{- else }}
tls: 8443
{{- end }}
{{- end }}

{{/* The Prometheus labels that the ServiceMonitor gives this release's series. */}}
{{- define "voxskim.series" -}}
namespace="{{ .Release.Namespace }}",release="{{ .Release.Name }}"
{{- end }}
