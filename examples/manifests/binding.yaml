# The Secret "orders-db" gets the broker's keys, and a DATABASE_URL made from them.
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata:
  name: orders-db
spec:
  instanceRef:
    name: orders-db
  type: postgresql
  secretTemplate:
    data:
      DATABASE_URL: postgresql://{{ .username }}:{{ .password | urlencode }}@{{ .host }}:{{ .port }}/{{ .database }}
  rotation:
    every: 720h
    keepOld: 1h
