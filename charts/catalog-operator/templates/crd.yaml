{{- /*
The CRD is a template, so that upgrades update it. An uninstall keeps it, because deleting it would delete the
ServiceCatalog and everything that it owns.
*/}}
{{- $crd := .Files.Get "generated/crd.json" | fromJson }}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "operator.labels" . | fromYaml) }}
{{ merge $crd (dict "metadata" $kept) | toYaml }}
