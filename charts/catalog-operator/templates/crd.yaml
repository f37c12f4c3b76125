{{- /* A template, so that upgrades update it. Kept, since deleting it would delete the ServiceCatalog and the install. */}}
{{- $crd := .Files.Get "generated/crd.json" | fromJson }}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "operator.labels" . | fromYaml) }}
{{ merge $crd (dict "metadata" $kept) | toYaml }}
