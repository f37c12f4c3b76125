//! Finds brokers, instances and bindings that are failing or stuck.

use anyhow::Result;
use catalog_api::ConditionType;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Finding, Health};
use crate::{
    cluster::{Cluster, is_forbidden},
    state::HasStatus,
    terminal::text::counted,
};

const MAX_NAMED: usize = 20;
/// The controller normally writes the status of a new object within seconds.
const MAX_TIME_WITHOUT_STATUS: SignedDuration = SignedDuration::from_mins(1);
const SLOW_OPERATION: SignedDuration = SignedDuration::from_hours(1);

pub async fn health<K: HasStatus>(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    let here = cluster.here();
    let (objects, location): (Vec<K>, _) = match namespace {
        Some(_) => (cluster.list(&here).await?, format!(" {}", here.location())),
        None => match cluster.list_everywhere().await {
            Err(error) if is_forbidden(&error) => (cluster.list(&here).await?, format!(" {}", here.location())),
            objects => (objects?, String::new()),
        },
    };
    let mut unhealthy: Vec<_> = objects.iter().filter_map(|object| Some((problem_severity(object)?, object))).collect();
    unhealthy.sort_by_key(|(health, _)| *health != Health::Failed);
    let ready = objects.iter().filter(|object| object.is_ready()).count();
    let summary = format!("{ready} of {} ready{location}", counted(objects.len(), K::SINGULAR));
    let Some((worst, _)) = unhealthy.first() else { return Ok(Some(Health::Ok.because(summary))) };

    let details = unhealthy.iter().take(MAX_NAMED).flat_map(|(_, object)| {
        let line =
            format!("{} ({}): {}", object.namespaced_name(), object.status_label().plain(), object.status_message());
        [line].into_iter().chain(object.advice().map(|advice| format!("  {advice}")))
    });
    let more = unhealthy.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Ok(Some(worst.because(summary).with(details).with(more)))
}

fn problem_severity(object: &impl HasStatus) -> Option<Health> {
    let older_than =
        |limit, time: Option<Timestamp>| time.is_some_and(|time| Timestamp::now().duration_since(time) > limit);
    let Some(primary) = object.primary_condition() else {
        return older_than(MAX_TIME_WITHOUT_STATUS, object.creation_timestamp().map(|time| time.0))
            .then_some(Health::Failed);
    };
    let holds = |condition| object.conditions().holds(condition);
    let is_in_progress = object.progress().is_some_and(|progress| progress.current_operation.is_some());
    let started = object.progress().and_then(|progress| progress.operation_start_time.as_ref()).map(|time| time.0);
    if holds(ConditionType::Paused) {
        Some(Health::Warning)
    } else if object.blocking_condition().is_some() || object.last_error().is_some() || object.is_unreachable() {
        Some(Health::Failed)
    } else if is_in_progress {
        (older_than(SLOW_OPERATION, started) || primary.reason.starts_with("Error")).then_some(Health::Warning)
    } else {
        let is_flagged = holds(ConditionType::Drifted) || holds(ConditionType::SharingWithdrawn);
        let is_waiting = object.is_current() && !object.is_ready();
        (is_flagged || is_waiting).then_some(Health::Warning)
    }
}
