{{- $service := .Values.controllerManager.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "catalog.metadata" (list . "controller") | nindent 2 }}
  annotations:
    operator.servicecatalog.k8s.io/recreate-on-immutable-field: "true"
spec:
  {{- include "catalog.serviceSpec" (dict
    "app" (include "catalog.controller" .) "service" $service "name" "health" "port" ($service.port | default 8080)
  ) | nindent 2 }}
