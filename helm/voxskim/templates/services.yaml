{{- /* Headless, for the other components and for Prometheus. */}}
{{- range include "voxskim.deployed" . | fromYamlArray }}
{{- $it := dict "root" $ "component" . }}
---
apiVersion: v1
kind: Service
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "voxskim.selector" $it | nindent 4 }}
  ports:
    {{- range $name, $port := set (include "voxskim.ports" $it | fromYaml) "probes" 8080 }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}

{{- /* For users. These leave the probes' port out. */}}
{{- range $component, $suffix := dict "catalog" "api" "console" "web" "telephony" "agi" }}
{{- if has $component (include "voxskim.deployed" $ | fromYamlArray) }}
{{- $own := get $.Values $component }}
{{- $name := printf "%s-%s" (include "voxskim.prefix" $) $suffix }}
{{- $it := dict "root" $ "component" $component "name" $name }}
---
apiVersion: v1
kind: Service
metadata: {{- include "voxskim.metadata" (merge (pick $own.service "annotations") $it) | nindent 2 }}
spec:
  type: {{ $own.service.type }}
  selector: {{- include "voxskim.selector" $it | nindent 4 }}
  {{- if ne $own.service.type "ClusterIP" }}
  externalTrafficPolicy: Local {{- /* network policies and telephony.allow need the real source */}}
  {{- end }}
  ports:
    {{- range $name, $port := include "voxskim.ports" $it | fromYaml }}
    - {name: {{ $name }}, port: {{ eq $name "tls" | ternary 443 $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- if dig "ingress" "enabled" false $own }}
{{- $hosts := include "voxskim.publicHosts" $it | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "voxskim.metadata" (merge (pick $own.ingress "annotations") $it) | nindent 2 }}
spec:
  {{- with $own.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      secretName: {{ $own.ingress.tlsSecret | default (include "voxskim.tlsSecret" (omit $it "name")) | quote }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: tls}}}}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
