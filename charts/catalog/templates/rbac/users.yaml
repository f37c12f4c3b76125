{{- /* No role here can write a class, a plan, a policy or a status, because those hold limits and the controller's state. */}}
{{- if .Values.rbacEnable }}
{{- $roles := .Values.userRoles | default dict }}
{{- $aggregate := dig "aggregate" true $roles -}}
{{ include "catalog.rbac.head" (dict "root" . "name" "view") }}
    rbac.authorization.k8s.io/aggregate-to-view: {{ quote $aggregate }}
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [servicebrokers, serviceclasses, serviceplans, serviceinstances, servicebindings, servicedirectories]
    verbs: [get, list, watch]
---
{{ include "catalog.rbac.head" (dict "root" . "name" "edit") }}
    rbac.authorization.k8s.io/aggregate-to-edit: {{ quote $aggregate }}
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [servicebrokers, serviceinstances, servicebindings]
    verbs: [create, update, patch, delete, deletecollection]
---
{{ include "catalog.rbac.head" (dict "root" . "name" "admin") }}
    rbac.authorization.k8s.io/aggregate-to-admin: {{ quote $aggregate }}
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [serviceinstances, servicebindings]
    verbs: [adopt]
---
{{ include "catalog.rbac.head" (dict "root" . "name" "marketplace") }}
rules:
  # Brokers are included, because their namespaceSelector decides what a namespace may order.
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterservicebrokers, clusterserviceclasses, clusterserviceplans, clusterservicepolicies]
    verbs: [get, list, watch]
{{- with dig "marketplaceGroups" (list "system:authenticated") $roles }}
---
{{ include "catalog.rbac.head" (dict "root" $ "name" "marketplace" "suffix" "Binding") }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: servicecatalog.k8s.io:marketplace
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
---
{{ include "catalog.rbac.head" (dict "root" . "name" "provisioned-service") }}
    servicebinding.io/controller: "true"
rules:
  - apiGroups: [servicecatalog.k8s.io]
    resources: [servicebindings]
    verbs: [get, list, watch]
{{- end }}
