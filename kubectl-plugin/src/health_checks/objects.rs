//! Finds brokers, instances and bindings that are failing or stuck, and objects of any kind that cannot be read.

use anyhow::Result;
use catalog_api::{Class, ConditionType, Plan};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Finding, Health};
use crate::{
    cluster::{CatalogKind, Cluster, is_forbidden},
    state::HasStatus,
    terminal::text::counted,
    unreadable::{self, is_unreadable},
};

const MAX_NAMED: usize = 20;
/// The controller normally writes the status of a new object within seconds.
const MAX_TIME_WITHOUT_STATUS: SignedDuration = SignedDuration::from_mins(1);
const SLOW_OPERATION: SignedDuration = SignedDuration::from_hours(1);

pub async fn health<K: HasStatus>(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    let (objects, location) = visible::<K>(cluster, namespace).await?;
    let mut unhealthy: Vec<_> = objects.iter().filter_map(|object| Some((problem_severity(object)?, object))).collect();
    unhealthy.sort_by_key(|(health, _)| *health != Health::Failed);
    let ready =
        objects.iter().filter(|it| it.is_ready() && !it.conditions().holds(ConditionType::CallsFailing)).count();
    let summary = format!("{ready} of {} ready{location}", counted(objects.len(), K::SINGULAR));
    let Some((worst, _)) = unhealthy.first() else { return Ok(Some(Health::Ok.because(summary))) };

    let details = unhealthy.iter().take(MAX_NAMED).flat_map(|(_, object)| {
        let line =
            format!("{} ({}): {}", object.namespaced_name(), object.status_label().plain(), object.status_message());
        [line].into_iter().chain(object.advice().map(|advice| format!("  {advice}")))
    });
    Ok(Some(worst.because(summary).with(details).with(unnamed(unhealthy.len()))))
}

/// Classes and plans have no status to judge, so there is a finding only if one cannot be read.
pub async fn unreadable_offerings(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    fn line<K: CatalogKind>(object: &K) -> Option<String> {
        let fields = unreadable::field_names(object)?;
        Some(format!("{} {}: Cannot read {fields}.", object.kind_name(), object.namespaced_name()))
    }
    let ((classes, _), (plans, _)) =
        futures::try_join!(visible::<Class>(cluster, namespace), visible::<Plan>(cluster, namespace))?;
    let lines = Vec::from_iter(classes.iter().filter_map(line).chain(plans.iter().filter_map(line)));
    let count = lines.len();
    let summary = format!("{} cannot be read; correct each with kubectl edit, or delete it", counted(count, "object"));
    Ok((count > 0)
        .then(|| Health::Failed.because(summary).with(lines.into_iter().take(MAX_NAMED)).with(unnamed(count))))
}

/// The objects in `namespace` or, as far as the user may list them, in all, and words for any limit on where they are.
pub async fn visible<K: CatalogKind>(cluster: &Cluster, namespace: Option<&str>) -> Result<(Vec<K>, String)> {
    if namespace.is_none() {
        match cluster.list_everywhere().await {
            Err(error) if is_forbidden(&error) => {}
            objects => return Ok((objects?, String::new())),
        }
    }
    let here = cluster.here();
    Ok((cluster.list(&here).await?, format!(" {}", here.location())))
}

fn unnamed(count: usize) -> Option<String> {
    (count > MAX_NAMED).then(|| format!("and {} more", count - MAX_NAMED))
}

fn problem_severity(object: &impl HasStatus) -> Option<Health> {
    if is_unreadable(object) {
        return Some(Health::Failed);
    }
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
    } else if object.blocking_condition().is_some()
        || object.last_error().is_some()
        || object.is_unreachable()
        || holds(ConditionType::CallsFailing)
    {
        Some(Health::Failed)
    } else if is_in_progress {
        (older_than(SLOW_OPERATION, started) || primary.reason.starts_with("Error")).then_some(Health::Warning)
    } else {
        let is_flagged = holds(ConditionType::Drifted)
            || holds(ConditionType::SharingWithdrawn)
            || primary.reason == catalog_api::Reason::RolloutStuck.as_str();
        let is_waiting = object.is_current() && !object.is_ready();
        (is_flagged || is_waiting).then_some(Health::Warning)
    }
}
