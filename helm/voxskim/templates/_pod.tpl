{{/*
Every pod of the chart. Besides root and component it takes `container`, the main container's own
fields; `checksum`; `sources` for /etc/voxskim; and `spec`, the pod's own fields.
*/}}
{{- define "voxskim.pod" -}}
{{- $v := .root.Values }}
{{- $own := get $v (trimSuffix "-worker" .component) | default dict }}
{{- $pod := mergeOverwrite (deepCopy $v.pod) ($own.pod | default dict) }}
{{- $needs := get (include "voxskim.needs" . | fromYaml) .component | default list }}
{{- $models := and (has "models" $needs) (eq $v.models.source "volume") }}
{{- $ray := and (eq $v.ray.mode "kuberay") (or (has "ray" $needs) (hasPrefix "ray" .component)) }}
{{- $checksum := .checksum }}
{{- if $ray }}
{{- $ca := dict "root" .root "name" $v.ray.kuberay.caSecret "key" "tls.crt" }}
{{- $checksum = print $checksum (include "voxskim.content" $ca) | sha256sum }}
{{- end -}}
metadata:
  labels: {{ merge (include "voxskim.selector" . | fromYaml) $pod.labels | toJson }}
  annotations: {{ merge (dict "checksum/secrets" $checksum) $pod.annotations | toJson }}
spec:
  {{- with .spec }}{{ toYaml . | nindent 2 }}{{ end }}
  automountServiceAccountToken: false
  enableServiceLinks: false {{- /* their variables would start with VOXSKIM_ */}}
  shareProcessNamespace: true {{- /* so that the pause container reaps orphans */}}
  {{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $pod $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with $v.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "voxskim.selector" $ | nindent 10 }}
    {{- end }}
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  securityContext: {{ mergeOverwrite $restricted $pod.securityContext | toJson }}
  {{- if $ray }}
  initContainers:
    - name: certificate
      {{- include "voxskim.container" .root | nindent 6 }}
      {{- include "voxskim.rayCertificate" . | nindent 6 }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- include "voxskim.container" .root | nindent 6 }}
      {{- toYaml .container | nindent 6 }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- if .sources }}
        - {name: secrets, mountPath: /etc/voxskim, readOnly: true}
        {{- end }}
        {{- if $models }}
        - {name: models, mountPath: /opt/voxskim/models, readOnly: true}
        {{- end }}
        {{- if $ray }}
        - {name: ray, mountPath: /etc/ray, readOnly: true}
        {{- end }}
        {{- with $pod.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - {{ merge (dict "name" "scratch") ($pod.scratch | default (dict "emptyDir" (dict "sizeLimit" $pod.scratchSizeLimit))) | toJson }}
    {{- with .sources }}
    - name: secrets
      projected:
        defaultMode: 288 {{- /* 0440 */}}
        sources: {{- toYaml . | nindent 10 }}
    {{- end }}
    {{- if $models }}
    - {{ merge (dict "name" "models") $v.models.volume | toJson }}
    {{- end }}
    {{- if $ray }}
    - {name: ray, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
    - {name: ray-ca, secret: {secretName: {{ quote $v.ray.kuberay.caSecret }}, defaultMode: 288}}
    {{- end }}
    {{- with $pod.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{/* A pod that runs a voxskim command. It takes `args`, `resources`, `container` and `spec`. */}}
{{- define "voxskim.commandPod" -}}
{{- $wiring := include "voxskim.wiring" . | fromJson }}
{{- $own := dict "command" (list "voxskim") "args" .args "env" $wiring.env "resources" .resources }}
{{- include "voxskim.pod" (merge (dict "container" $own) $wiring .) }}
{{- end }}

{{- define "voxskim.container" -}}
{{- with .Values.image -}}
image: {{ .repository }}{{ with .digest }}@{{ . }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
Ray's nodes call each other by IP address, so each pod signs a certificate of its own. Only this
container sees the authority's key. KubeRay sets FQ_RAY_IP to the name of its own head Service.
*/}}
{{- define "voxskim.rayCertificate" -}}
command: [sh, -ec]
args:
  - |
    names="IP:$POD_IP,IP:127.0.0.1,DNS:localhost${HEAD:+,DNS:$HEAD}${FQ_RAY_IP:+,DNS:$FQ_RAY_IP}"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -subj /CN=ray \
      -CA /etc/signer/tls.crt -CAkey /etc/signer/tls.key -addext "subjectAltName=$names" \
      -addext basicConstraints=CA:FALSE -keyout /etc/ray/tls.key -out /etc/ray/tls.crt
    cat /etc/signer/tls.crt > /etc/ray/ca.crt
    # Without this file in its home, Ray asks the cloud's metadata service where it is.
    echo '{}' > /tmp/ray_bootstrap_config.yaml
env:
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  {{- if eq .component "ray" }}
  - {name: HEAD, value: {{ include "voxskim.host" . }}}
  {{- end }}
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 64Mi}
volumeMounts:
  - {name: ray-ca, mountPath: /etc/signer, readOnly: true}
  - {name: ray, mountPath: /etc/ray}
  - {name: scratch, mountPath: /tmp}
{{- end }}
