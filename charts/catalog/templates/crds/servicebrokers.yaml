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
  name: servicebrokers.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    - svcat
    kind: ServiceBroker
    listKind: ServiceBrokerList
    plural: servicebrokers
    shortNames:
    - sbroker
    singular: servicebroker
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.lastConditionState
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.warning
      name: Warning
      type: string
    - jsonPath: .status.lastCatalogRetrievalTime
      name: Fetched
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: An Open Service Broker whose services only this namespace can order.
        properties:
          spec:
            description: The broker's address and connection settings.
            properties:
              apiVersion:
                description: >-
                  The Open Service Broker API version to use, such as "2.14". Fields of newer
                  versions are not sent.
                type: string
              authInfo:
                description: How to authenticate to the broker.
                nullable: true
                properties:
                  basic:
                    description: Basic authentication, from a Secret with the keys username and password.
                    nullable: true
                    properties:
                      secretRef:
                        description: The Secret. A ServiceBroker always reads it from its own namespace.
                        nullable: true
                        properties:
                          name:
                            description: Name of the object.
                            type: string
                          namespace:
                            description: Namespace of the object.
                            type: string
                        type: object
                        {{- if include "catalog.since" (list . "1.25") }}
                        x-kubernetes-preserve-unknown-fields: true
                        {{- end }}
                    type: object
                    {{- if include "catalog.since" (list . "1.25") }}
                    x-kubernetes-preserve-unknown-fields: true
                    {{- end }}
                  bearer:
                    description: A bearer token, from a Secret with the key token. Ignored when basic is set.
                    nullable: true
                    properties:
                      secretRef:
                        description: The Secret. A ServiceBroker always reads it from its own namespace.
                        nullable: true
                        properties:
                          name:
                            description: Name of the object.
                            type: string
                          namespace:
                            description: Namespace of the object.
                            type: string
                        type: object
                        {{- if include "catalog.since" (list . "1.25") }}
                        x-kubernetes-preserve-unknown-fields: true
                        {{- end }}
                    type: object
                    {{- if include "catalog.since" (list . "1.25") }}
                    x-kubernetes-preserve-unknown-fields: true
                    {{- end }}
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              caBundle:
                description: PEM root certificates, in base64, to trust in place of the system's.
                format: byte
                nullable: true
                type: string
              catalogRestrictions:
                description: Which of the broker's services and plans to list.
                nullable: true
                properties:
                  serviceClass:
                    description: >-
                      Selectors that a class must all match, over name, spec.externalName and
                      spec.externalID. For example "spec.externalName in (mysql, redis)".
                    items:
                      type: string
                    type: array
                  servicePlan:
                    description: >-
                      Selectors that a plan must all match, over name, spec.externalName,
                      spec.externalID, spec.free and the class's object name (spec.clusterServiceClass.name or
                      spec.serviceClass.name).
                    items:
                      type: string
                    type: array
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              insecureSkipTLSVerify:
                description: Do not verify the broker's certificate. Prefer caBundle.
                type: boolean
              relistBehavior:
                description: >-
                  Duration (the default) fetches the catalog again on a timer; Manual only on a
                  change or a request.
                enum:
                - Duration
                - Manual
                type: string
              relistDuration:
                description: >-
                  Time between fetches of the catalog, such as 15m. Overrides the controller's
                  setting.
                nullable: true
                type: string
              relistRequests:
                description: Increment it to fetch the catalog now.
                format: int64
                type: integer
              requestTimeout:
                description: >-
                  How long one call to the broker may take, such as 2m. Overrides the
                  controller's setting.
                nullable: true
                type: string
              url:
                description: Base URL of the broker, without /v2. It may hold a path.
                type: string
            type: object
            {{- if include "catalog.since" (list . "1.25") }}
            x-kubernetes-preserve-unknown-fields: true
            {{- end }}
          status:
            default:
              observedGeneration: -1
            description: The result of the last fetch of the catalog.
            properties:
              admission:
                description: The admission checks that the controller has verified for this object.
                nullable: true
                properties:
                  digest:
                    description: >-
                      A digest of the fields that need permissions, as last checked by the webhook.
                      Empty if they were never checked.
                    type: string
                  externalID:
                    description: >-
                      The value of spec.externalID that was sent to the broker. It is restored if it
                      is removed from the spec.
                    type: string
                  sources:
                    additionalProperties:
                      type: string
                    description: >-
                      The resourceVersion of each source Secret and ConfigMap when the user in
                      spec.userInfo could last read it.
                    type: object
                type: object
              apiVersion:
                description: The Open Service Broker API version in use with the broker.
                type: string
              authSecretVersion:
                description: The resourceVersion of the auth Secret at the last successful fetch.
                type: string
              conditions:
                description: Ready is true if the last fetch of the catalog succeeded.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: A human-readable description of the cause.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as a CamelCase identifier.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: >-
                        Ready is always present. The others (Reconciling, Stalled, Failed,
                        OrphanMitigation, Paused, Drifted, SharingWithdrawn, AdmissionBypassed, RestartingWorkloads,
                        OldCredentialsInUse, Deprecated, CallsFailing) are present only while true.
                      type: string
                  type: object
                type: array
              lastCatalogRetrievalTime:
                description: When the catalog was last fetched.
                format: date-time
                nullable: true
                type: string
              lastConditionState:
                description: The state in one word.
                type: string
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until the controller has seen
                  the object.
                format: int64
                nullable: true
                type: integer
              operationStartTime:
                description: When the first of the current consecutive failed fetches happened.
                format: date-time
                nullable: true
                type: string
              reconciledGeneration:
                description: The generation at the last successful fetch.
                format: int64
                type: integer
              savedSettings:
                description: >-
                  What admins have set on the broker's classes and plans. It is restored if a
                  class or plan is deleted and listed again.
                items:
                  description: >-
                    The admin settings of one class or plan, and the fields that identify it if its
                    id changes. The list holds up to 256 KiB.
                  properties:
                    classExternalName:
                      description: "Of a plan: the name by which people order its class."
                      type: string
                    className:
                      description: "Of a plan: the object name of its class."
                      type: string
                    externalID:
                      description: The broker's id of the class or plan.
                      type: string
                    externalName:
                      description: The name by which people order it.
                      type: string
                    kind:
                      description: Whether it is a class or a plan.
                      enum:
                      - Class
                      - Plan
                      type: string
                    planIDs:
                      description: "Of a class: the broker's ids of its plans."
                      items:
                        type: string
                      type: array
                    settings:
                      description: The admin settings.
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Its annotations, without kubectl's copy of the manifest.
                          type: object
                        defaultProvisionParameters:
                          description: Its spec.defaultProvisionParameters.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        labels:
                          additionalProperties:
                            type: string
                          description: Its labels, without those that the controller writes.
                          type: object
                        namespaceSelector:
                          description: Its spec.namespaceSelector.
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
                      type: object
                    superseded:
                      description: The broker has since listed it under another id, whose settings are more recent.
                      type: boolean
                  type: object
                type: array
              skippedEntries:
                description: >-
                  Catalog entries that could not be listed and fields that are ignored, each with
                  the reason. At most 50 are named.
                items:
                  type: string
                type: array
              warning:
                description: What needs attention although the broker is Ready, as the reason of a condition.
                nullable: true
                type: string
            type: object
        type: object
        {{- if include "catalog.since" (list . "1.25") }}
        x-kubernetes-preserve-unknown-fields: true
        {{- end }}
    served: true
    storage: true
    subresources:
      status: {}
