{{/* The keys of networkPolicy.to that a component's needs come to. */}}
{{- define "voxskim.destinations" -}}
{{- $v := .root.Values }}
{{- $used := dict "kafka" "kafka" "s3" "s3" "database" "database" }}
{{- if $v.auth.issuer }}{{ $_ := set $used "issuer" "issuer" }}{{ end }}
{{- if eq $v.ray.mode "external" }}{{ $_ := set $used "ray" "ray" }}{{ end }}
{{- if eq $v.models.source "hub" }}{{ $_ := set $used "hub" "hub" }}{{ end }}
{{- $names := list "dns" }}
{{- range get (include "voxskim.needs" . | fromYaml) .component | default list }}
{{- $names = append $names (get $used .) }}
{{- end }}
{{- compact $names | toJson }}
{{- end }}

{{/* Who calls whom. A rule at each end follows from it. No `port` means every port. */}}
{{- define "voxskim.calls" -}}
{{- $workers := include "voxskim.workers" . | fromYamlArray }}
- {from: {{ concat $workers (list "console" "telephony" "test") | toJson }}, to: [catalog], port: 8443}
- {from: [catalog, test], to: {{ toJson $workers }}, port: 8443}
{{- if eq .Values.ray.mode "kuberay" }}
- {from: [training, test], to: [ray], port: 10001}
- {from: [ray, ray-worker], to: [ray, ray-worker]}
{{- end }}
{{- end }}

{{- define "voxskim.policy" -}}
{{- $v := .root.Values }}
{{- $rules := dict "from" list "to" list }}

{{- range $call := include "voxskim.calls" .root | fromYamlArray }}
{{- range $own, $other := dict "from" "to" "to" "from" }}
{{- if has $.component (get $call $own) }}
  {{- $among := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (get $call $other) }}
  {{- $release := include "voxskim.selector" (dict "root" $.root) | fromYaml }}
  {{- $pods := dict "podSelector" (dict "matchLabels" $release "matchExpressions" (list $among)) }}
  {{- $rule := dict $other (list $pods) }}
  {{- with $call.port }}{{ $_ := set $rule "ports" (list (dict "port" .)) }}{{ end }}
  {{- $_ := set $rules $other (append (get $rules $other) $rule) }}
{{- end }}
{{- end }}
{{- end }}

{{- $users := get $v.networkPolicy.from .component | default list }}
{{- if eq .component "telephony" }}
{{- range $v.telephony.allow }}{{ $users = append $users (dict "ipBlock" (dict "cidr" .)) }}{{ end }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "voxskim.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "voxskim.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- with $rules.from }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with $users }}
    - from: {{ toJson . }}
      ports:
        {{- range include "voxskim.ports" $ | fromYaml }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- if and $v.networkPolicy.from.prometheus (has .component (include "voxskim.deployed" .root | fromYamlArray)) }}
    - from: {{ toJson $v.networkPolicy.from.prometheus }}
      ports: [{port: 8080}]
    {{- end }}
  egress:
    {{- with $rules.to }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- range include "voxskim.destinations" . | fromJsonArray }}
    {{- with get $v.networkPolicy.to . }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}
