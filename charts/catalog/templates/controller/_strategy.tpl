{{/*
The strategy that stops the old pod before it starts the new one. Server-side apply cannot switch to Recreate while the
Deployment has a `rollingUpdate` that the API server filled in, so in that case the upgrade takes ownership of the field
and sets an equivalent rolling update.
*/}}
{{- define "catalog.stopFirst" -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (include "catalog.controller" .) }}
{{- $stuck := false }}
{{- range dig "metadata" "managedFields" list $live }}
{{- if and (eq .manager "helm") (eq .operation "Apply") (hasKey $live.spec.strategy "rollingUpdate") }}
{{- $stuck = not (dig "f:spec" "f:strategy" "f:rollingUpdate" "" .fieldsV1) }}
{{- end }}
{{- end }}
{{- if $stuck -}}
type: RollingUpdate
rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
{{- else -}}
type: Recreate
{{- end }}
{{- end }}
