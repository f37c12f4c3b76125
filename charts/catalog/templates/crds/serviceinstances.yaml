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
  name: serviceinstances.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    {{- if include "catalog.inCategoryAll" . }}
    - all
    {{- end }}
    - svcat
    kind: ServiceInstance
    listKind: ServiceInstanceList
    plural: serviceinstances
    shortNames:
    - sinstance
    singular: serviceinstance
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.userSpecifiedClassName
      name: Class
      type: string
    - jsonPath: .status.userSpecifiedPlanName
      name: Plan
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
    - jsonPath: .status.target.brokerName
      name: Broker
      priority: 1
      type: string
    - jsonPath: .status.externalProperties.maintenanceVersion
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.upgradeAvailable.version
      name: Upgrade
      priority: 1
      type: string
    - jsonPath: .spec.externalID
      name: External-ID
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A service ordered from a broker: a database, a queue, a bucket."
        properties:
          spec:
            description: >-
              What to order. Name one class, and its plan in the same style; the plan may be
              left out if the class has a default.
            properties:
              brokerName:
                description: >-
                  The broker to use if several offer the class. Set by the webhook otherwise.
                  Immutable after the first broker call.
                type: string
              clusterServiceClassExternalID:
                description: >-
                  A ClusterServiceClass, by its id in the broker's catalog. Immutable once a
                  broker has been called.
                type: string
              clusterServiceClassExternalName:
                description: >-
                  A ClusterServiceClass, by the name that the marketplace shows. Immutable once a
                  broker has been called.
                type: string
              clusterServiceClassName:
                description: >-
                  A ClusterServiceClass, by its object name. Immutable once a broker has been
                  called.
                type: string
              clusterServiceClassRef:
                description: The resolved ClusterServiceClass. Set automatically.
                nullable: true
                properties:
                  name:
                    description: Name of the object.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              clusterServicePlanExternalID:
                description: A ClusterServicePlan, by its id in the broker's catalog.
                type: string
              clusterServicePlanExternalName:
                description: A ClusterServicePlan, by the name that the marketplace shows.
                type: string
              clusterServicePlanName:
                description: A ClusterServicePlan, by its object name.
                type: string
              clusterServicePlanRef:
                description: The resolved ClusterServicePlan. Set automatically.
                nullable: true
                properties:
                  name:
                    description: Name of the object.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              deletionPolicy:
                description: >-
                  Delete (the default) deprovisions the service when this object is deleted;
                  Retain leaves it at the broker.
                enum:
                - Delete
                - Retain
                type: string
              externalID:
                description: >-
                  The instance's id at the broker. Generated if left out. Immutable once a broker
                  has been called.
                type: string
              maintenanceInfo:
                description: Set its version to status.upgradeAvailable's to upgrade.
                nullable: true
                properties:
                  description:
                    description: What the upgrade to this version does.
                    type: string
                  version:
                    description: The version, as the broker's catalog gives it.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              parameters:
                description: >-
                  Parameters for the broker; "kubectl catalog explain CLASS PLAN" lists them. Put
                  secret ones in parametersFrom.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              parametersFrom:
                description: More parameters, from Secrets and ConfigMaps. A key may be given only once.
                items:
                  description: A source of parameters. Set one of secretKeyRef and configMapKeyRef.
                  properties:
                    configMapKeyRef:
                      description: A ConfigMap key that holds a JSON object.
                      nullable: true
                      properties:
                        key:
                          description: Key in its data.
                          type: string
                        name:
                          description: Name of the object.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    path:
                      description: >-
                        Take the key's content as one plain value, and place it at this dotted path,
                        such as source.password.
                      type: string
                    secretKeyRef:
                      description: >-
                        A Secret key that holds a JSON object. Its values never appear in status,
                        Events or logs.
                      nullable: true
                      properties:
                        key:
                          description: Key in its data.
                          type: string
                        name:
                          description: Name of the object.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                  type: object
                  {{- if include "catalog.since" (list . "1.25") }}
                  x-kubernetes-preserve-unknown-fields: true
                  {{- end }}
                type: array
              serviceClassExternalID:
                description: >-
                  A ServiceClass in this namespace, by its id in the broker's catalog. Immutable
                  once a broker has been called.
                type: string
              serviceClassExternalName:
                description: >-
                  A ServiceClass in this namespace, by the name that the marketplace shows.
                  Immutable once a broker has been called.
                type: string
              serviceClassName:
                description: >-
                  A ServiceClass in this namespace, by its object name. Immutable once a broker
                  has been called.
                type: string
              serviceClassRef:
                description: The resolved ServiceClass. Set automatically.
                nullable: true
                properties:
                  name:
                    description: Name of the object.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              servicePlanExternalID:
                description: A ServicePlan in this namespace, by its id in the broker's catalog.
                type: string
              servicePlanExternalName:
                description: A ServicePlan in this namespace, by the name that the marketplace shows.
                type: string
              servicePlanName:
                description: A ServicePlan in this namespace, by its object name.
                type: string
              servicePlanRef:
                description: The resolved ServicePlan. Set automatically.
                nullable: true
                properties:
                  name:
                    description: Name of the object.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              sharedBindingParameters:
                description: >-
                  If set, bindings from other namespaces are sent with exactly these parameters.
                  Those namespaces can read them.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sharedWith:
                description: Namespaces with these labels may bind to this instance.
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
              updateRequests:
                description: >-
                  Increment it to send the parameters again, or to retry after the broker
                  rejected the request.
                format: int64
                type: integer
              upgradePolicy:
                description: >-
                  Automatic upgrades to each new maintenance version of the plan; Manual (the
                  default) waits for maintenanceInfo.
                enum:
                - Manual
                - Automatic
                type: string
              userInfo:
                description: The user who last changed the spec. Set by the webhook.
                nullable: true
                properties:
                  extra:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: Whatever else the authenticator knows of the user.
                    type: object
                  groups:
                    description: The user's groups.
                    items:
                      type: string
                    type: array
                  uid:
                    description: The user's unique id.
                    type: string
                  username:
                    description: The user's name.
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              watchParametersFromChanges:
                description: Update the instance when a source in parametersFrom changes.
                type: boolean
            type: object
            {{- if include "catalog.since" (list . "1.25") }}
            x-kubernetes-preserve-unknown-fields: true
            {{- end }}
          status:
            default:
              observedGeneration: -1
            description: The observed state at the broker, and the operation in progress.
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
              approval:
                description: The last request that a policy required an approval for.
                nullable: true
                properties:
                  decidedAt:
                    description: When that was.
                    format: date-time
                    nullable: true
                    type: string
                  decidedBy:
                    description: The user who approved or denied the request.
                    type: string
                  policies:
                    description: The policies that require the approval.
                    items:
                      type: string
                    type: array
                  reason:
                    description: The reason that the user gave.
                    type: string
                  request:
                    description: What is to be sent to the broker. It is absent once it is approved.
                    nullable: true
                    properties:
                      clusterServicePlanExternalID:
                        description: Id of the ClusterServicePlan in the broker's catalog.
                        type: string
                      clusterServicePlanExternalName:
                        description: Name of the ClusterServicePlan in the broker's catalog.
                        type: string
                      maintenanceVersion:
                        description: The maintenance version.
                        type: string
                      parameterChecksum:
                        description: >-
                          SHA-256 of the real parameters. If any came from a Secret, it is an HMAC under
                          a key that is derived from the installation's signing key, so that it cannot be
                          used to guess them.
                        type: string
                      parameters:
                        description: The parameters, with those from Secrets redacted.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: >-
                          The value of spec.updateRequests (on a binding, spec.rotateRequests) when the
                          request was made.
                        format: int64
                        type: integer
                      servicePlanExternalID:
                        description: Id of the ServicePlan in the broker's catalog.
                        type: string
                      servicePlanExternalName:
                        description: Name of the ServicePlan in the broker's catalog.
                        type: string
                      userInfo:
                        description: The user who caused the request.
                        nullable: true
                        properties:
                          extra:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            description: Whatever else the authenticator knows of the user.
                            type: object
                          groups:
                            description: The user's groups.
                            items:
                              type: string
                            type: array
                          uid:
                            description: The user's unique id.
                            type: string
                          username:
                            description: The user's name.
                            type: string
                        type: object
                    type: object
                  requestID:
                    description: >-
                      Identifies this object's request for this plan with these parameters, the
                      values from Secrets included.
                    type: string
                  state:
                    description: Pending, Approved or Denied.
                    enum:
                    - Pending
                    - Approved
                    - Denied
                    type: string
                type: object
              asyncOpInProgress:
                description: The broker has accepted the operation, and is being polled.
                type: boolean
              conditions:
                description: >-
                  Ready means that the broker has applied the spec. Stalled means that a user has
                  to act.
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
              currentOperation:
                description: The operation in progress. It is recorded before the broker is called.
                enum:
                - Provision
                - Update
                - Deprovision
                - Bind
                - Unbind
                type: string
              dashboardURL:
                description: The broker's web page for this instance.
                nullable: true
                type: string
              defaultProvisionParameters:
                description: The defaults of class and plan, as they were at the time of provisioning.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deletionDelay:
                description: The deletion delay that a policy gives the instance.
                nullable: true
                properties:
                  appliesUntil:
                    description: "Set once no policy asks for this much: the delay applies only to a deletion before this time."
                    format: date-time
                    nullable: true
                    type: string
                  duration:
                    description: How long the service is kept after the instance is deleted.
                    type: string
                type: object
              deprovisionStatus:
                description: Required if deleting this object has to call the broker.
                enum:
                - ""
                - NotRequired
                - Required
                - Succeeded
                - Failed
                type: string
              externalProperties:
                description: The properties of the last request that the broker accepted.
                nullable: true
                properties:
                  clusterServicePlanExternalID:
                    description: Id of the ClusterServicePlan in the broker's catalog.
                    type: string
                  clusterServicePlanExternalName:
                    description: Name of the ClusterServicePlan in the broker's catalog.
                    type: string
                  maintenanceVersion:
                    description: The maintenance version.
                    type: string
                  parameterChecksum:
                    description: >-
                      SHA-256 of the real parameters. If any came from a Secret, it is an HMAC under
                      a key that is derived from the installation's signing key, so that it cannot be
                      used to guess them.
                    type: string
                  parameters:
                    description: The parameters, with those from Secrets redacted.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: >-
                      The value of spec.updateRequests (on a binding, spec.rotateRequests) when the
                      request was made.
                    format: int64
                    type: integer
                  servicePlanExternalID:
                    description: Id of the ServicePlan in the broker's catalog.
                    type: string
                  servicePlanExternalName:
                    description: Name of the ServicePlan in the broker's catalog.
                    type: string
                  userInfo:
                    description: The user who caused the request.
                    nullable: true
                    properties:
                      extra:
                        additionalProperties:
                          items:
                            type: string
                          type: array
                        description: Whatever else the authenticator knows of the user.
                        type: object
                      groups:
                        description: The user's groups.
                        items:
                          type: string
                        type: array
                      uid:
                        description: The user's unique id.
                        type: string
                      username:
                        description: The user's name.
                        type: string
                    type: object
                type: object
              inProgressProperties:
                description: The properties of the request in progress.
                nullable: true
                properties:
                  clusterServicePlanExternalID:
                    description: Id of the ClusterServicePlan in the broker's catalog.
                    type: string
                  clusterServicePlanExternalName:
                    description: Name of the ClusterServicePlan in the broker's catalog.
                    type: string
                  maintenanceVersion:
                    description: The maintenance version.
                    type: string
                  parameterChecksum:
                    description: >-
                      SHA-256 of the real parameters. If any came from a Secret, it is an HMAC under
                      a key that is derived from the installation's signing key, so that it cannot be
                      used to guess them.
                    type: string
                  parameters:
                    description: The parameters, with those from Secrets redacted.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: >-
                      The value of spec.updateRequests (on a binding, spec.rotateRequests) when the
                      request was made.
                    format: int64
                    type: integer
                  servicePlanExternalID:
                    description: Id of the ServicePlan in the broker's catalog.
                    type: string
                  servicePlanExternalName:
                    description: Name of the ServicePlan in the broker's catalog.
                    type: string
                  userInfo:
                    description: The user who caused the request.
                    nullable: true
                    properties:
                      extra:
                        additionalProperties:
                          items:
                            type: string
                          type: array
                        description: Whatever else the authenticator knows of the user.
                        type: object
                      groups:
                        description: The user's groups.
                        items:
                          type: string
                        type: array
                      uid:
                        description: The user's unique id.
                        type: string
                      username:
                        description: The user's name.
                        type: string
                    type: object
                type: object
              keptUntil:
                description: "On a deleted instance under a deletion delay: until when the service is kept at the broker."
                format: date-time
                nullable: true
                type: string
              lastConditionState:
                description: >-
                  OrphanMitigation, Failed or Ready, whichever is true first; otherwise the
                  reason of the Ready condition.
                type: string
              lastOperation:
                description: The operation token that the broker returned with its 202 response.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that is being, or was last, reconciled; -1 until the controller
                  has seen the object.
                format: int64
                nullable: true
                type: integer
              operationStartTime:
                description: When that operation was last sent.
                format: date-time
                nullable: true
                type: string
              orphanMitigationInProgress:
                description: >-
                  Orphan mitigation is deleting what a provision or bind with an unknown outcome
                  may have created.
                type: boolean
              provisionStatus:
                description: Provisioned once the broker has created the service.
                enum:
                - ""
                - Provisioned
                - NotProvisioned
                type: string
              reconciledGeneration:
                description: The generation of the last successful operation.
                format: int64
                type: integer
              refusal:
                description: Why no further attempt is made until the spec or the broker changes.
                nullable: true
                properties:
                  brokerRevision:
                    description: >-
                      Identifies the broker's spec, credentials and API version at the time. If they
                      change, the request is retried.
                    nullable: true
                    type: string
                  cause:
                    description: "Refused (the broker rejected the request), Conflict (it answered 409), NotRepeatable (it reported update_repeatable: false) or TimedOut (the retry duration has passed)."
                    enum:
                    - Refused
                    - Conflict
                    - NotRepeatable
                    - TimedOut
                    type: string
                  message:
                    description: The error, including the broker's message.
                    type: string
                  properties:
                    description: The properties of the rejected request.
                    nullable: true
                    properties:
                      clusterServicePlanExternalID:
                        description: Id of the ClusterServicePlan in the broker's catalog.
                        type: string
                      clusterServicePlanExternalName:
                        description: Name of the ClusterServicePlan in the broker's catalog.
                        type: string
                      maintenanceVersion:
                        description: The maintenance version.
                        type: string
                      parameterChecksum:
                        description: >-
                          SHA-256 of the real parameters. If any came from a Secret, it is an HMAC under
                          a key that is derived from the installation's signing key, so that it cannot be
                          used to guess them.
                        type: string
                      parameters:
                        description: The parameters, with those from Secrets redacted.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: >-
                          The value of spec.updateRequests (on a binding, spec.rotateRequests) when the
                          request was made.
                        format: int64
                        type: integer
                      servicePlanExternalID:
                        description: Id of the ServicePlan in the broker's catalog.
                        type: string
                      servicePlanExternalName:
                        description: Name of the ServicePlan in the broker's catalog.
                        type: string
                      userInfo:
                        description: The user who caused the request.
                        nullable: true
                        properties:
                          extra:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            description: Whatever else the authenticator knows of the user.
                            type: object
                          groups:
                            description: The user's groups.
                            items:
                              type: string
                            type: array
                          uid:
                            description: The user's unique id.
                            type: string
                          username:
                            description: The user's name.
                            type: string
                        type: object
                    type: object
                type: object
              resources:
                description: >-
                  What the service is made of, as of the broker's last operation. The broker of
                  templates reports it.
                items:
                  properties:
                    kind:
                      description: Kind of the object.
                      type: string
                    name:
                      description: Name of the object. It is empty until the object can be rendered.
                      type: string
                    namespace:
                      description: Namespace of the object.
                      type: string
                    state:
                      description: >-
                        Ready, Waiting, Failed, Deleting, or Pending while it waits for another
                        resource.
                      type: string
                  type: object
                type: array
              retry:
                description: The consecutive failed attempts of the current operation.
                nullable: true
                properties:
                  attempts:
                    description: How many attempts have failed.
                    format: int64
                    type: integer
                  cause:
                    description: "Where the last attempt failed: at the Broker, on the Connection to it, on writing the Secret, or on the Spec, if its transforms or template do not fit the credentials."
                    enum:
                    - Broker
                    - Connection
                    - Secret
                    - Spec
                    type: string
                  lastError:
                    description: The error of the last attempt, including the broker's message.
                    type: string
                  mitigationError:
                    description: The error of the last attempt at orphan mitigation.
                    nullable: true
                    type: string
                  nextAttemptTime:
                    description: When the next attempt is due; absent while one is in progress.
                    format: date-time
                    nullable: true
                    type: string
                  since:
                    description: When the first of them failed.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              sharedBindings:
                description: "Bindings to this instance from other namespaces: at most 500, those without consent first."
                items:
                  properties:
                    consented:
                      description: Whether sharedWith still selects that namespace.
                      type: boolean
                    name:
                      description: Name of the binding.
                      type: string
                    namespace:
                      description: Namespace of the binding.
                      type: string
                  type: object
                type: array
              target:
                description: >-
                  The broker, service and plan that calls are sent to. It is recorded before the
                  first call, and is kept if the class or plan is deleted.
                nullable: true
                properties:
                  brokerName:
                    description: Name of the broker.
                    type: string
                  brokerNamespace:
                    description: Namespace of a ServiceBroker; absent for a ClusterServiceBroker.
                    nullable: true
                    type: string
                  planID:
                    description: The broker's id of the plan at the time of provisioning or binding.
                    type: string
                  serviceID:
                    description: The broker's id of the service.
                    type: string
                type: object
              unconfirmed:
                description: >-
                  What an update with an unknown outcome may have changed. The next update always
                  sends it.
                items:
                  enum:
                  - Plan
                  - Parameters
                  - Maintenance
                  type: string
                type: array
              unusable:
                description: "The broker reported instance_usable: false. New bindings wait until an update succeeds."
                type: boolean
              upgradeAvailable:
                description: The plan's maintenance version, if it differs from the instance's.
                nullable: true
                properties:
                  description:
                    description: What the upgrade to this version does.
                    type: string
                  version:
                    description: The version, as the broker's catalog gives it.
                    type: string
                type: object
              userSpecifiedClassName:
                description: The class's kind, and the class as the spec names it.
                type: string
              userSpecifiedPlanName:
                description: The plan as the spec names it.
                type: string
              warning:
                description: What needs attention although the object is Ready, as the reason of a condition.
                nullable: true
                type: string
            type: object
        type: object
        {{- if include "catalog.since" (list . "1.25") }}
        x-kubernetes-preserve-unknown-fields: true
        {{- end }}
    {{- if include "catalog.since" (list . "1.31") }}
    selectableFields:
    - jsonPath: .spec.externalID
    - jsonPath: .spec.brokerName
    - jsonPath: .spec.clusterServiceClassRef.name
    - jsonPath: .spec.clusterServicePlanRef.name
    - jsonPath: .spec.serviceClassRef.name
    - jsonPath: .spec.servicePlanRef.name
    {{- end }}
    served: true
    storage: true
    subresources:
      status: {}
