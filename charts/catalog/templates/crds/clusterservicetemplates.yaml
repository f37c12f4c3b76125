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
  name: clusterservicetemplates.servicecatalog.k8s.io
spec:
  group: servicecatalog.k8s.io
  names:
    categories:
    - svcat
    kind: ClusterServiceTemplate
    listKind: ClusterServiceTemplateList
    plural: clusterservicetemplates
    shortNames:
    - cstemplate
    singular: clusterservicetemplate
  preserveUnknownFields: false
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.lastConditionState
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.namespace
      name: Namespace
      priority: 1
      type: string
    - jsonPath: .spec.description
      name: Description
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A class of services that the built-in broker makes from Kubernetes resources.
        properties:
          spec:
            description: >-
              What an instance and a binding are made of. Values may hold CEL expressions, as
              in ${instance.prefix}.
            properties:
              binding:
                description: What a binding is made of. Without it the class is not bindable.
                nullable: true
                properties:
                  credentials:
                    description: The keys and values of the binding's Secret, or one expression that gives them.
                    x-kubernetes-preserve-unknown-fields: true
                  generate:
                    additionalProperties:
                      properties:
                        length:
                          description: How many letters and digits, from 8 to 256. The default is 32.
                          format: int64
                          nullable: true
                          type: integer
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    description: >-
                      Random values, made anew for each binding and each rotation, and read as
                      binding.generated.NAME.
                    type: object
                  onUnbind:
                    description: >-
                      What has to become ready before an unbind succeeds, such as a Job that drops
                      the user.
                    items:
                      description: One object, or the objects of a Helm chart. Set one of manifest, read and chart.
                      properties:
                        chart:
                          description: >-
                            A Helm chart, whose objects are created and kept as it renders them. Only an
                            instance's resources may have one.
                          nullable: true
                          properties:
                            configMap:
                              description: >-
                                A ConfigMap whose binaryData holds the chart's archive. The template's account
                                has to be able to get it.
                              nullable: true
                              properties:
                                key:
                                  description: The default is NAME-VERSION.tgz, as helm package and helm pull name the archive.
                                  type: string
                                name:
                                  description: The ConfigMap's name.
                                  type: string
                                namespace:
                                  description: The default is the namespace of the template's account.
                                  type: string
                              type: object
                              {{- if include "catalog.since" (list . "1.25") }}
                              x-kubernetes-preserve-unknown-fields: true
                              {{- end }}
                            digest:
                              description: >-
                                The archive's digest, as sha256:HEX. Without it, the archive that is fetched
                                first is the one that counts.
                              type: string
                            loginSecret:
                              description: >-
                                A Secret with username and password, or with .dockerconfigjson, and with ca.crt
                                for a private CA. The template's account has to be able to get it. Its namespace
                                is the account's by default.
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
                            name:
                              description: The chart's name.
                              type: string
                            plainHTTP:
                              description: Reach an OCI registry without TLS.
                              type: boolean
                            repository:
                              description: An https://, http:// or oci:// URL, without the chart's name.
                              type: string
                            skipHooks:
                              description: Leave out all of the chart's hooks.
                              type: boolean
                            values:
                              description: The chart's values, which may hold expressions.
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The chart's exact version.
                              type: string
                          type: object
                          {{- if include "catalog.since" (list . "1.25") }}
                          x-kubernetes-preserve-unknown-fields: true
                          {{- end }}
                        dependsOn:
                          description: >-
                            The ids of resources that have to be ready first, beside those that expressions
                            name.
                          items:
                            type: string
                          type: array
                        failedWhen:
                          description: An expression over self that says when to stop waiting and fail.
                          type: string
                        id:
                          description: >-
                            Expressions read the live object as resources.ID, which makes them wait until
                            it is ready.
                          type: string
                        keep:
                          description: >-
                            An update that no longer renders the object leaves it in place. Deprovisioning
                            still deletes it.
                          type: boolean
                        manifest:
                          description: The object to create and keep as it is written here.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        read:
                          description: An object that something else makes. It is read, and never written.
                          nullable: true
                          properties:
                            apiVersion:
                              description: The object's API version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The default is instance.targetNamespace.
                              type: string
                          type: object
                          {{- if include "catalog.since" (list . "1.25") }}
                          x-kubernetes-preserve-unknown-fields: true
                          {{- end }}
                        readyWhen:
                          description: >-
                            An expression over self that says when the object is usable, in place of the
                            rule for its kind.
                          type: string
                        when:
                          description: An expression. The resource is left out while it is false.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    type: array
                  parameters:
                    description: >-
                      JSON Schema of a binding's parameters. Unknown keys are refused unless it says
                      otherwise.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resources:
                    description: >-
                      What a binding is made of, such as a Job that creates a user. Read as
                      binding.resources.ID.
                    items:
                      description: One object, or the objects of a Helm chart. Set one of manifest, read and chart.
                      properties:
                        chart:
                          description: >-
                            A Helm chart, whose objects are created and kept as it renders them. Only an
                            instance's resources may have one.
                          nullable: true
                          properties:
                            configMap:
                              description: >-
                                A ConfigMap whose binaryData holds the chart's archive. The template's account
                                has to be able to get it.
                              nullable: true
                              properties:
                                key:
                                  description: The default is NAME-VERSION.tgz, as helm package and helm pull name the archive.
                                  type: string
                                name:
                                  description: The ConfigMap's name.
                                  type: string
                                namespace:
                                  description: The default is the namespace of the template's account.
                                  type: string
                              type: object
                              {{- if include "catalog.since" (list . "1.25") }}
                              x-kubernetes-preserve-unknown-fields: true
                              {{- end }}
                            digest:
                              description: >-
                                The archive's digest, as sha256:HEX. Without it, the archive that is fetched
                                first is the one that counts.
                              type: string
                            loginSecret:
                              description: >-
                                A Secret with username and password, or with .dockerconfigjson, and with ca.crt
                                for a private CA. The template's account has to be able to get it. Its namespace
                                is the account's by default.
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
                            name:
                              description: The chart's name.
                              type: string
                            plainHTTP:
                              description: Reach an OCI registry without TLS.
                              type: boolean
                            repository:
                              description: An https://, http:// or oci:// URL, without the chart's name.
                              type: string
                            skipHooks:
                              description: Leave out all of the chart's hooks.
                              type: boolean
                            values:
                              description: The chart's values, which may hold expressions.
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The chart's exact version.
                              type: string
                          type: object
                          {{- if include "catalog.since" (list . "1.25") }}
                          x-kubernetes-preserve-unknown-fields: true
                          {{- end }}
                        dependsOn:
                          description: >-
                            The ids of resources that have to be ready first, beside those that expressions
                            name.
                          items:
                            type: string
                          type: array
                        failedWhen:
                          description: An expression over self that says when to stop waiting and fail.
                          type: string
                        id:
                          description: >-
                            Expressions read the live object as resources.ID, which makes them wait until
                            it is ready.
                          type: string
                        keep:
                          description: >-
                            An update that no longer renders the object leaves it in place. Deprovisioning
                            still deletes it.
                          type: boolean
                        manifest:
                          description: The object to create and keep as it is written here.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        read:
                          description: An object that something else makes. It is read, and never written.
                          nullable: true
                          properties:
                            apiVersion:
                              description: The object's API version.
                              type: string
                            kind:
                              description: The object's kind.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The default is instance.targetNamespace.
                              type: string
                          type: object
                          {{- if include "catalog.since" (list . "1.25") }}
                          x-kubernetes-preserve-unknown-fields: true
                          {{- end }}
                        readyWhen:
                          description: >-
                            An expression over self that says when the object is usable, in place of the
                            rule for its kind.
                          type: string
                        when:
                          description: An expression. The resource is left out while it is false.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    type: array
                type: object
                {{- if include "catalog.since" (list . "1.25") }}
                x-kubernetes-preserve-unknown-fields: true
                {{- end }}
              description:
                description: What the marketplace says of the class.
                type: string
              generate:
                additionalProperties:
                  properties:
                    length:
                      description: How many letters and digits, from 8 to 256. The default is 32.
                      format: int64
                      nullable: true
                      type: integer
                  type: object
                  {{- if include "catalog.since" (list . "1.25") }}
                  x-kubernetes-preserve-unknown-fields: true
                  {{- end }}
                description: Random values, made once for an instance and read as generated.NAME.
                type: object
              namespace:
                description: >-
                  Where resources go. Without it they go in the instance's namespace, whose users
                  can read and change them.
                type: string
              parameters:
                description: >-
                  JSON Schema of an instance's parameters. Unknown keys are refused unless it
                  says otherwise.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              plans:
                description: The sizes or tiers on offer.
                items:
                  properties:
                    costs:
                      description: What it costs. With none it is free.
                      items:
                        properties:
                          amount:
                            additionalProperties:
                              type: number
                            description: "The amount in each currency, such as usd: 20."
                            type: object
                          unit:
                            description: What the amount pays for, such as MONTHLY.
                            type: string
                        type: object
                        {{- if include "catalog.since" (list . "1.25") }}
                        x-kubernetes-preserve-unknown-fields: true
                        {{- end }}
                      type: array
                    description:
                      description: What the marketplace says of it.
                      type: string
                    name:
                      description: The name by which people order it.
                      type: string
                    updatableTo:
                      description: The plans that an instance may move to from this one.
                      items:
                        type: string
                      type: array
                    values:
                      description: Read as plan.values, merged over the template's values.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  {{- if include "catalog.since" (list . "1.25") }}
                  x-kubernetes-preserve-unknown-fields: true
                  {{- end }}
                type: array
              resources:
                description: What an instance is made of.
                items:
                  description: One object, or the objects of a Helm chart. Set one of manifest, read and chart.
                  properties:
                    chart:
                      description: >-
                        A Helm chart, whose objects are created and kept as it renders them. Only an
                        instance's resources may have one.
                      nullable: true
                      properties:
                        configMap:
                          description: >-
                            A ConfigMap whose binaryData holds the chart's archive. The template's account
                            has to be able to get it.
                          nullable: true
                          properties:
                            key:
                              description: The default is NAME-VERSION.tgz, as helm package and helm pull name the archive.
                              type: string
                            name:
                              description: The ConfigMap's name.
                              type: string
                            namespace:
                              description: The default is the namespace of the template's account.
                              type: string
                          type: object
                          {{- if include "catalog.since" (list . "1.25") }}
                          x-kubernetes-preserve-unknown-fields: true
                          {{- end }}
                        digest:
                          description: >-
                            The archive's digest, as sha256:HEX. Without it, the archive that is fetched
                            first is the one that counts.
                          type: string
                        loginSecret:
                          description: >-
                            A Secret with username and password, or with .dockerconfigjson, and with ca.crt
                            for a private CA. The template's account has to be able to get it. Its namespace
                            is the account's by default.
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
                        name:
                          description: The chart's name.
                          type: string
                        plainHTTP:
                          description: Reach an OCI registry without TLS.
                          type: boolean
                        repository:
                          description: An https://, http:// or oci:// URL, without the chart's name.
                          type: string
                        skipHooks:
                          description: Leave out all of the chart's hooks.
                          type: boolean
                        values:
                          description: The chart's values, which may hold expressions.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: The chart's exact version.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    dependsOn:
                      description: >-
                        The ids of resources that have to be ready first, beside those that expressions
                        name.
                      items:
                        type: string
                      type: array
                    failedWhen:
                      description: An expression over self that says when to stop waiting and fail.
                      type: string
                    id:
                      description: >-
                        Expressions read the live object as resources.ID, which makes them wait until
                        it is ready.
                      type: string
                    keep:
                      description: >-
                        An update that no longer renders the object leaves it in place. Deprovisioning
                        still deletes it.
                      type: boolean
                    manifest:
                      description: The object to create and keep as it is written here.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    read:
                      description: An object that something else makes. It is read, and never written.
                      nullable: true
                      properties:
                        apiVersion:
                          description: The object's API version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The default is instance.targetNamespace.
                          type: string
                      type: object
                      {{- if include "catalog.since" (list . "1.25") }}
                      x-kubernetes-preserve-unknown-fields: true
                      {{- end }}
                    readyWhen:
                      description: >-
                        An expression over self that says when the object is usable, in place of the
                        rule for its kind.
                      type: string
                    when:
                      description: An expression. The resource is left out while it is false.
                      type: string
                  type: object
                  {{- if include "catalog.since" (list . "1.25") }}
                  x-kubernetes-preserve-unknown-fields: true
                  {{- end }}
                type: array
              serviceAccount:
                description: The account as which every resource is read and written.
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
              tags:
                description: Words by which the marketplace finds the class.
                items:
                  type: string
                type: array
              timeout:
                description: >-
                  How long a provision, update, bind or deletion may take before it fails. The
                  default is 30m.
                nullable: true
                type: string
              values:
                description: Defaults for the values of every plan.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: >-
                  A semantic version. A change to what is rendered needs a higher one, which
                  instances are offered as an upgrade.
                type: string
            type: object
            {{- if include "catalog.since" (list . "1.25") }}
            x-kubernetes-preserve-unknown-fields: true
            {{- end }}
          status:
            default:
              observedGeneration: -1
            description: Whether the built-in broker offers the template.
            properties:
              charts:
                description: The charts of which the broker has stored a copy.
                items:
                  properties:
                    digest:
                      description: The digest of the stored archive, from which every instance is rendered.
                      type: string
                    id:
                      description: The id of the resource.
                      type: string
                    warning:
                      description: >-
                        Set if the source cannot be reached, or now has another archive under this
                        version.
                      type: string
                  type: object
                type: array
              conditions:
                description: >-
                  Ready is true once the template is in the marketplace and its account can be
                  used.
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
              lastConditionState:
                description: The state in one word.
                type: string
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until the broker has seen the
                  object.
                format: int64
                type: integer
            type: object
        type: object
        {{- if include "catalog.since" (list . "1.25") }}
        x-kubernetes-preserve-unknown-fields: true
        {{- end }}
    served: true
    storage: true
    subresources:
      status: {}
