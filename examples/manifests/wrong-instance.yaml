# Refused at `kubectl apply`: the plan's schema allows neither parameter.
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata:
  name: orders-db
spec:
  clusterServiceClassExternalName: postgresql
  clusterServicePlanExternalName: background
  parameters:
    connectionLimit: 500
    isolation: serialisable
