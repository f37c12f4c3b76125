{{/* The Secret that the webhook serves from. */}}
{{- define "catalog.certificate.secret" -}}
{{ (.Values.webhook.certificate).secretName | default (printf "%s-cert" (include "catalog.webhook" .)) }}
{{- end }}

{{/* Who writes that Secret: the webhook (self-signed), or someone else (secret). */}}
{{- define "catalog.certificate.source" -}}
{{- $certificate := .Values.webhook.certificate | default dict -}}
{{ if or $certificate.secretName ($certificate.certManager).enabled }}secret{{ else }}self-signed{{ end }}
{{- end }}
