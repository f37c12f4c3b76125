{{- $certificate := .Values.webhook.certificate | default dict }}
{{- if ($certificate.certManager).enabled }}
{{- $name := include "catalog.webhook" . }}
{{- if not $certificate.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "catalog.metadata" (list . "webhook") | nindent 2 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "catalog.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ include "catalog.certificate.secret" . }}
  commonName: service-catalog-webhook
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  {{- with $certificate.validity }}
  duration: {{ . }}
  {{- end }}
  issuerRef:
    {{- $certificate.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- end }}
