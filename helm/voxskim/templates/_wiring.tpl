{{/* What a component uses. Its credentials and its egress rules both follow from this. */}}
{{- define "voxskim.needs" -}}
catalog: [certificate, peers, kafka, s3, database, issuer, users, audit]
ingest: [certificate, peers, kafka, s3]
features: [certificate, peers, kafka, s3, models]
training: [certificate, peers, kafka, s3, ray]
scoring: [certificate, peers, kafka, s3]
transcription: [certificate, peers, kafka, s3, models]
console: [certificate, api, issuer]
telephony: [api]
migrate: [kafka, s3, database, hub]
test: [peers, kafka, s3, database, issuer, users, models, ray]
{{- end }}

{{/*
A component's variables. Each is a plain value, or an entry of a Secret: `secret` if the entry is
the value, `file` if the variable is the entry's path. With `tokenAudience`, it is the path of a
service account's token. Empty values and entries are left out later.
*/}}
{{- define "voxskim.variables" -}}
{{- $root := .root }}
{{- $v := $root.Values }}
{{- $needs := get (include "voxskim.needs" . | fromYaml) .component }}
{{- $catalog := dict "root" $root "component" "catalog" }}
HOME: /tmp

{{- if has .component (include "voxskim.deployed" $root | fromYamlArray) }}
VOXSKIM_PROBES: "[::]:8080"
VOXSKIM_DRAIN_SECONDS: {{ $v.drainSeconds | quote }}
{{- end }}

{{- if has "certificate" $needs }}
VOXSKIM_LISTEN: "[::]:8443"
VOXSKIM_TLS_CERT: {file: {name: {{ include "voxskim.tlsSecret" . | quote }}, key: tls.crt}}
VOXSKIM_TLS_KEY: {file: {name: {{ include "voxskim.tlsSecret" . | quote }}, key: tls.key}}
{{- end }}

{{- if or (has "peers" $needs) (has "api" $needs) }}
VOXSKIM_TLS_CA:
  file:
    name: {{ $v.tls.ca.name | default (include "voxskim.tlsSecret" $catalog) | quote }}
    key: {{ $v.tls.ca.key | quote }}
{{- end }}

{{- if has "api" $needs }}
VOXSKIM_SERVER: {{ include "voxskim.host" $catalog }}:8443
{{- end }}

{{- if has "peers" $needs }}
VOXSKIM_SERVICE_KEYS: {secret: {{ toJson $v.auth.serviceKeys }}}
{{- range prepend (include "voxskim.workers" $root | fromYamlArray) "catalog" }}
VOXSKIM_{{ upper . }}_ADDRESS: {{ include "voxskim.host" (dict "root" $root "component" .) }}:8443
{{- end }}
{{- end }}

{{- if has "kafka" $needs }}{{ with $v.kafka }}
VOXSKIM_KAFKA_BROKERS: {{ join "," .brokers | quote }}
VOXSKIM_KAFKA_PREFIX: {{ .prefix | quote }}
VOXSKIM_KAFKA_PARTITIONS: {{ .partitions | quote }}
VOXSKIM_KAFKA_USERNAME: {{ .username | quote }}
VOXSKIM_KAFKA_PASSWORD: {secret: {{ toJson .password }}}
VOXSKIM_KAFKA_SASL_MECHANISM: {{ .saslMechanism }}
VOXSKIM_KAFKA_CA: {file: {{ toJson .ca }}}
VOXSKIM_KAFKA_CERT: {file: {name: {{ .certificateSecret | quote }}, key: tls.crt}}
VOXSKIM_KAFKA_KEY: {file: {name: {{ .certificateSecret | quote }}, key: tls.key}}
VOXSKIM_UPSTREAM_SENDERS: {{ join "," .upstreamSenders | quote }}
{{- end }}{{ end }}

