{{- if .Values.rbacEnable }}
{{- $account := .Values.webhook.serviceAccount -}}
{{ include "catalog.rbac.grant" (dict "root" . "account" $account "name" "webhook") }}
rules:
  {{- include "catalog.rbac.readEverything" . | nindent 2 }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "catalog.webhook" . }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "catalog.fullname" . }}-validating-webhook]
    verbs: [get, list, watch, patch]
---
{{ include "catalog.rbac.grant" (dict "root" . "account" $account "name" "webhook-certificate" "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "catalog.certificate.secret" . }}, service-catalog-signing-key]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- if eq (include "catalog.certificate.source" .) "self-signed" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "catalog.certificate.secret" . }}]
    verbs: [update]
  {{- end }}
{{- end }}
