//! Whether an object that has been applied is ready.

use kube::api::DynamicObject;

use super::object::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Ready,
    /// The new spec is being rolled out, and no replica is missing.
    Updating,
    /// Fewer replicas are available than are desired.
    PartlyAvailable,
    /// No replica is available, or the object does not exist.
    Unavailable,
}

pub fn of(id: &Id, live: Option<&DynamicObject>) -> Readiness {
    match live.filter(|live| live.metadata.deletion_timestamp.is_none()) {
        None => Readiness::Unavailable,
        Some(live) if id.is_deployment() => of_deployment(live),
        Some(live) if id.is_crd() && !has_condition(live, "Established", "True") => Readiness::Updating,
        Some(_) => Readiness::Ready,
    }
}

/// Whether a Deployment's rollout has passed its progress deadline.
pub fn is_stuck(live: &DynamicObject) -> bool {
    is_observed(live) && has_condition(live, "Progressing", "False")
}

fn of_deployment(live: &DynamicObject) -> Readiness {
    let count = |field: &str| live.data["status"][field].as_i64().unwrap_or(0);
    let wanted = live.data["spec"]["replicas"].as_i64().unwrap_or(1);
    match count("availableReplicas") {
        0 => Readiness::Unavailable,
        available if available < wanted => Readiness::PartlyAvailable,
        _ if is_observed(live) && count("updatedReplicas") == wanted && count("replicas") == wanted => Readiness::Ready,
        _ => Readiness::Updating,
    }
}

fn is_observed(live: &DynamicObject) -> bool {
    live.data["status"]["observedGeneration"].as_i64() >= live.metadata.generation
}

fn has_condition(live: &DynamicObject, name: &str, status: &str) -> bool {
    let mut conditions = live.data["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == name && condition["status"] == status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Readiness::*, *};

    #[test]
    fn a_deployment_is_ready_only_when_every_replica_is_new_and_available() {
        for (observed, replicas, updated, available, expected) in [
            (5, 2, 2, 2, Ready),
            (4, 2, 2, 2, Updating),
            (5, 3, 1, 2, Updating),
            (5, 3, 2, 2, Updating),
            (5, 2, 2, 1, PartlyAvailable),
            (5, 2, 2, 0, Unavailable),
        ] {
            let status = json!({
                "observedGeneration": observed, "replicas": replicas,
                "updatedReplicas": updated, "availableReplicas": available,
            });
            let live = json!({"metadata": {"generation": 5}, "spec": {"replicas": 2}, "status": status});
            assert_eq!(of_deployment(&serde_json::from_value(live).unwrap()), expected, "{status}");
        }
    }
}
