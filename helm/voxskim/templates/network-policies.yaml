{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "voxskim.metadata" (dict "root" . "name" (print (include "voxskim.prefix" .) "-deny")) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "voxskim.selector" (dict "root" .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- $others := ternary (list "test" "ray" "ray-worker") (list "test") (eq .Values.ray.mode "kuberay") }}
{{- range concat (include "voxskim.deployed" . | fromYamlArray) $others }}
---
{{ include "voxskim.policy" (dict "root" $ "component" .) }}
{{- end }}
{{- end }}
