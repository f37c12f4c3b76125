{{/*
The type and metadata of a role or binding, which is cluster-scoped if it has no namespace.
Takes a dict: root, name, namespace, suffix.
*/}}
{{- define "catalog.rbac.head" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}Role{{ .suffix | default "" }}
metadata:
  name: servicecatalog.k8s.io:{{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- if eq (.suffix | default "") "Binding" }}
  annotations:
    operator.servicecatalog.k8s.io/recreate-on-immutable-field: "true"
  {{- end }}
  labels:
    {{- include "catalog.labels" .root | nindent 4 }}
{{- end }}

{{/*
A ServiceAccount's binding, then its role without the `rules`, which the caller appends.
Takes a dict: root, name, namespace, account.
*/}}
{{- define "catalog.rbac.grant" -}}
{{ include "catalog.rbac.head" (merge (dict "suffix" "Binding") (pick . "root" "name" "namespace")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not .namespace }}Cluster{{ end }}Role
  name: servicecatalog.k8s.io:{{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .root.Release.Namespace | quote }}
---
{{ include "catalog.rbac.head" . }}
{{- end }}

{{/* The rules that the informers of both servers need. */}}
{{- define "catalog.rbac.readEverything" -}}
- apiGroups: [servicecatalog.k8s.io]
  resources:
    - clusterservicebrokers
    - clusterserviceclasses
    - clusterserviceplans
    - clusterservicepolicies
    - servicebrokers
    - serviceclasses
    - serviceplans
    - serviceinstances
    - servicebindings
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
{{- end }}
