# Objects in the form in which the Go release stores them. The test fills in the broker's URL and the owners' uids.
- kind: ClusterServiceBroker
  metadata: {name: books, finalizers: &finalizers [kubernetes-incubator/service-catalog]}
  spec:
    url: BROKER_URL
    authInfo: {bearer: {secretRef: {name: books-token, namespace: shop}}}
    relistBehavior: Manual
    relistRequests: 0
  status:
    conditions:
      - {type: Ready, status: "True", reason: FetchedCatalog, message: Fetched, lastTransitionTime: &then "2021-06-01T08:00:00Z"}
    lastCatalogRetrievalTime: *then
    lastConditionState: Ready
    reconciledGeneration: 1

- kind: Secret
  metadata: {name: books-token}
  data: {token: bWFkZS11cA==}

- kind: ClusterServiceClass
  metadata:
    name: ledger
    ownerReferences: &broker
      - {apiVersion: servicecatalog.k8s.io/v1beta1, kind: ClusterServiceBroker, name: books, controller: true, blockOwnerDeletion: false}
    labels:
      servicecatalog.k8s.io/spec.clusterServiceBrokerName: &books 9a5e0329791812e6c31a10fd11b7bfb2536e610f93c9e7005bd46673
      servicecatalog.k8s.io/spec.externalID: &ledger 8faa1f7a84ff3a5a5209baa25561a507bc3b83880423b992f5e3336a
      servicecatalog.k8s.io/spec.externalName: *ledger
  spec:
    clusterServiceBrokerName: books
    externalID: ledger
    externalName: ledger
    description: A scripted service
    bindable: true
    bindingRetrievable: true
    planUpdatable: true
    defaultProvisionParameters: {currency: EUR}

- kind: ClusterServicePlan
  metadata:
    name: z4czedgerz5fzz53z
    ownerReferences: *broker
    labels:
      servicecatalog.k8s.io/spec.clusterServiceBrokerName: *books
      servicecatalog.k8s.io/spec.clusterServiceClassRef.name: *ledger
      servicecatalog.k8s.io/spec.externalID: 677f08be65032339234d442710528dd5f3f2a5d9e263eb3043649357
      servicecatalog.k8s.io/spec.externalName: d314aa90e652bf3932088048e8f6cc59ab5851726337f3c33371c65f
  spec:
    clusterServiceBrokerName: books
    clusterServiceClassRef: {name: ledger}
    externalID: Ledger_S
    externalName: small
    description: The small plan
    free: true

- kind: Secret
  metadata: {name: ready-parameters}
  data: {all: eyJwaW4iOiIwMDAwIn0=}

- kind: ServiceInstance
  metadata:
    name: ready
    finalizers: *finalizers
    labels: &refs
      servicecatalog.k8s.io/spec.clusterServiceClassRef.name: *ledger
      servicecatalog.k8s.io/spec.clusterServicePlanRef.name: b96007f8396e72fd0c70cbbe0635d022a132ae9ab8c979a636c88350
  spec:
    <<: &order
      clusterServiceClassExternalName: ledger
      clusterServicePlanExternalName: small
      clusterServiceClassRef: {name: ledger}
      clusterServicePlanRef: {name: z4czedgerz5fzz53z}
      updateRequests: 0
      userInfo: &user {username: dana, uid: "", groups: [system:authenticated], extra: {scopes: [books]}}
    externalID: ready-id
    parameters: {years: [2020, 2021]}
    parametersFrom:
      - secretKeyRef: {name: ready-parameters, key: all}
  status:
    <<: &idle
      asyncOpInProgress: false
      orphanMitigationInProgress: false
      deprovisionStatus: Required
      userSpecifiedClassName: ClusterServiceClass/ledger
      userSpecifiedPlanName: small
    conditions: &provisioned
      - {type: Ready, status: "True", reason: ProvisionedSuccessfully, message: Provisioned, lastTransitionTime: *then}
    externalProperties:
      <<: &plan {clusterServicePlanExternalID: Ledger_S, clusterServicePlanExternalName: small, userInfo: *user}
      parameters: {pin: <redacted>, years: [2020, 2021]}
      parameterChecksum: 844e4b66cdaf6fa7f8ac9bf6612c0c04f6c3f81f5f61cbc19989c1a79d45202a
    dashboardURL: https://books.example/ready
    lastConditionState: Ready
    observedGeneration: 1
    reconciledGeneration: 1
    provisionStatus: Provisioned

