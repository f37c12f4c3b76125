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
    servicebinding.io/provisioned-service: "true"
    svcat: "true"
  name: servicebindings.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    {{- if include "catalog.inCategoryAll" . }}
    - all
    {{- end }}
    - svcat
    kind: ServiceBinding
    listKind: ServiceBindingList
    plural: servicebindings
    shortNames:
    - sbinding
    singular: servicebinding
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.instanceRef.name
      name: Service-Instance
      type: string
    - jsonPath: .spec.secretName
      name: Secret-Name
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
    - jsonPath: .spec.instanceRef.namespace
      name: Instance-Namespace
      priority: 1
      type: string
    - jsonPath: .spec.rotation.every
      name: Rotation
      priority: 1
      type: string
    - jsonPath: .status.credentials.issuedAt
      name: Issued
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Credentials for a ServiceInstance, kept in a Secret.
        properties:
          spec:
            description: Which instance to get credentials for, and the Secret to put them in.
            properties:
              externalID:
                description: >-
                  The binding's id at the broker. Generated if left out. Immutable once the
                  broker has been called.
                type: string
              instanceRef:
                description: >-
                  The ServiceInstance. One in another namespace must select this namespace in its
                  sharedWith. Immutable once the broker has been called.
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
              parameters:
                description: Parameters for the broker. Put secret ones in parametersFrom.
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
              provider:
                description: >-
                  Who provides the service, for servicebinding.io. Becomes the Secret's key
                  "provider".
                type: string
              revokeRequests:
                description: >-
                  Increment it to revoke all replaced credentials now, whatever their overlap. If
                  rotateRequests is incremented with it, that includes the credentials in use.
                format: int64
                type: integer
              rotateRequests:
                description: >-
                  Increment it to rotate the credentials now, or to retry after the broker
                  rejected the request.
                format: int64
                type: integer
              rotation:
                description: When to rotate the credentials, and how long the old ones stay valid.
                nullable: true
                properties:
                  every:
                    description: The interval between rotations, such as 720h. At least 1s.
                    nullable: true
                    type: string
                  keepOld:
                    description: >-
                      How long the old credentials stay valid after the Secret has the new ones. At
                      least 1s; 1h by default.
                    nullable: true
                    type: string
                  restartWorkloads:
                    description: >-
                      Roll the Deployments, StatefulSets and DaemonSets that use the Secret, once it
                      has new credentials. Whoever sets this must be allowed to patch them.
                    nullable: true
                    type: boolean
                  waitForPods:
                    description: >-
                      How much longer than keepOld the old credentials stay valid while a pod that
                      may hold them runs. With restartWorkloads it counts from the start of the rollout.
                      At least 1s.
                    nullable: true
                    type: string
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              secretName:
                description: The Secret that receives the credentials. Defaults to the binding's name.
                type: string
              secretTemplate:
                description: Labels, annotations and further keys for the Secret.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Secret.
                    type: object
                  data:
                    additionalProperties:
                      type: string
                    description: >-
                      Further keys, each a template over the credentials, such as db://{{ "{{" }} .user |
                      urlencode }}@{{ "{{" }} .host }}. The filters are urlencode, base64 and json.
                    type: object
                  delimiters:
                    description: >-
                      Two strings to use in place of the double braces, such as [[ and ]], so that
                      Helm leaves the templates alone.
                    items:
                      type: string
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the Secret.
                    type: object
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              secretTransforms:
                description: Changes to the credentials before they are stored, in order.
                items:
                  description: >-
                    One change. If several fields are set, the first of addKey, renameKey,
                    addKeysFrom and removeKey is used.
                  properties:
                    addKey:
                      description: Sets a key.
                      nullable: true
                      properties:
                        jsonPathExpression:
                          description: >-
                            A JSONPath template over the credentials, such as db://{.host}:{.port}. Takes
                            precedence over stringValue and value.
                          nullable: true
                          type: string
                        key:
                          description: The key to set.
                          type: string
                        stringValue:
                          description: The value as text. Takes precedence over value.
                          nullable: true
                          type: string
                        value:
                          description: The value in base64.
                          format: byte
                          nullable: true
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    addKeysFrom:
                      description: Copies every key of a Secret.
                      nullable: true
                      properties:
                        secretRef:
                          description: >-
                            The Secret; in the binding's namespace unless one is given. You must be allowed
                            to read it.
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
                    removeKey:
                      description: Removes a key.
                      nullable: true
                      properties:
                        key:
                          description: The key to remove.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    renameKey:
                      description: Moves a value to another key. Nothing happens if it is missing.
                      nullable: true
                      properties:
                        from:
                          description: The old key.
                          type: string
                        to:
                          description: The new key.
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
              type:
                description: >-
                  The kind of service for servicebinding.io, such as postgresql. Becomes the
                  Secret's key "type", and makes its type servicebinding.io/TYPE.
                type: string
              userInfo:
                description: The user who created the binding, or last authorized it. Set by the webhook.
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
              asyncOpInProgress:
                description: The broker has accepted the operation, and is being polled.
                type: boolean
              binding:
                description: >-
                  The Secret, once it has been written. This makes the binding a
                  servicebinding.io Provisioned Service.
                nullable: true
                properties:
                  name:
                    description: Name of the object.
                    type: string
                type: object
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
              credentials:
                description: The credentials in use, and those that are yet to be revoked.
                properties:
                  empty:
                    description: >-
                      The broker gave this binding no credentials, so a rotation need not give any
                      either.
                    type: boolean
                  expiresAt:
                    description: When the credentials expire.
                    format: date-time
                    nullable: true
                    type: string
                  externalID:
                    description: The broker's id of the credentials in use, once it is no longer spec.externalID.
                    nullable: true
                    type: string
                  issuedAt:
                    description: When the credentials were issued.
                    format: date-time
                    nullable: true
                    type: string
                  operationID:
                    description: The id of the new credentials, during a rotation.
                    nullable: true
                    type: string
                  renewBefore:
                    description: The time before which the broker asks for the credentials to be rotated.
                    format: date-time
                    nullable: true
                    type: string
                  restartPendingSince:
                    description: >-
                      When the Secret got these credentials, for as long as workloads have yet to be
                      rolled out after that.
                    format: date-time
                    nullable: true
                    type: string
                  retired:
                    description: Earlier credentials that the broker may still have.
                    items:
                      properties:
                        attempts:
                          description: How many attempts to revoke them have failed.
                          format: int64
                          type: integer
                        bindFailed:
                          description: The bind of this id failed, so the broker may never have had it.
                          type: boolean
                        externalID:
                          description: The binding id of these credentials at the broker.
                          type: string
                        lastError:
                          description: The error of the last failed attempt.
                          type: string
                        lastOperation:
                          description: The operation token that the broker returned for that unbind.
                          nullable: true
                          type: string
                        operationStartTime:
                          description: When the broker accepted an asynchronous unbind, which is being polled.
                          format: date-time
                          nullable: true
                          type: string
                        replacedAt:
                          description: >-
                            When their overlap began. Pods that are older may hold them. It is absent if no
                            pod is waited for.
                          format: date-time
                          nullable: true
                          type: string
                        restartedAt:
                          description: When the last of the rollouts that follow their replacement was started.
                          format: date-time
                          nullable: true
                          type: string
                        revokeAt:
                          description: "When they are revoked, unless pods hold that up. If absent: after the next requested or scheduled rotation, or with the binding."
                          format: date-time
                          nullable: true
                          type: string
                      type: object
                    type: array
                  revokeRequests:
                    description: >-
                      The last value of spec.revokeRequests for which the revocations have been
                      scheduled.
                    format: int64
                    type: integer
                  rotateRequests:
                    description: The value of spec.rotateRequests for which the credentials were issued.
                    format: int64
                    type: integer
                  secretVersion:
                    description: The resourceVersion at which the Secret's content was last verified.
                    type: string
                type: object
              currentOperation:
                description: The operation in progress. It is recorded before the broker is called.
                enum:
                - Provision
                - Update
                - Deprovision
                - Bind
                - Unbind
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
                  instanceID:
                    description: "On a binding: the broker's id of the instance."
                    type: string
                  planID:
                    description: The broker's id of the plan at the time of provisioning or binding.
                    type: string
                  serviceID:
                    description: The broker's id of the service.
                    type: string
                type: object
              unbindStatus:
                description: Required if deleting this object has to call the broker.
                enum:
                - ""
                - NotRequired
                - Required
                - Succeeded
                - Failed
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
    - jsonPath: .spec.instanceRef.name
    {{- end }}
    served: true
    storage: true
    subresources:
      status: {}
