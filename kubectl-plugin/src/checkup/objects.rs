//! Which brokers are down, and what is stuck?

use anyhow::Result;
use catalog_api::ConditionType;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Finding, Health};
use crate::{
    cluster::{Cluster, is_forbidden},
    state::Tracked,
    terminal::text::counted,
};

const MOST_NAMED: usize = 20;
/// The controller looks at a new object within seconds.
const UNSEEN_TOO_LONG: SignedDuration = SignedDuration::from_mins(1);
const SLOW_OPERATION: SignedDuration = SignedDuration::from_hours(1);

pub async fn health<K: Tracked>(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    let here = cluster.here();
    let (objects, place): (Vec<K>, _) = match namespace {
        Some(_) => (cluster.list(&here).await?, format!(" {}", here.place())),
        None => match cluster.list_everywhere().await {
            Err(error) if is_forbidden(&error) => (cluster.list(&here).await?, format!(" {}", here.place())),
            objects => (objects?, String::new()),
        },
    };
    let mut troubled: Vec<_> = objects.iter().filter_map(|object| Some((trouble(object)?, object))).collect();
    troubled.sort_by_key(|(health, _)| *health != Health::Failed);
    let ready = objects.iter().filter(|object| object.is_ready()).count();
    let summary = format!("{ready} of {} ready{place}", counted(objects.len(), K::NOUN));
    let Some((worst, _)) = troubled.first() else { return Ok(Some(Health::Ok.because(summary))) };

    let details = troubled.iter().take(MOST_NAMED).flat_map(|(_, object)| {
        let line = format!("{} ({}): {}", object.namespaced_name(), object.status_word().plain(), object.story());
        [line].into_iter().chain(object.advice().map(|advice| format!("  {advice}")))
    });
    let more = troubled.len().checked_sub(MOST_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Ok(Some(worst.because(summary).with(details).with(more)))
}

fn trouble(object: &impl Tracked) -> Option<Health> {
    let older_than =
        |limit, time: Option<Timestamp>| time.is_some_and(|time| Timestamp::now().duration_since(time) > limit);
    let Some(headline) = object.headline() else {
        return older_than(UNSEEN_TOO_LONG, object.creation_timestamp().map(|time| time.0)).then_some(Health::Failed);
    };
    let holds = |condition| object.conditions().holds(condition);
    let is_under_way = object.progress().is_some_and(|progress| progress.current_operation.is_some());
    let started = object.progress().and_then(|progress| progress.operation_start_time.as_ref()).map(|time| time.0);
    if holds(ConditionType::Paused) {
        Some(Health::Warning)
    } else if object.standstill().is_some() || object.last_error().is_some() || object.is_unreachable() {
        Some(Health::Failed)
    } else if is_under_way {
        (older_than(SLOW_OPERATION, started) || headline.reason.starts_with("Error")).then_some(Health::Warning)
    } else {
        let is_flagged = holds(ConditionType::Drifted) || holds(ConditionType::SharingWithdrawn);
        let is_waiting = object.is_current() && !object.is_ready();
        (is_flagged || is_waiting).then_some(Health::Warning)
    }
}
