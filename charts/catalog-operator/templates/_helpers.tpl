{{/* A cluster has one operator, so its objects do not carry the release's name. */}}
{{- define "operator.name" -}}
service-catalog-operator
{{- end }}

{{- define "operator.labels" -}}
app.kubernetes.io/name: {{ include "operator.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "operator.metadata" -}}
name: {{ include "operator.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "operator.labels" . | nindent 2 }}
{{- end }}

{{- define "operator.clusterMetadata" -}}
name: servicecatalog.k8s.io:operator
labels:
  {{- include "operator.labels" . | nindent 2 }}
{{- end }}

{{/* Binds the operator's ServiceAccount. Takes (list $ KIND NAME) of the role. */}}
{{- define "operator.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.name" . }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/*
Rules for one kind that the operator installs. It writes only the names that the catalog's chart has. It deletes by any
name, since it must prune what an older version made. Takes (list GROUP RESOURCE NAMES EXTRA_VERBS...).
*/}}
{{- define "operator.manages" -}}
- apiGroups: [{{ index . 0 | quote }}]
  resources: [{{ index . 1 }}]
  verbs: [get, list, watch, delete]
- apiGroups: [{{ index . 0 | quote }}]
  resources: [{{ index . 1 }}]
  resourceNames: {{ index . 2 | required "generated/names.json lacks a kind" | uniq | toJson }}
  verbs: {{ concat (list "create" "patch") (slice . 3) | toJson }}
{{- end }}
