apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: orders-db
spec:
  clusterServiceClassExternalName: postgresql
  clusterServicePlanExternalName: background
  parameters:
    connectionLimit: 10
    isolation: serializable
