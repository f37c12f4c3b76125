{{- $own := (.Values.monitoring).alerts }}
{{- if ($own).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "catalog.monitoring.metadata" (list . "alerts" $own.labels) | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
