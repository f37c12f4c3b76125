{{- range list .Values.controllerManager .Values.webhook }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .serviceAccount }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "catalog.labels" $ | nindent 4 }}
{{- end }}
