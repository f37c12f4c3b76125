{{- $webhook := printf "%s-catalog-webhook" .Release.Name }}
{{- $authority := genCA "authority" 3650 }}
{{- $certificate := genSignedCert $webhook nil (list (printf "%s.%s.svc" $webhook .Release.Namespace)) 3650 $authority }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $webhook }}-cert}
data:
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- range $kind, $name := dict "Mutating" $webhook "Validating" (printf "%s-catalog-validating-webhook" .Release.Name) }}
---
apiVersion: admissionregistration.k8s.io/{{ $.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1" | ternary "v1beta1" "v1" }}
kind: {{ $kind }}WebhookConfiguration
metadata: {name: {{ $name }}}
webhooks:
  - name: {{ lower $kind }}.serviceinstances.servicecatalog.k8s.io
    # Nothing answers, and the test has objects to store.
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1beta1]
    clientConfig:
      caBundle: {{ b64enc $authority.Cert }}
      service: {name: {{ $webhook }}, namespace: {{ $.Release.Namespace }}, path: /{{ lower $kind }}-serviceinstances}
    rules:
      - {apiGroups: [servicecatalog.k8s.io], apiVersions: [v1beta1], operations: [CREATE], resources: [serviceinstances]}
{{- end }}