{{- if has "s3" $needs }}{{ with $v.s3 }}
VOXSKIM_S3_ENDPOINT: {{ .endpoint | quote }}
VOXSKIM_S3_BUCKET: {{ .bucket | quote }}
VOXSKIM_S3_REGION: {{ .region | quote }}
VOXSKIM_S3_ACCESS_KEY: {secret: {{ toJson .accessKey }}}
VOXSKIM_S3_SECRET_KEY: {secret: {{ toJson .secretKey }}}
VOXSKIM_S3_SESSION_TOKEN: {secret: {{ toJson .sessionToken }}}
{{- with .webIdentity }}{{ if .roleArn }}
VOXSKIM_S3_ROLE_ARN: {{ .roleArn | quote }}
VOXSKIM_S3_STS_ENDPOINT: {{ .stsEndpoint | quote }}
VOXSKIM_S3_WEB_IDENTITY_TOKEN_FILE: {tokenAudience: {{ .audience | quote }}}
{{- end }}{{ end }}
VOXSKIM_S3_ENCRYPTION: {{ .encryption | quote }}
VOXSKIM_S3_KMS_KEY_ID: {{ .kmsKeyId | quote }}
VOXSKIM_S3_ALLOW_PLAINTEXT: {{ ternary "true" "" .allowPlaintext | quote }}
VOXSKIM_S3_CA: {file: {{ toJson .ca }}}
{{- end }}{{ end }}

{{- if has "database" $needs }}{{ with $v.database }}
VOXSKIM_DATABASE_URL: {secret: {{ toJson .url }}}
PGSSLMODE: {{ .sslMode }}
{{- if .ca.name }}
PGSSLROOTCERT: {file: {{ toJson .ca }}}
{{- else if hasPrefix "verify" .sslMode }}
PGSSLROOTCERT: /etc/ssl/certs/ca-certificates.crt
{{- end }}
{{- end }}{{ end }}

{{- if has "issuer" $needs }}
VOXSKIM_OIDC_ISSUER: {{ $v.auth.issuer | quote }}
VOXSKIM_OIDC_CA: {file: {{ toJson $v.auth.issuerCa }}}
{{- end }}

{{- if has "users" $needs }}{{ with $v.auth }}
VOXSKIM_JWT_KEY: {secret: {{ toJson .jwtKey }}}
VOXSKIM_ADMINS: {{ toJson .admins | quote }}
VOXSKIM_ADMIN_GROUPS: {{ toJson .adminGroups | quote }}
{{- end }}{{ end }}

{{- if has "audit" $needs }}
VOXSKIM_AUDIT_KEYS: {secret: {{ toJson $v.auth.auditKeys }}}
{{- end }}

{{- with $v.transcription }}{{ if and .enabled (has $.component (list "catalog" "transcription" "migrate" "test")) }}
VOXSKIM_TRANSCRIPTION_ENABLED: "true"
VOXSKIM_TRANSCRIPTION_MODEL: {{ .model | quote }}
{{- if and .gpu (eq $.component "transcription") }}
VOXSKIM_TRANSCRIPTION_DEVICE: cuda
{{- end }}
{{- end }}{{ end }}

{{- if has "models" $needs }}
{{- if has $v.models.source (list "volume" "image") }}
VOXSKIM_MODELS: /opt/voxskim/models
{{- else if has $v.models.source (list "bucket" "hub") }}
VOXSKIM_MODELS_FROM_BUCKET: "true"
{{- else if eq $v.models.source "none" }}
VOXSKIM_ENGINES: classic
VOXSKIM_MODELS: /opt/voxskim/models {{/* so that a neural case is refused, with no download */}}
{{- end }}
{{- end }}

{{- if and (has "ray" $needs) (ne $v.ray.mode "local") }}
VOXSKIM_RAY_TOKEN: {secret: {{ toJson $v.ray.token }}}
{{- if eq $v.ray.mode "kuberay" }}
VOXSKIM_RAY_ADDRESS: ray://{{ include "voxskim.host" (dict "root" $root "component" "ray") }}:10001
VOXSKIM_RAY_CA: /etc/ray/ca.crt
VOXSKIM_RAY_CERT: /etc/ray/tls.crt
VOXSKIM_RAY_KEY: /etc/ray/tls.key
{{- else }}{{ with $v.ray.external }}
VOXSKIM_RAY_ADDRESS: {{ .address | quote }}
VOXSKIM_RAY_CA: {file: {name: {{ .certificateSecret | quote }}, key: ca.crt}}
VOXSKIM_RAY_CERT: {file: {name: {{ .certificateSecret | quote }}, key: tls.crt}}
VOXSKIM_RAY_KEY: {file: {name: {{ .certificateSecret | quote }}, key: tls.key}}
{{- end }}{{ end }}
{{- end }}

