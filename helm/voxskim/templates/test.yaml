{{- /* `helm test`. It loads the models and may start a Ray, so it gets training's resources. */}}
{{- $it := dict "root" . "component" "test" }}
{{- $pod := include "voxskim.commandPod" (merge (dict
  "args" (list "doctor")
  "resources" .Values.training.resources
  "spec" (dict "restartPolicy" "Never")
) $it) | fromYaml }}
{{- $own := include "voxskim.metadata" (merge (dict "annotations" (dict "helm.sh/hook" "test")) $it) }}
apiVersion: v1
kind: Pod
metadata: {{- merge (fromYaml $own) $pod.metadata | toYaml | nindent 2 }}
spec: {{- toYaml $pod.spec | nindent 2 }}
