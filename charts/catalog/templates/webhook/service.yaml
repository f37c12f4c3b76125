{{- $service := .Values.webhook.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "catalog.metadata" (list . "webhook") | nindent 2 }}
  annotations:
    operator.servicecatalog.k8s.io/recreate-on-immutable-field: "true"
spec:
  {{- include "catalog.serviceSpec" (dict
    "app" (include "catalog.webhook" .) "service" $service "name" "secure" "port" $service.port
  ) | nindent 2 }}
