//! What release 0.4.0 stored and offered keeps working. `docs/upgrading.md` states the promise.
//!
//! The files in `0.4.0/` are recorded from that release by `upgrade::with_the_operator`, and are never edited.

mod behaviour;
mod brokers;
mod fixtures;
mod interface;
mod loading;
mod objects;
mod preserved;
mod release;
mod scenario;
mod stored;
mod upgrade;

use serde_json::Value;

/// The departures from 0.4.0 that are intended, as the comparison words them. `docs/upgrading.md` explains each.
const CORRECTIONS: &[&str] = &[
    r#"ClusterServiceBroker: categories lost "all""#,
    r#"ClusterServiceClass: categories lost "all""#,
    r#"ClusterServicePlan: categories lost "all""#,
    r#"ServiceBroker: categories lost "all""#,
    r#"ServiceClass: categories lost "all""#,
    r#"ServicePlan: categories lost "all""#,
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
