{{- /* Written by `cargo xtask generate` from crates/api. */ -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: unapproved, the API of the archived Service Catalog
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    {{- include "catalog.labels" . | nindent 4 }}
    svcat: "true"
  name: servicedirectories.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    - svcat
    kind: ServiceDirectory
    listKind: ServiceDirectoryList
    plural: servicedirectories
    shortNames:
    - sdirectory
    singular: servicedirectory
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The instances that other namespaces share with this one.
        properties:
          spec:
            description: What other namespaces share with this one. The controller writes it.
            properties:
              instances:
                description: "The instances that this namespace may bind to: at most 500, and 100 from one namespace."
                items:
                  properties:
                    class:
                      description: The name of its class in the marketplace.
                      type: string
                    fixedParameters:
                      description: Whether its owner has fixed the parameters of bindings from other namespaces.
                      type: boolean
                    name:
                      description: Name of the instance.
                      type: string
                    namespace:
                      description: Namespace of the instance.
                      type: string
                    plan:
                      description: The name of its plan in the marketplace.
                      type: string
                  type: object
                type: array
              omitted:
                description: How many more there are.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
