{{- /* The webhook writes each caBundle itself, so an upgrade must not set one. */}}
{{- define "catalog.hook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Fail
timeoutSeconds: 10
clientConfig:
  service:
    name: {{ include "catalog.webhook" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    port: {{ $root.Values.webhook.service.port }}
    path: {{ last . }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "catalog.webhook" . }}
  annotations:
    operator.servicecatalog.k8s.io/stage: "20"
  labels:
    {{- include "catalog.labels" . | nindent 4 }}
webhooks:
  # One call both sets defaults and validates. It must not be reinvoked, because the webhook would mistake the
  # changes from its first call for those of an object that is restored from a backup.
  - name: mutate.servicecatalog.k8s.io
    {{- include "catalog.hook" (list . "/mutate") | nindent 4 }}
    reinvocationPolicy: Never
    {{- if include "catalog.since" (list . "1.30") }}
    # The controller's writes are always admitted, so they need not wait for the webhook.
    matchConditions:
      - name: not-the-controller
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:{{ .Values.controllerManager.serviceAccount }}"
    {{- end }}
    rules:
      - apiGroups: [servicecatalog.k8s.io]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources:
          - clusterservicebrokers
          - clusterserviceclasses
          - clusterserviceplans
          - clusterservicepolicies
          - clusterservicetemplates
          - servicebrokers
          - serviceclasses
          - serviceplans
          - serviceinstances
          - servicebindings
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "catalog.fullname" . }}-validating-webhook
  annotations:
    operator.servicecatalog.k8s.io/stage: "20"
  labels:
    {{- include "catalog.labels" . | nindent 4 }}
webhooks:
  - name: protect.servicecatalog.k8s.io
    {{- include "catalog.hook" (list . "/validate") | nindent 4 }}
    objectSelector:
      matchLabels:
        servicecatalog.k8s.io/protected: "true"
    rules:
      - apiGroups: [servicecatalog.k8s.io]
        apiVersions: [v1beta1]
        operations: [DELETE]
        resources: [serviceinstances]
      # The resources of a template's instances go with their namespace, whatever finalizers the instances have.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [namespaces]
