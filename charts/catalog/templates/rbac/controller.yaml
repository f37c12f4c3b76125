{{- if .Values.rbacEnable }}
{{- $account := .Values.controllerManager.serviceAccount -}}
{{ include "catalog.rbac.grant" (dict "root" . "account" $account "name" "controller-manager") }}
rules:
  {{- include "catalog.rbac.readEverything" . | nindent 2 }}
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterservicebrokers, servicebrokers]
    verbs: [patch]
  # The controller creates an instance only to undelete it.
  - apiGroups: [servicecatalog.k8s.io]
    resources: [serviceinstances]
    verbs: [create, patch]
  - apiGroups: [servicecatalog.k8s.io]
    resources: [servicedirectories]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [servicecatalog.k8s.io]
    resources: [servicebindings]
    verbs: [patch, delete]
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterserviceclasses, clusterserviceplans, serviceclasses, serviceplans]
    verbs: [create, patch, delete]
  - apiGroups: [servicecatalog.k8s.io]
    resources:
      - clusterservicebrokers/status
      - clusterserviceclasses/status
      - clusterserviceplans/status
      - servicebrokers/status
      - serviceclasses/status
      - serviceplans/status
      - serviceinstances/status
      - servicebindings/status
    # Release 0.4.0 patches, and still runs for a moment during an upgrade.
    verbs: [update, patch]
  # Setting blockOwnerDeletion in an owner reference requires this rule.
  - apiGroups: [servicecatalog.k8s.io]
    resources: [clusterservicebrokers/finalizers, servicebrokers/finalizers, servicebindings/finalizers]
    verbs: [update]
  # Before it reads a changed Secret for a user, the controller checks that the user may still read it.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
{{- /* The empty namespace stands for the whole cluster. */}}
{{- $served := list "" }}
{{- with .Values.watchNamespaces }}
{{- $served = append . $.Release.Namespace | uniq }}
{{- end }}
{{- range $served }}
---
{{ include "catalog.rbac.grant" (dict "root" $ "account" $account "name" "controller-manager-secrets" "namespace" .) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
{{- end }}
{{- if .Values.workloadAccessEnabled }}
{{- range .Values.watchNamespaces | default (list "") | uniq }}
---
{{ include "catalog.rbac.grant" (dict "root" $ "account" $account "name" "controller-manager-workloads" "namespace" .) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, patch]
{{- end }}
{{- end }}
---
{{ include "catalog.rbac.grant" (dict "root" . "account" $account "name" "cluster-info-configmap" "namespace" (include "catalog.clusterIdNamespace" .)) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get, list, watch]
---
{{ include "catalog.rbac.grant" (dict "root" . "account" $account "name" "leader-locking-controller-manager" "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [service-catalog-controller-manager]
    verbs: [get, update]
  # The age of its own ServiceAccount tells the controller that a Lease was left by an earlier install.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ $account }}]
    verbs: [get]
{{- end }}
