//! The chart's CRD templates, from the types in `catalog-api`.

use std::path::PathBuf;

use anyhow::Result;
use catalog_api::crd::PRESERVE_UNKNOWN_FIELDS;
use serde_json::{Value, json};

/// Keys that are left out for older API servers, and the first version that gets each.
const NEWER_KEYS: [(&str, &str); 2] = [("selectableFields", "1.31"), (PRESERVE_IN_STRUCT, "1.25")];

/// A placeholder for [`PRESERVE_UNKNOWN_FIELDS`] on a struct, which is guarded by version, unlike the same key on a
/// free-form object. Before server-side field validation, kubectl finds unknown fields itself, and the key would turn
/// that check off.
const PRESERVE_IN_STRUCT: &str = "x-preserve-in-struct";

/// A placeholder for the chart's labels.
const LABELS: &str = "chart-labels";

/// The entry of `spec.names.categories` that a chart value can turn off, and the condition that guards it.
const CATEGORY_ALL: &str = "    - all\n";
const IF_CATEGORY_ALL: &str = "    {{- if include \"catalog.inCategoryAll\" . }}\n";

pub fn templates() -> Result<Vec<(PathBuf, String)>> {
    let folder = crate::chart().join("templates/crds");
    let file = |crd| {
        let crd = serde_json::to_value(crd)?;
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap_or_default();
        Ok((folder.join(format!("{plural}.yaml")), template(crd)?))
    };
    catalog_api::crd::all().map(file).collect()
}

fn template(mut crd: Value) -> Result<String> {
    crd["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
    crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] = json!("Delete=false,Prune=false");
    crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    crd["metadata"]["labels"][LABELS] = json!(0);
    // The Go release's CRDs are stored with `true`, which an upgrade keeps unless told otherwise.
    crd["spec"]["preserveUnknownFields"] = json!(false);
    mark_structs(&mut crd);
    let yaml = serde_saphyr::to_string(&crd)?.replace("{{", r#"{{ "{{" }}"#);
    let yaml = yaml.replace(&format!("{LABELS}: 0"), r#"{{- include "catalog.labels" . | nindent 4 }}"#);
    let yaml = yaml.replace(CATEGORY_ALL, &format!("{IF_CATEGORY_ALL}{CATEGORY_ALL}    {{{{- end }}}}\n"));
    let yaml = guard_newer_keys(&yaml).replace(PRESERVE_IN_STRUCT, PRESERVE_UNKNOWN_FIELDS);
    Ok(format!("{{{{- /* Written by `cargo xtask generate` from crates/api. */ -}}}}\n{yaml}"))
}

fn mark_structs(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mark_structs),
        Value::Object(keys) => {
            keys.values_mut().for_each(mark_structs);
            if keys.contains_key("properties")
                && let Some(flag) = keys.remove(PRESERVE_UNKNOWN_FIELDS)
            {
                keys.insert(PRESERVE_IN_STRUCT.into(), flag);
            }
        }
        _ => {}
    }
}

/// Wraps each of [`NEWER_KEYS`], with all that is nested under it, in a check of the cluster's version.
fn guard_newer_keys(yaml: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut template = String::new();
    let mut lines = yaml.lines().peekable();
    while let Some(line) = lines.next() {
        let Some((_, since)) = NEWER_KEYS.iter().find(|(key, _)| line.trim_start().split(':').next() == Some(key))
        else {
            template += &format!("{line}\n");
            continue;
        };
        let pad = &line[..indent(line)];
        template += &format!("{pad}{{{{- if include \"catalog.since\" (list . \"{since}\") }}}}\n{line}\n");
        let is_nested =
            |next: &&str| next.is_empty() || indent(next) > pad.len() || next.starts_with(&format!("{pad}- "));
        while let Some(nested) = lines.next_if(is_nested) {
            template += &format!("{nested}\n");
        }
        template += &format!("{pad}{{{{- end }}}}\n");
    }
    template
}
