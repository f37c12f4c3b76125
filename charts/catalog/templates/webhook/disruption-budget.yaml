{{- $own := .Values.webhook }}
{{- if and (dig "podDisruptionBudget" "enabled" true $own) (gt (int (dig "replicas" 2 $own)) 1) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "catalog.metadata" (list . "webhook") | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if include "catalog.since" (list . "1.27") }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      app: {{ include "catalog.webhook" . }}
{{- end }}
