{{- /* Hooks run before the release's other objects exist, so the Job brings its own policy. */}}
{{- $it := dict "root" . "component" "migrate" }}
{{- $hook := dict
  "helm.sh/hook" "pre-install,pre-upgrade"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- if .Values.networkPolicy.enabled }}
{{ include "voxskim.policy" (merge (dict "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) $it) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "voxskim.metadata" (merge (dict "annotations" $hook) $it) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    {{- include "voxskim.commandPod" (merge (dict
      "args" (compact (list "cluster" "init"
        (ternary "--models" "" (eq .Values.models.source "hub"))
        (ternary "--topics" "--no-topics" .Values.kafka.createTopics)
        (ternary "--bucket" "--no-bucket" .Values.s3.createBucket)))
      "resources" .Values.migrate.resources
      "spec" (dict "restartPolicy" "Never")
    ) $it) | nindent 4 }}
