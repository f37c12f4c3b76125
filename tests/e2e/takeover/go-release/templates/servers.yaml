{{- range $name, $own := dict "controller-manager" .Values.controllerManager "webhook" .Values.webhook }}
{{- $full := printf "%s-catalog-%s" $.Release.Name $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $own.serviceAccount }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "servicecatalog.k8s.io:{{ $name }}"}
rules:
  - {apiGroups: [servicecatalog.k8s.io], resources: ["*"], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "servicecatalog.k8s.io:{{ $name }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicecatalog.k8s.io:{{ $name }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $own.serviceAccount }}, namespace: {{ $.Release.Namespace }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $full }}}
spec:
  selector: {app: {{ $full }}}
  ports:
    - {name: secure, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $full }}, labels: {app: {{ $full }}}}
spec:
  replicas: 1
  strategy: {{ toJson $own.strategy }}
  selector: {matchLabels: {app: {{ $full }}}}
  template:
    metadata: {labels: {app: {{ $full }}}}
    spec:
      serviceAccountName: {{ $own.serviceAccount }}
      containers:
        - name: {{ $name }}
          image: {{ $.Values.image }}
          command: [/service-catalog-in-go]
          args: [{{ $name }}]
          readinessProbe: {httpGet: {path: /healthz/ready, port: 8443, scheme: HTTPS}}
      volumes:
        - {name: certificate, secret: {secretName: {{ $.Release.Name }}-catalog-webhook-cert}}
{{- end }}
