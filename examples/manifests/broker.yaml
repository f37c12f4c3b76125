# Offers the example broker's services to every namespace. Put in its address and your own password.
apiVersion: v1
kind: Secret
metadata:
  name: postgres-broker
  namespace: catalog
stringData:
  username: catalog
  password: change-me
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ClusterServiceBroker
metadata:
  name: postgres
spec:
  url: http://postgres-broker.catalog.svc:8080
  authInfo:
    basic:
      secretRef:
        namespace: catalog
        name: postgres-broker
