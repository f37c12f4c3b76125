//! Compares two JSON objects field by field.

use std::collections::{BTreeMap, BTreeSet};

use catalog_api::Properties;
use serde_json::{Value, json};

/// The dotted path of each value that differs, with its old and its new value.
pub fn changed<'a>(before: &'a Value, after: &'a Value) -> Vec<(String, Option<&'a Value>, Option<&'a Value>)> {
    let (before, after) = (leaves(before), leaves(after));
    let paths = before.keys().chain(after.keys()).collect::<BTreeSet<_>>();
    let all = paths.into_iter().map(|path| (path.clone(), before.get(path).copied(), after.get(path).copied()));
    all.filter(|(_, old, new)| old != new).collect()
}

/// The plan, version and parameters of a request to a broker.
pub fn of_request(properties: Option<&Properties>) -> Value {
    let Some(sent) = properties else { return json!({}) };
    let fields = [
        ("plan", json!(sent.plan_name())),
        ("version", json!(sent.maintenance_version)),
        ("parameters", sent.parameters.clone().unwrap_or_default().into()),
    ];
    fields.into_iter().filter(|(_, value)| *value != "" && *value != json!({})).collect()
}

fn leaves(root: &Value) -> BTreeMap<String, &Value> {
    let mut pending: Vec<_> = root.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value)).collect();
    let mut leaves = BTreeMap::new();
    while let Some((path, value)) = pending.pop() {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => pending.extend(fields.iter().map(|(key, value)| (format!("{path}.{key}"), value))),
            None => _ = leaves.insert(path, value),
        }
    }
    leaves
}
