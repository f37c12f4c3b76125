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
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Credentials for a ServiceInstance, kept in a Secret.
        properties:
          spec:
            description: Which instance to get credentials for, and the Secret to put them in.
            properties:
              externalID:
                description: The binding's id at the broker. Generated if left out. Immutable.
                type: string
              instanceRef:
                description: >-
                  The ServiceInstance. One in another namespace must select this namespace in its
                  sharedWith. Immutable.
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
              rotateRequests:
                description: Raise it to get new credentials now, or to retry after a refusal.
                format: int64
                type: integer
              rotation:
                description: When to replace the credentials, and how long the old ones go on working.
                nullable: true
                properties:
                  every:
                    description: Get new credentials this often, such as 720h. At least 1s.
                    nullable: true
                    type: string
                  keepOld:
                    description: >-
                      How long the old credentials go on working after the Secret has the new ones.
                      At least 1s; 1h by default.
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
                    One change. If several members are set, the first of addKey, renameKey,
                    addKeysFrom and removeKey counts.
                  properties:
                    addKey:
                      description: Sets a key.
                      nullable: true
                      properties:
                        jsonPathExpression:
                          description: >-
                            A kubectl-style template over the credentials, such as db://{.host}:{.port}.
                            Wins over the other two.
                          nullable: true
                          type: string
                        key:
                          description: The key to set.
                          type: string
                        stringValue:
                          description: The value as text. Wins over value.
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
                description: Who made the binding, or last authorized it. Filled in for you.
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
            description: What the broker has, and what is under way.
            properties:
              admission:
                description: What the controller knows to have passed the admission webhook.
                nullable: true
                properties:
                  digest:
                    description: >-
                      A digest of the fields that need permissions, as the webhook last checked them.
                      Empty if it never has.
                    type: string
                  externalID:
                    description: >-
                      The value of spec.externalID that the broker was sent. It is put back if the
                      spec loses it.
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
                  Ready says whether the broker has what the spec asks for. Stalled says that a
                  person has to act.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this condition speaks of.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, in one word.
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
                        OrphanMitigation, Paused, Drifted, SharingWithdrawn, AdmissionBypassed) are present only
                        while true.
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
                    description: When they stop working.
                    format: date-time
                    nullable: true
                    type: string
                  externalID:
                    description: The broker's id of the credentials in use, once it is no longer spec.externalID.
                    nullable: true
                    type: string
                  issuedAt:
                    description: When they were issued.
                    format: date-time
                    nullable: true
                    type: string
                  operationID:
                    description: The id of the new credentials, during a rotation.
                    nullable: true
                    type: string
                  renewBefore:
                    description: When the broker wants them replaced by.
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
                          description: Their id at the broker.
                          type: string
                        lastError:
                          description: Why the last one failed.
                          type: string
                        lastOperation:
                          description: The broker's token for that unbind.
                          nullable: true
                          type: string
                        operationStartTime:
                          description: When the broker accepted an asynchronous unbind, which is being polled.
                          format: date-time
                          nullable: true
                          type: string
                        revokeAt:
                          description: "When they are revoked. If absent: after the next requested or scheduled rotation, or with the binding."
                          format: date-time
                          nullable: true
                          type: string
                      type: object
                    type: array
                  rotateRequests:
                    description: The value of spec.rotateRequests that they serve.
                    format: int64
                    type: integer
                  secretVersion:
                    description: The resourceVersion at which the Secret was last seen to be right.
                    type: string
                type: object
              currentOperation:
                description: The operation under way. It is recorded before the broker is called.
                enum:
                - Provision
                - Update
                - Deprovision
                - Bind
                - Unbind
                type: string
              externalProperties:
                description: What the broker last accepted.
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
                      SHA-256 of the real parameters. If any came from a Secret, it is keyed, so that
                      it cannot be used to guess them.
                    type: string
                  parameters:
                    description: The parameters, with those from Secrets redacted.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: >-
                      The value of spec.updateRequests (on a binding, spec.rotateRequests) that it
                      serves.
                    format: int64
                    type: integer
                  servicePlanExternalID:
                    description: Id of the ServicePlan in the broker's catalog.
                    type: string
                  servicePlanExternalName:
                    description: Name of the ServicePlan in the broker's catalog.
                    type: string
                  userInfo:
                    description: Who asked for it.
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
                description: What is being sent.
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
                      SHA-256 of the real parameters. If any came from a Secret, it is keyed, so that
                      it cannot be used to guess them.
                    type: string
                  parameters:
                    description: The parameters, with those from Secrets redacted.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: >-
                      The value of spec.updateRequests (on a binding, spec.rotateRequests) that it
                      serves.
                    format: int64
                    type: integer
                  servicePlanExternalID:
                    description: Id of the ServicePlan in the broker's catalog.
                    type: string
                  servicePlanExternalName:
                    description: Name of the ServicePlan in the broker's catalog.
                    type: string
                  userInfo:
                    description: Who asked for it.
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
                description: The state in one word.
                type: string
              lastOperation:
                description: The broker's token for that operation.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation being or last worked on; -1 until the controller has seen the
                  object.
                format: int64
                nullable: true
                type: integer
              operationStartTime:
                description: When that operation was last sent.
                format: date-time
                nullable: true
                type: string
              orphanMitigationInProgress:
                description: A creation with an unclear result is being undone.
                type: boolean
              reconciledGeneration:
                description: The generation of the last success.
                format: int64
                type: integer
              refusal:
                description: Why no further attempt is made until the spec or the broker changes.
                nullable: true
                properties:
                  brokerRevision:
                    description: >-
                      Identifies the broker's spec, credentials and API version at the time. A change
                      of them brings a new attempt.
                    nullable: true
                    type: string
                  cause:
                    description: >-
                      Refused by the broker, in Conflict with what it has, NotRepeatable by its word,
                      or retried until TimedOut.
                    enum:
                    - Refused
                    - Conflict
                    - NotRepeatable
                    - TimedOut
                    type: string
                  message:
                    description: What went wrong, in the broker's words.
                    type: string
                  properties:
                    description: What was sent.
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
                          SHA-256 of the real parameters. If any came from a Secret, it is keyed, so that
                          it cannot be used to guess them.
                        type: string
                      parameters:
                        description: The parameters, with those from Secrets redacted.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: >-
                          The value of spec.updateRequests (on a binding, spec.rotateRequests) that it
                          serves.
                        format: int64
                        type: integer
                      servicePlanExternalID:
                        description: Id of the ServicePlan in the broker's catalog.
                        type: string
                      servicePlanExternalName:
                        description: Name of the ServicePlan in the broker's catalog.
                        type: string
                      userInfo:
                        description: Who asked for it.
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
                description: The current run of failed attempts.
                nullable: true
                properties:
                  attempts:
                    description: How many attempts have failed.
                    format: int64
                    type: integer
                  cause:
                    description: "Where the last attempt failed: at the Broker, on the Connection to it, or on writing the Secret."
                    enum:
                    - Broker
                    - Connection
                    - Secret
                    - Spec
                    type: string
                  lastError:
                    description: What went wrong last, in the broker's words.
                    type: string
                  mitigationError:
                    description: Why orphan mitigation has not worked yet.
                    nullable: true
                    type: string
                  nextAttemptTime:
                    description: When the next is due; absent while one is under way.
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
                  Where calls go. It is recorded before the first one, and outlives the class and
                  plan.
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
