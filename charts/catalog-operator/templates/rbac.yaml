{{- $names := .Files.Get "generated/names.json" | replace "release-placeholder" .Values.releaseName | fromJson }}
{{- $rbac := "rbac.authorization.k8s.io" }}
{{- $admission := "admissionregistration.k8s.io" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "operator.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [operator.servicecatalog.k8s.io]
    resources: [servicecatalogs]
    verbs: [get, list, watch, patch]
  - apiGroups: [operator.servicecatalog.k8s.io]
    resources: [servicecatalogs/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Deleting the ServiceCatalog waits while instances exist.
  - apiGroups: [servicecatalog.k8s.io]
    resources: [serviceinstances]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ $names.CustomResourceDefinition | required "generated/names.json lacks the CRDs" | toJson }}
    verbs: [create, patch]
  {{- include "operator.manages" (list $rbac "clusterroles" $names.ClusterRole "bind" "escalate") | nindent 2 }}
  {{- include "operator.manages" (list $rbac "clusterrolebindings" $names.ClusterRoleBinding) | nindent 2 }}
  {{- include "operator.manages" (list $rbac "roles" $names.Role "bind" "escalate") | nindent 2 }}
  {{- include "operator.manages" (list $rbac "rolebindings" $names.RoleBinding) | nindent 2 }}
  {{- include "operator.manages" (list $admission "mutatingwebhookconfigurations" $names.MutatingWebhookConfiguration) | nindent 2 }}
  {{- include "operator.manages" (list $admission "validatingwebhookconfigurations" $names.ValidatingWebhookConfiguration) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "operator.clusterMetadata" . | nindent 2 }}
{{ include "operator.binding" (list . "ClusterRole" "servicecatalog.k8s.io:operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
rules:
  {{- include "operator.manages" (list "apps" "deployments" $names.Deployment) | nindent 2 }}
  {{- include "operator.manages" (list "policy" "poddisruptionbudgets" $names.PodDisruptionBudget) | nindent 2 }}
  {{- include "operator.manages" (list "" "services" $names.Service) | nindent 2 }}
  {{- include "operator.manages" (list "" "serviceaccounts" $names.ServiceAccount) | nindent 2 }}
  # The operator prunes ConfigMaps, and never writes one.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ $names.Secret | required "generated/names.json lacks the certificates" | toJson }}
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [service-catalog-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
{{ include "operator.binding" (list . "Role" (include "operator.name" .)) }}
