{{- if .Values.tls.issuer.name }}
{{- range without (include "voxskim.deployed" . | fromYamlArray) "telephony" }}
{{- $it := dict "root" $ "component" . }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "voxskim.metadata" $it | nindent 2 }}
spec:
  secretName: {{ include "voxskim.tlsSecret" $it }}
  issuerRef: {{ toJson $.Values.tls.issuer }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  usages: [digital signature, server auth]
  dnsNames:
    - {{ include "voxskim.host" $it }}
    {{- with get (dict "catalog" "api" "console" "web") . }}
    - {{ include "voxskim.host" (dict "root" $ "component" .) }}
    {{- range include "voxskim.publicHosts" $it | fromJsonArray }}
    - {{ quote . }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