{{- if eq .component "console" }}{{ with $v.console }}
VOXSKIM_CONSOLE_URL: {{ .url | quote }}
VOXSKIM_OIDC_CLIENT_ID: {{ .clientId | quote }}
VOXSKIM_OIDC_CLIENT_SECRET: {secret: {{ toJson .clientSecret }}}
VOXSKIM_SESSION_KEYS: {secret: {{ toJson .sessionKeys }}}
{{- end }}{{ end }}

{{- if eq .component "telephony" }}{{ with $v.telephony }}
VOXSKIM_TELEPHONY_LISTEN: "[::]:4573"
VOXSKIM_TELEPHONY_CASE: {{ .case | quote }}
VOXSKIM_TELEPHONY_ALLOW: {{ join "," .allow | quote }}
VOXSKIM_TELEPHONY_AUDIOSOCKET_ADVERTISE: {{ .advertise | quote }}
VOXSKIM_TELEPHONY_SECRET: {secret: {{ toJson .secret }}}
VOXSKIM_TELEPHONY_TOKEN_FILE: {file: {{ toJson .token }}}
{{- end }}{{ end }}

{{- $own := (get $v .component | default dict).settings | default dict }}
{{- range $name, $value := mergeOverwrite (deepCopy $v.settings) $own }}
VOXSKIM_{{ $name }}: {{ $value | quote }}
{{- end }}
{{- end }}

{{/*
Those variables as a container's `env`, the `sources` of its projected volume, and a `checksum` of
the entries that are read only at start. Secrets are files, so no child process inherits them.
*/}}
{{- define "voxskim.wiring" -}}
{{- $env := list (dict "name" "VOXSKIM_SECRETS_DIR" "value" "/etc/voxskim/secret") }}
{{- $sources := list }}
{{- $content := "" }}
{{- $renewed := list "VOXSKIM_TLS_CERT" "VOXSKIM_TLS_KEY" "VOXSKIM_TELEPHONY_TOKEN_FILE" }}
{{- /* cert-manager writes this after the install, which must not make the next upgrade roll. */}}
{{- if not (or .root.Values.tls.ca.name .root.Values.tls.secret) }}
{{- $renewed = append $renewed "VOXSKIM_TLS_CA" }}
{{- end }}
{{- range $name, $value := include "voxskim.variables" . | fromYaml }}
  {{- if and (kindIs "map" $value) (hasKey $value "tokenAudience") }}
    {{- $token := dict "audience" $value.tokenAudience "path" (print "file/" $name) }}
    {{- $sources = append $sources (dict "serviceAccountToken" $token) }}
    {{- $env = append $env (dict "name" $name "value" (print "/etc/voxskim/" $token.path)) }}
  {{- else if kindIs "map" $value }}
    {{- range $kind, $entry := $value }}{{ if $entry.name }}
      {{- $item := dict "key" $entry.key "path" (print $kind "/" $name) }}
      {{- $sources = append $sources (dict "secret" (dict "name" $entry.name "items" (list $item))) }}
      {{- if eq $kind "file" }}
        {{- $env = append $env (dict "name" $name "value" (print "/etc/voxskim/" $item.path)) }}
      {{- end }}
      {{- if not (has $name $renewed) }}
        {{- $content = print $content (include "voxskim.content" (merge (dict "root" $.root) $entry)) }}
      {{- end }}
    {{- end }}{{ end }}
  {{- else if $value }}
    {{- $env = append $env (dict "name" $name "value" $value) }}
  {{- end }}
{{- end }}
{{- toJson (dict "env" $env "sources" $sources "checksum" (sha256sum $content)) }}
{{- end }}

{{/* An entry as the cluster has it now. The uid salts it, so a checksum gives no password away. */}}
{{- define "voxskim.content" -}}
{{- with lookup "v1" "Secret" .root.Release.Namespace .name }}
{{- .metadata.uid }}{{ dig "data" $.key "" . }}
{{- end }}
{{- end }}
