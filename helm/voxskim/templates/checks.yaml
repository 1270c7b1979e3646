{{- /* values.schema.json checks names and types. These check the rest, and each gives a remedy. */}}
{{- define "voxskim.mistakes" -}}
{{- $v := .Values }}
{{- if gt (len (include "voxskim.prefix" .)) 40 }}
The release's name is too long for the names made from it. Use 32 characters or fewer.
{{- end }}
{{- if not $v.image.repository }}
image.repository is empty. Build deploy/Dockerfile, push it, and name it here.
{{- else if regexMatch "[:@][^/]*$" $v.image.repository }}
image.repository has a tag or a digest. Move that to image.tag or image.digest.
{{- end }}

{{- if not $v.kafka.brokers }}
kafka.brokers is empty. List the brokers' TLS listeners as HOST:PORT.
{{- end }}
{{- range $v.kafka.brokers }}{{ if not (regexMatch `^[^/,\s]+:\d+$` .) }}
kafka.brokers has {{ quote . }}. Write each broker as HOST:PORT.
{{- end }}{{ end }}
{{- if ne (empty $v.kafka.username) (empty $v.kafka.password.name) }}
kafka.username and kafka.password.name go together. Set both, or neither.
{{- end }}
{{- range append $v.kafka.upstreamSenders $v.kafka.prefix }}{{ if not (regexMatch "^[A-Za-z0-9-]{1,64}$" .) }}
kafka.prefix or kafka.upstreamSenders has {{ quote . }}. Use letters, digits and hyphens only.
{{- end }}{{ end }}
{{- if not (regexMatch "^https?://[^/]+/?$" $v.s3.endpoint) }}
s3.endpoint is {{ quote $v.s3.endpoint }}. Write it as https://HOST[:PORT], without the bucket.
{{- else if and (hasPrefix "http://" $v.s3.endpoint) (not $v.s3.allowPlaintext) }}
s3.endpoint has no TLS. Use https://, or set s3.allowPlaintext if the network encrypts for you.
{{- end }}
{{- if ne (eq $v.s3.encryption "aws:kms") (not (empty $v.s3.kmsKeyId)) }}
s3.kmsKeyId goes with s3.encryption=aws:kms. Set both, or neither.
{{- end }}

{{- $secrets := dict "database.url" $v.database.url "auth.serviceKeys" $v.auth.serviceKeys }}
{{- if not $v.s3.webIdentity.roleArn }}
{{- $_ := merge $secrets (dict "s3.accessKey" $v.s3.accessKey "s3.secretKey" $v.s3.secretKey) }}
{{- else if or $v.s3.accessKey.name (not $v.pod.serviceAccountName) }}
s3.webIdentity uses a service account in place of keys. Set pod.serviceAccountName, and remove s3.accessKey.
{{- end }}
{{- if not (or $v.auth.issuer $v.auth.jwtKey.name) }}
Nobody could sign in. Set auth.issuer to your OIDC provider, or auth.jwtKey.name to a Secret.
{{- else if and $v.auth.issuer (not (hasPrefix "https://" $v.auth.issuer)) }}
auth.issuer is {{ quote $v.auth.issuer }}. Give the provider's https:// URL.
{{- end }}
{{- if not (or $v.auth.admins $v.auth.adminGroups) }}
Nobody could create a case. List somebody in auth.admins or auth.adminGroups.
{{- end }}
{{- if eq (empty $v.tls.issuer.name) (empty $v.tls.secret) }}
The services need certificates. Set either tls.issuer.name, for cert-manager, or tls.secret.
{{- end }}
{{- if ne (eq $v.models.source "volume") (not (empty $v.models.volume)) }}
models.volume goes with models.source=volume. Set both, or neither.
{{- end }}
{{- if and $v.transcription.enabled (eq $v.models.source "none") (not (hasPrefix "/" $v.transcription.model)) }}
Transcription needs a model. Choose another models.source, or mount a directory and name it in transcription.model.
{{- end }}

{{- if ne $v.ray.mode "local" }}{{ $_ := set $secrets "ray.token" $v.ray.token }}{{ end }}
{{- if and (eq $v.ray.mode "kuberay") (not $v.ray.kuberay.caSecret) }}
ray.kuberay.caSecret is empty. Name a Secret with an authority for Ray, as deploy/kubernetes/ray.yaml makes.
{{- end }}
{{- with $v.ray.external }}
{{- if eq $v.ray.mode "external" }}
{{- if not (and (regexMatch `^ray://[^/]+:\d+$` .address) .certificateSecret) }}
An external Ray needs an address and TLS. Set ray.external.address to ray://HOST:10001, and ray.external.certificateSecret.
{{- end }}
{{- else if .address }}
ray.external.address would be ignored. Set ray.mode=external, or remove it.
{{- end }}
{{- end }}

