{{/* Takes (list $ SUFFIX LABELS): the labels are those by which Prometheus or Grafana picks the object up. */}}
{{- define "catalog.monitoring.metadata" -}}
{{- $root := first . -}}
name: {{ include "catalog.fullname" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- range $key, $value := merge (include "catalog.labels" $root | fromYaml) (dict "app.kubernetes.io/component" "monitoring") (last . | default dict) }}
  {{ $key | quote }}: {{ $value | quote }}
  {{- end }}
{{- end }}
