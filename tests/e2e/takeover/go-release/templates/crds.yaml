{{- /* As the archived chart has them where the cluster allows it, else in the fork's API version. */}}
{{- $archived := .Capabilities.APIVersions.Has "apiextensions.k8s.io/v1beta1" }}
{{- range list "ClusterServiceBroker" "ClusterServiceClass" "ClusterServicePlan" "ServiceBroker" "ServiceClass" "ServicePlan" "ServiceInstance" "ServiceBinding" }}
{{- $plural := printf "%s%s" (lower .) (hasSuffix "s" . | ternary "es" "s") }}
---
apiVersion: apiextensions.k8s.io/{{ $archived | ternary "v1beta1" "v1" }}
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.servicecatalog.k8s.io
  labels: {svcat: "true"}
  {{- if not $archived }}
  annotations: {api-approved.kubernetes.io: unapproved}
  {{- end }}
spec:
  group: servicecatalog.k8s.io
  scope: {{ hasPrefix "Cluster" . | ternary "Cluster" "Namespaced" }}
  names: {kind: {{ . }}, plural: {{ $plural }}, singular: {{ lower . }}, categories: [all, svcat]}
  {{- if $archived }}
  version: v1beta1
  subresources: {status: {}}
  {{- else }}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
  {{- end }}
{{- end }}
