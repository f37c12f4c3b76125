//! What an object is after an apply, before admission.

use anyhow::Result;
use catalog_api::keys;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::cluster::{CatalogKind, Cluster};

/// As `kubectl apply` merges: what has left the manifest since the last apply is removed, and other fields stay.
pub fn client_side(live: Option<Value>, manifest: &Value) -> Value {
    let mut object = live.unwrap_or_else(|| json!({}));
    let last_applied = object["metadata"]["annotations"][keys::LAST_APPLIED].as_str();
    if let Some(last_applied) = last_applied.and_then(|text| serde_json::from_str(text).ok()) {
        remove_dropped(&mut object, &last_applied, manifest);
    }
    json_patch::merge(&mut object, manifest);
    object
}

fn remove_dropped(object: &mut Value, before: &Value, now: &Value) {
    let (Value::Object(object), Value::Object(before), Value::Object(now)) = (object, before, now) else { return };
    // A manifest that was exported from a cluster has fields that the API server keeps whatever an apply says.
    for (key, was) in before.iter().filter(|(key, _)| *key != "status" || !before.contains_key("apiVersion")) {
        match (now.get(key), object.get_mut(key)) {
            (Some(is), Some(value)) => remove_dropped(value, was, is),
            (None, _) => drop(object.remove(key)),
            (Some(_), None) => {}
        }
    }
}

/// Asks the API server, in a dry run, because the result depends on who owns each field.
pub async fn server_side<K: CatalogKind>(cluster: &Cluster, live: &K, manifest: &Value, manager: &str) -> Result<K> {
    let options = PatchParams::apply(manager).force().dry_run();
    Ok(cluster.api_of(live).patch(live.key().1, &options, &Patch::Apply(manifest)).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_left_the_manifest_is_removed() {
        let last = json!({"spec": {"parameters": {"a": 1, "b": {"c": 2}}, "list": [1, 2]}});
        let live = json!({
            "metadata": {"annotations": {keys::LAST_APPLIED: last.to_string()}},
            "spec": {"id": "x", "parameters": {"a": 1, "b": {"c": 2}, "by-hand": 3}, "list": [1, 2]},
        });
        for (manifest, expected) in [
            (
                json!({"parameters": {"a": 5}, "list": [2]}),
                json!({"id": "x", "parameters": {"a": 5, "by-hand": 3}, "list": [2]}),
            ),
            (json!({"parameters": {"b": {}, "by-hand": null}}), json!({"id": "x", "parameters": {"b": {}}})),
            (json!({}), json!({"id": "x"})),
        ] {
            assert_eq!(client_side(Some(live.clone()), &json!({"spec": manifest}))["spec"], expected, "{manifest}");
        }
    }
}
