//! Reads and rewrites `managedFields`, the API server's record of who set each field.
//!
//! Whoever changes or removes a field takes it from its manager. So an object is unchanged exactly if the operator
//! still manages all its fields, whatever the server has defaulted or normalised and others have added.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::object::applied_digest;
use crate::catalog::MANAGER;

/// The field managers with which the chart may have been installed.
const INSTALLERS: [&str; 2] = ["helm", "kubectl-client-side-apply"];

pub fn is_unchanged(manifest: &DynamicObject, live: &DynamicObject) -> bool {
    let Some(FieldsV1(ours)) =
        live.managed_fields().iter().find(|entry| is_ours(entry)).and_then(|e| e.fields_v1.as_ref())
    else {
        return false;
    };
    let metadata = &manifest.metadata;
    let metadata = json!({"labels": metadata.labels, "annotations": metadata.annotations, "ownerReferences": metadata.owner_references});
    // Before Kubernetes 1.22, the scale subresource did not update `managedFields`.
    let replicas = |object: &DynamicObject| object.data["spec"]["replicas"].as_i64();
    applied_digest(manifest) == applied_digest(live)
        && replicas(manifest).is_none_or(|wanted| replicas(live) == Some(wanted))
        && covers(ours, &json!({"metadata": metadata}))
        && covers(ours, &manifest.data)
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
}

/// Whether the set of `fields` includes every part of `value`.
fn covers(fields: &Value, value: &Value) -> bool {
    let Some(members) = fields.as_object() else { return false };
    match value {
        // A set with no members stands for the value as a whole.
        _ if members.is_empty() => true,
        Value::Object(object) => {
            object.iter().all(|(name, value)| is_empty(value) || covers(&fields[format!("f:{name}")], value))
        }
        Value::Array(items) => {
            items.iter().all(|item| members.iter().any(|(key, fields)| selects(key, item) && covers(fields, item)))
        }
        _ => true,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// A list's member is `v:` and its value, or `k:` and its key fields, of which the server may have defaulted some.
fn selects(member: &str, item: &Value) -> bool {
    match member.split_once(':').map(|(form, json)| (form, serde_json::from_str::<Value>(json))) {
        Some(("v", Ok(value))) => value == *item,
        Some(("k", Ok(Value::Object(key)))) => {
            key.iter().all(|(name, part)| item.get(name).is_none_or(|own| own == part))
        }
        _ => false,
    }
}

/// Which fields of other managers to take over.
#[derive(Clone, Copy)]
pub enum Takeover {
    FromInstallers,
    AllButMetadataAndStatus,
}

/// The `managedFields` that make the operator the manager of those fields, so that its next apply removes the ones
/// that the manifest lacks. `None` if there are no such fields.
pub fn take_over(live: &DynamicObject, takeover: Takeover) -> Option<Vec<ManagedFieldsEntry>> {
    let (ours, mut entries): (Vec<_>, Vec<_>) = live.managed_fields().iter().cloned().partition(is_ours);
    let mut taken = json!({});
    for entry in &mut entries {
        let Some(FieldsV1(Value::Object(fields))) = &mut entry.fields_v1 else { continue };
        fields.retain(|name, below| {
            let is_taken = match takeover {
                Takeover::FromInstallers => {
                    entry.manager.as_deref().is_some_and(|manager| INSTALLERS.contains(&manager))
                }
                Takeover::AllButMetadataAndStatus => !["f:metadata", "f:status"].contains(&name.as_str()),
            };
            if is_taken {
                json_patch::merge(&mut taken, &json!({name: below}));
            }
            !is_taken
        });
    }
    if is_empty(&taken) {
        return None;
    }
    entries.retain(|entry| entry.fields_v1.as_ref().is_some_and(|fields| !is_empty(&fields.0)));
    for FieldsV1(fields) in ours.iter().filter_map(|entry| entry.fields_v1.as_ref()) {
        json_patch::merge(&mut taken, fields);
    }
    entries.push(ManagedFieldsEntry {
        manager: Some(MANAGER.into()),
        operation: Some("Apply".into()),
        api_version: live.types.as_ref().map(|types| types.api_version.clone()),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(taken)),
        ..Default::default()
    });
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_left_the_set_is_not_covered() {
        let value = json!({"ports": [{"port": 443, "name": "secure"}], "selector": {"app": "a"}, "unset": null});
        let port = r#"k:{"port":443,"protocol":"TCP"}"#;
        let other_port = r#"k:{"port":444,"protocol":"TCP"}"#;
        let whole = json!({".": {}, "f:port": {}, "f:name": {}});
        for (fields, covered) in [
            (json!({"f:ports": {port: whole}, "f:selector": {}}), true),
            (json!({"f:ports": {port: whole}, "f:selector": {"f:app": {}}}), true),
            (json!({"f:ports": {port: whole}}), false),
            (json!({"f:ports": {port: whole}, "f:selector": {"f:tier": {}}}), false),
            (json!({"f:ports": {port: {".": {}, "f:port": {}}}, "f:selector": {}}), false),
            (json!({"f:ports": {other_port: whole}, "f:selector": {}}), false),
        ] {
            assert_eq!(covers(&fields, &value), covered, "{fields}");
        }
    }
}
