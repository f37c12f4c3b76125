image: quay.io/kubernetes-service-catalog/service-catalog:v0.3.1
imagePullPolicy: Always
imagePullSecrets: []
rbacEnable: true
rbacApiVersion: rbac.authorization.k8s.io/v1
originatingIdentityEnabled: true
asyncBindingOperationsEnabled: false
servicePlanDefaultsEnabled: false
cascadingDeletionEnabled: false
namespacedServiceBrokerDisabled: false
securityContext: {}
persistence: {storageClass: null}
controllerManager:
  replicas: 1
  serviceAccount: service-catalog-controller-manager
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}
  minReadySeconds: 1
  healthcheck: {enabled: true}
  verbosity: 10
  resyncInterval: 5m
  brokerRelistInterval: 24h
  brokerRelistIntervalActivated: true
  operationPollingMaximumBackoffDuration: 20m
  osbApiRequestTimeout: 60s
  leaderElection: {activated: false}
  profiling: {disabled: false, contentionProfiling: false}
  enablePrometheusScrape: false
  resources: {limits: {cpu: 100m, memory: 30Mi}}
  service: {type: ClusterIP, nodePort: {securePort: 30444}}
webhook:
  serviceAccount: service-catalog-webhook
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}
  minReadySeconds: 1
  healthcheck: {enabled: true}
  verbosity: 10
  resources: {limits: {cpu: 100m, memory: 45Mi}}
  service: {type: ClusterIP, port: 443, nodePort: {securePort: 31443}}
