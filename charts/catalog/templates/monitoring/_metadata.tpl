{{/* Takes (list $ SUFFIX LABELS). Prometheus or Grafana selects the object by those labels. */}}
{{- define "catalog.monitoring.metadata" -}}
{{- $root := first . -}}
name: {{ include "catalog.fullname" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- range $key, $value := merge (include "catalog.labels" $root | fromYaml) (dict "app.kubernetes.io/component" "monitoring") (last . | default dict) }}
  {{ $key | quote }}: {{ $value | quote }}
  {{- end }}
{{- end }}
