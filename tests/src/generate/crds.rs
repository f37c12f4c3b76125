//! The chart's CRD templates, from the types in `catalog-api`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

/// Keys that older API servers do not know, and the first version that has each turned on.
const NEWER_KEYS: [(&str, &str); 1] = [("selectableFields", "1.31")];

/// Stands where the chart's labels go.
const LABELS: &str = "chart-labels";

/// The item of `spec.names.categories` that a value turns off, and the check of that value.
const CATEGORY_ALL: &str = "    - all\n";
const IF_CATEGORY_ALL: &str = "    {{- if include \"catalog.inCategoryAll\" . }}\n";

pub fn templates() -> Result<Vec<(PathBuf, String)>> {
    let folder = crate::chart().join("templates/crds");
    let file = |crd| {
        let crd = serde_json::to_value(crd)?;
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap_or_default();
        Ok((folder.join(format!("{plural}.yaml")), template(crd)?))
    };
    catalog_api::crd::all().into_iter().map(file).collect()
}

fn template(mut crd: Value) -> Result<String> {
    crd["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
    crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] = json!("Delete=false,Prune=false");
    crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    crd["metadata"]["labels"][LABELS] = json!(0);
    // The Go release's CRDs are stored with `true`, which an upgrade keeps unless told otherwise.
    crd["spec"]["preserveUnknownFields"] = json!(false);
    let yaml = serde_saphyr::to_string(&crd)?.replace("{{", r#"{{ "{{" }}"#);
    let yaml = yaml.replace(&format!("{LABELS}: 0"), r#"{{- include "catalog.labels" . | nindent 4 }}"#);
    let yaml = yaml.replace(CATEGORY_ALL, &format!("{IF_CATEGORY_ALL}{CATEGORY_ALL}    {{{{- end }}}}\n"));
    Ok(format!("{{{{- /* Written by `cargo xtask generate` from crates/api. */ -}}}}\n{}", guard_newer_keys(&yaml)))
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
