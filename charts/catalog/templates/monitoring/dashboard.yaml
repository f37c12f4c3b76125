{{- $own := (.Values.monitoring).dashboard }}
{{- if ($own).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "catalog.monitoring.metadata" (list . "dashboard" ($own.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
data:
  service-catalog.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
