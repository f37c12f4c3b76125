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
  name: clusterservicepolicies.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    - svcat
    kind: ClusterServicePolicy
    listKind: ClusterServicePolicyList
    plural: clusterservicepolicies
    shortNames:
    - cspolicy
    singular: clusterservicepolicy
  preserveUnknownFields: false
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxInstances
      name: Max-Instances
      type: string
    - jsonPath: .spec.maxMonthlyCost
      name: Max-Monthly-Cost
      type: string
    - jsonPath: .spec.requireApproval
      name: Approval
      type: string
    - jsonPath: .spec.deletionDelay
      name: Deletion-Delay
      type: string
    - jsonPath: .spec.deprecated.deadline
      name: Deadline
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.plans
      name: Plans
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Limits, approval, a deletion delay or a deprecation for the instances of some
          plans.
        properties:
          spec:
            description: >-
              Rules for the instances of some plans in some namespaces. Every policy that
              matches an instance applies to it.
            properties:
              deletionDelay:
                description: >-
                  How long a deleted instance is kept at its broker, such as 72h. "kubectl
                  catalog undelete" brings it back.
                nullable: true
                type: string
              deprecated:
                description: Tells the users of these plans to move to another.
                nullable: true
                properties:
                  deadline:
                    description: >-
                      The last day, in UTC, on which the plan can be ordered, such as 2027-06-01; or
                      a time in RFC 3339.
                    type: string
                  message:
                    description: Why, in words for the plan's users.
                    type: string
                  replacement:
                    description: The name of the plan to use instead.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              maxInstances:
                description: How many instances of these plans each namespace may have.
                format: int64
                nullable: true
                type: integer
              maxMonthlyCost:
                additionalProperties:
                  format: double
                  type: number
                description: >-
                  What the instances of these plans may cost each namespace in a month, by
                  currency, at the catalog's prices.
                type: object
              namespaceSelector:
                description: >-
                  The namespaces that the policy applies to. Without it, the policy applies to
                  all.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              plans:
                description: The plans that the policy applies to. Without any, it applies to all.
                items:
                  description: A class, or one of its plans, by the names that the marketplace shows.
                  properties:
                    class:
                      description: Name of the class.
                      type: string
                    plan:
                      description: Name of the plan. Without it, all plans of the class are meant.
                      type: string
                  type: object
                  {{- if include "catalog.since" (list . "1.25") }}
                  x-kubernetes-preserve-unknown-fields: true
                  {{- end }}
                type: array
              requireApproval:
                description: >-
                  A new instance, or a change of plan or parameters, waits until someone runs
                  "kubectl catalog approve".
                type: boolean
            type: object
            {{- if include "catalog.since" (list . "1.25") }}
            x-kubernetes-preserve-unknown-fields: true
            {{- end }}
        type: object
        {{- if include "catalog.since" (list . "1.25") }}
        x-kubernetes-preserve-unknown-fields: true
        {{- end }}
    served: true
    storage: true
