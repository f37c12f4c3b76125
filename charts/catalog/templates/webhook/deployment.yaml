{{- $own := .Values.webhook }}
{{- $pod := dict "root" . "component" "webhook" "own" $own }}
{{- $name := include "catalog.webhook" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "catalog.metadata" (list . "webhook") | nindent 2 }}
  annotations:
    operator.servicecatalog.k8s.io/recreate-on-immutable-field: "true"
    operator.servicecatalog.k8s.io/stage: "20"
    operator.servicecatalog.k8s.io/values-section: webhook
    {{- if eq (include "catalog.certificate.source" .) "self-signed" }}
    operator.servicecatalog.k8s.io/certificate-secret: {{ include "catalog.certificate.secret" . }}
    {{- end }}
spec:
  replicas: {{ dig "replicas" 2 $own }}
  {{- with $own.minReadySeconds }}
  minReadySeconds: {{ . }}
  {{- end }}
  strategy:
    {{- if eq (($own.strategy).type | default "") "Recreate" }}
    type: Recreate
    {{- else }}
    {{- $own.strategy | default (dict "type" "RollingUpdate") | toYaml | nindent 4 }}
    {{- end }}
  selector:
    matchLabels:
      app: {{ $name }}
  template:
    metadata:
      {{- include "catalog.pod.metadata" $pod | nindent 6 }}
    spec:
      {{- include "catalog.pod.spec" $pod | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: {{ $name }}
      containers:
        - name: webhook
          {{- include "catalog.pod.container" $pod | nindent 10 }}
          args:
            {{- include "catalog.pod.args" $pod | nindent 12 }}
            {{- include "catalog.flags" (dict
              "secure-port" 8443
              "shutdown-delay" "5s"
              "service-name" $name
              "cert-secret" (include "catalog.certificate.secret" .)
              "cert-source" (include "catalog.certificate.source" .)
              "cert-validity" ($own.certificate).validity
              "require-adopt-for-supplied-ids" .Values.requireAdoptForSuppliedIDs
              "mutating-configuration" $name
              "validating-configuration" (printf "%s-validating-webhook" (include "catalog.fullname" .))
              "controller-user" (printf "system:serviceaccount:%s:%s" .Release.Namespace .Values.controllerManager.serviceAccount)
            ) | trim | nindent 12 }}
            {{- range .Values.namespacedBrokerURLAllowList }}
            - {{ printf "--namespaced-broker-url=%s" . | quote }}
            {{- end }}
          env:
            {{- include "catalog.pod.env" $pod | nindent 12 }}
          ports:
            - {name: secure, containerPort: 8443}
            - {name: health, containerPort: 8080}
