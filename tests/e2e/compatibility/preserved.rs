//! Whether an object still says all that release 0.4.0 stored in it. Fields may be added.

use serde_json::{Value, json};

use super::{
    fixtures, items, members,
    objects::{find, reference},
    text,
};

/// Each stored field that `after` has lost or changed.
pub fn lost_fields(before: &Value, after: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    compare(&reference(before), &lasting_part(before), after, &mut lost);
    for pointer in secret_checksums(before) {
        if after.pointer(&pointer).is_none_or(|checksum| text(checksum).is_empty()) {
            lost.push(format!("{} has lost {pointer}", reference(before)));
        }
    }
    let token = &before["status"]["lastOperation"];
    if is_revoking(before) && !after["status"].to_string().contains(&token.to_string()) {
        lost.push(format!("{} has lost the operation {token}", reference(before)));
    }
    lost
}

/// The object without the fields that a later version may rewrite.
fn lasting_part(object: &Value) -> Value {
    let mut lasting = object.clone();
    let mut free = vec!["/metadata/resourceVersion".to_owned(), "/metadata/managedFields".to_owned()];
    free.extend(secret_checksums(object));
    for index in 0..items(&object["status"]["conditions"]).len() {
        free.extend(["message", "lastTransitionTime"].map(|field| format!("/status/conditions/{index}/{field}")));
    }
    if object["kind"] == "ServiceCatalog" {
        // Its status describes the running version.
        free.push("/status".into());
    }
    if is_revoking(object) {
        // The operation may move into the entry of the old credentials, and the binding's own state then shows none.
        let operation = ["currentOperation", "asyncOpInProgress", "lastOperation", "operationStartTime"];
        let others = ["credentials/operationID", "inProgressProperties", "lastConditionState"];
        free.extend(operation.iter().chain(&others).map(|field| format!("/status/{field}")));
        lasting["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    }
    for pointer in free {
        if let Some(field) = lasting.pointer_mut(&pointer) {
            field.take();
        }
    }
    lasting
}

/// A checksum over values from a Secret may be replaced by a keyed one. That no update follows shows it to be right.
fn secret_checksums(object: &Value) -> Vec<String> {
    let reads_secret = items(&object["spec"]["parametersFrom"]).iter().any(|source| source["secretKeyRef"].is_object());
    let pointers = ["externalProperties", "inProgressProperties", "refusal/properties"]
        .map(|properties| format!("/status/{properties}/parameterChecksum"));
    pointers.into_iter().filter(|pointer| reads_secret && object.pointer(pointer).is_some()).collect()
}

/// Whether old credentials are being unbound while the binding itself stays.
fn is_revoking(object: &Value) -> bool {
    object["status"]["currentOperation"] == "Unbind" && object["metadata"]["deletionTimestamp"].is_null()
}

fn compare(path: &str, before: &Value, after: &Value, lost: &mut Vec<String>) {
    match before {
        Value::Null => {}
        Value::Object(_) => {
            members(before).for_each(|(key, member)| compare(&format!("{path}.{key}"), member, &after[key], lost));
        }
        Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                // Conditions are a map by type, and every other list keeps its order.
                let same_type = items(after).iter().find(|other| other["type"] == element["type"]);
                let other = if path.ends_with(".conditions") { same_type } else { after.get(index) };
                compare(&format!("{path}[{index}]"), element, other.unwrap_or(&Value::Null), lost);
            }
        }
        _ if before != after => lost.push(format!("{path} was {before} and is {after}")),
        _ => {}
    }
}

#[test]
fn a_lost_or_changed_field_is_reported_and_an_allowed_rewrite_is_not() {
    let objects = fixtures::read::<Value>("objects");
    let checksum = |value: Value| json!({"externalProperties": {"parameterChecksum": value}});
    let revoking = &find(&objects, "ServiceBinding/revoking")["status"];
    let mut retired = revoking["credentials"]["retired"].clone();
    retired[0]["lastOperation"] = revoking["lastOperation"].clone();
    let moved = json!({"currentOperation": null, "lastOperation": null, "credentials": {"retired": retired}});
    for (object, status, is_loss) in [
        ("ServiceInstance/ready", json!({"added": true}), false),
        ("ServiceInstance/ready", json!({"dashboardURL": null}), true),
        ("ServiceInstance/ready", json!({"conditions": []}), true),
        ("ServiceInstance/ready", checksum(json!("other")), true),
        ("ServiceInstance/from-sources", checksum(json!("keyed")), false),
        ("ServiceInstance/from-sources", checksum(Value::Null), true),
        ("ServiceBinding/overlap", json!({"credentials": {"retired": []}}), true),
        ("ServiceBinding/unbinding", json!({"currentOperation": null}), true),
        ("ServiceBinding/revoking", json!({"lastOperation": null}), true),
        ("ServiceBinding/revoking", moved, false),
    ] {
        let before = find(&objects, object);
        let mut after = before.clone();
        json_patch::merge(&mut after["status"], &status);
        let lost = lost_fields(before, &after);
        assert_eq!(!lost.is_empty(), is_loss, "{object} with {status}: {lost:?}");
    }
}