# From before there were observedGeneration and provisionStatus.
- kind: ServiceInstance
  metadata: {name: ancient, finalizers: *finalizers}
  spec: {<<: *order, externalID: ancient-id}
  status: {<<: *idle, conditions: *provisioned, externalProperties: *plan, reconciledGeneration: 1}

- kind: ServiceInstance
  metadata: {name: refused, finalizers: *finalizers, labels: *refs}
  spec: {<<: *order, externalID: refused-id}
  status:
    <<: *idle
    conditions:
      - {type: Ready, status: "False", reason: ProvisionCallFailed, message: "Status: 400", lastTransitionTime: *then}
      - {type: Failed, status: "True", reason: ClusterServiceBrokerReturnedFailure, message: "Status: 400", lastTransitionTime: *then}
    deprovisionStatus: NotRequired
    lastConditionState: Failed
    observedGeneration: 1
    reconciledGeneration: 1
    provisionStatus: ""

- kind: ServiceInstance
  metadata: {name: provisioning, finalizers: *finalizers, labels: *refs}
  spec: {<<: *order, externalID: provisioning-id}
  status:
    <<: *idle
    asyncOpInProgress: true
    conditions:
      - {type: Ready, status: "False", reason: Provisioning, message: Under way, lastTransitionTime: *then}
    currentOperation: Provision
    inProgressProperties: *plan
    lastConditionState: Provisioning
    lastOperation: job 7/b
    operationStartTime: JUST_NOW
    observedGeneration: 1
    reconciledGeneration: 0
    provisionStatus: ""

# From before there was a condition OrphanMitigation.
- kind: ServiceInstance
  metadata: {name: orphan, finalizers: *finalizers, labels: *refs}
  spec: {<<: *order, externalID: orphan-id}
  status:
    <<: *idle
    orphanMitigationInProgress: true
    conditions:
      - {type: Ready, status: "False", reason: ProvisionCallFailed, message: "Status: 500", lastTransitionTime: *then}
    currentOperation: Provision
    inProgressProperties: *plan
    operationStartTime: JUST_NOW
    observedGeneration: 1
    reconciledGeneration: 0

- kind: ServiceBinding
  metadata: {name: bound, finalizers: *finalizers}
  spec:
    externalID: bound-id
    instanceRef: {name: ready}
    secretName: bound
    secretTransforms:
      - addKey: {key: driver, stringValue: ledger, jsonPathExpression: null, value: null}
    userInfo: *user
  status:
    asyncOpInProgress: false
    orphanMitigationInProgress: false
    conditions:
      - {type: Ready, status: "True", reason: InjectedBindResult, message: Injected, lastTransitionTime: *then}
    externalProperties: {userInfo: *user}
    lastConditionState: Ready
    reconciledGeneration: 1
    unbindStatus: Required

- kind: Secret
  metadata:
    name: bound
    ownerReferences:
      - {apiVersion: servicecatalog.k8s.io/v1beta1, kind: ServiceBinding, name: bound, controller: true, blockOwnerDeletion: true}
  data: {driver: bGVkZ2Vy, password: b2xkLXBhc3N3b3Jk}

- kind: ServiceBinding
  metadata: {name: binding, finalizers: *finalizers}
  spec: {externalID: binding-id, instanceRef: {name: ready}, secretName: binding, userInfo: *user}
  status:
    asyncOpInProgress: true
    orphanMitigationInProgress: false
    conditions:
      - {type: Ready, status: "False", reason: Binding, message: Under way, lastTransitionTime: *then}
    currentOperation: Bind
    inProgressProperties: {userInfo: *user}
    lastConditionState: Binding
    lastOperation: job 8
    operationStartTime: JUST_NOW
    reconciledGeneration: 0
    unbindStatus: Required
