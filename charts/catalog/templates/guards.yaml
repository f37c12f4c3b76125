{{- /* This file renders nothing. It fails an unsafe migration from the Go release before anything is changed. */}}

{{- $image := include "catalog.image" . }}
{{- if regexMatch `(^|/)(kubernetes-service-catalog|drycc|drycc-addons)/service-catalog([:@]|$)|(^|/)service-catalog(-[a-z0-9]+)?:v0\.[0-3]\.` $image }}
{{- fail (printf "image %s is the Go release's, and this chart cannot run it. Pass --set image=<this release's image>." $image) }}
{{- end }}
{{- if and (not .Values.image) (or .Values.imageRegistry .Values.imageOrg .Values.imageTag) }}
{{- fail "imageRegistry, imageOrg and imageTag name the Go release's image, and this chart cannot run it. Pass --set image=<this release's image>." }}
{{- end }}

{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "serviceinstances.servicecatalog.k8s.io" }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $crd }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $crd }}
{{- $ours := eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $crd) "service-catalog" }}
{{- if and $release (not $ours) (or (ne $release .Release.Name) (ne $namespace .Release.Namespace)) }}
{{- fail (printf "the Go Service Catalog is installed as release %s in namespace %s. Do NOT uninstall it: its pre-delete hook deletes every broker, instance and binding. Upgrade it in place: helm upgrade %s <this chart> --namespace %s" $release $namespace $release $namespace) }}
{{- end }}

{{- /* With no earlier manifest to compare with, Helm would add this chart's container to the Go controller's pod. */}}
{{- $controller := include "catalog.controller" . }}
{{- if and .Release.IsInstall (include "catalog.goControllerExists" .) }}
{{- fail (printf "the Go controller's Deployment still exists, and would run beside the new one. First: kubectl delete deployment %s %s --namespace %s --cascade=foreground" $controller (include "catalog.webhook" .) .Release.Namespace) }}
{{- end }}