{{- if and $v.catalog.ingress.enabled (not $v.catalog.dnsNames) }}
catalog.ingress has no host. List it in catalog.dnsNames.
{{- end }}
{{- with $v.console }}{{ if .enabled }}
{{- $_ := set $secrets "console.sessionKeys" .sessionKeys }}
{{- if not (and $v.auth.issuer .clientId) }}
The console signs users in through OIDC. Set auth.issuer and console.clientId.
{{- end }}
{{- if not (regexMatch "^https://[^/]+/?$" .url) }}
console.url is {{ quote .url }}. Write it as https://HOST, without a path.
{{- end }}
{{- if eq .autoscaling.by "queue" }}
The console has no queue. Set console.autoscaling.by to cpu or none.
{{- end }}
{{- end }}{{ end }}
{{- with $v.telephony }}{{ if .enabled }}
{{- $_ := merge $secrets (dict "telephony.token" .token "telephony.secret" .secret) }}
{{- if not (and .case .allow) }}
Telephony serves one case to known peers. Set telephony.case and telephony.allow.
{{- end }}
{{- $settings := merge (dict) (.settings | default dict) $v.settings }}
{{- if and (eq $v.models.source "none") (ne (toString $settings.TELEPHONY_FREE_SPEECH) "true") }}
Telephony's digit challenge needs a model. Choose another models.source, or set telephony.settings.TELEPHONY_FREE_SPEECH.
{{- end }}
{{- range .allow }}{{ if not (regexMatch `^[0-9a-fA-F.:]+/\d+$` .) }}
telephony.allow has {{ quote . }}. Write each as a CIDR, such as 10.0.4.7/32.
{{- end }}{{ end }}
{{- if and .advertise (gt (int .replicas) 1) }}
A call's audio has to reach the replica that has the call. With telephony.advertise, set telephony.replicas=1.
{{- end }}
{{- end }}{{ end }}
{{- range $path, $entry := $secrets }}{{ if not $entry.name }}
{{ $path }}.name is empty. Name an existing Secret that has the key {{ quote $entry.key }}.
{{- end }}{{ end }}

{{- $destinations := include "voxskim.destinations" (dict "root" $ "component" "migrate") | fromJsonArray }}
{{- range $name := include "voxskim.deployed" . | fromYamlArray }}
{{- $destinations = concat $destinations (include "voxskim.destinations" (dict "root" $ "component" $name) | fromJsonArray) }}
{{- $own := get $v $name }}
{{- $by := dig "autoscaling" "by" "none" $own }}
{{- $most := eq $by "none" | ternary $own.replicas (dig "autoscaling" "maxReplicas" 0 $own) | int }}
{{- if and (ne $by "none") (not (le 1 (int $own.replicas) | and (le (int $own.replicas) $most))) }}
{{ $name }}.replicas is the least number when it scales. Set it between 1 and {{ $name }}.autoscaling.maxReplicas.
{{- end }}
{{- if and (has $name (include "voxskim.workers" $ | fromYamlArray)) (gt $most (int $v.kafka.partitions)) }}
{{ $name }} could have {{ $most }} replicas, and only {{ $v.kafka.partitions }} would get work. Lower that, or raise kafka.partitions.
{{- end }}
{{- if and (eq $by "queue") (not $v.monitoring.prometheusUrl) }}
{{ $name }} scales on its queue, which KEDA reads from Prometheus. Set monitoring.prometheusUrl.
{{- end }}
{{- end }}

{{- if $v.networkPolicy.enabled }}
{{- range uniq $destinations }}{{ if not (get $v.networkPolicy.to .) }}
networkPolicy.to.{{ . }} is empty, so it could not be reached. Give egress rules, as deploy/kubernetes/values.yaml does.
{{- if eq . "hub" }} Or choose another models.source.{{ end }}
{{- end }}{{ end }}
{{- if and $v.monitoring.serviceMonitor (not $v.networkPolicy.from.prometheus) }}
Prometheus could not reach the pods. List it in networkPolicy.from.prometheus.
{{- end }}
{{- range $name := list "catalog" "console" }}{{ $own := get $v $name }}
{{- $exposed := or $own.ingress.enabled (ne $own.service.type "ClusterIP") }}
{{- if and (dig "enabled" $exposed $own) (not (get $v.networkPolicy.from $name)) }}
Nobody could reach the {{ $name }}. List its clients or the ingress controller in networkPolicy.from.{{ $name }}.
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with include "voxskim.mistakes" . }}{{ fail (print "\n" .) }}{{ end }}
