//! Asks a broker about its instances, one at a time, and shows where it disagrees. Nothing is ever done about it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::ConditionType::Drifted;
use catalog_api::{Broker, Instance, Reason, keys};
use catalog_osb::{Fetched, request};
use catalog_rules::wording::quoted;
use catalog_runtime::ObjectKey;
use jiff::Timestamp;
use kube::Resource;
use serde_json::json;

use crate::context::Context;
use crate::links::{Link, api_version};
use crate::queue::{Next, Run};
use crate::topic::Topic;
use crate::writes;

/// No broker is asked more often than this.
const PACE: Duration = Duration::from_secs(1);
/// A start brings no calls, yet a controller that restarts often still gets round to its checks.
const FIRST_ROUND: Duration = Duration::from_secs(15 * 60);

#[derive(Default, PartialEq)]
pub struct Round {
    remaining: Vec<ObjectKey>,
    next_check: Option<Instant>,
    next_round: Option<Instant>,
}

pub async fn check_next(context: &Arc<Context>, run: &Run) -> anyhow::Result<Next> {
    let (key, interval) = (&run.job.key, context.settings.drift_check_interval);
    let mut round = context.drift_notes.take(key, None);
    let Some(broker) = context.cache.read().broker(key).cloned().filter(|_| !interval.is_zero()) else {
        return Ok(Next::Never);
    };
    let now = Instant::now();
    let next_round = *round.next_round.get_or_insert(now + interval.min(FIRST_ROUND));
    if round.remaining.is_empty() && next_round <= now {
        let cache = context.cache.read();
        let instances = cache.instances.find(Topic::UsersOfBroker(broker.namespace(), broker.name()));
        round.remaining = instances.map(|instance| ObjectKey::of(&instance.metadata)).collect();
        round.next_round = now.checked_add(interval);
    }

    let is_due = round.next_check.is_none_or(|due| due <= now);
    let (mut outcome, mut waits_its_turn) = (Ok(()), false);
    while is_due && let Some(next) = round.remaining.last() {
        let instance = context.cache.read().instances.get(next).cloned();
        let Some(instance) = instance.filter(|instance| can_be_checked(context, &broker, instance)) else {
            round.remaining.pop();
            continue;
        };
        waits_its_turn = !run.take_turn(key);
        if !waits_its_turn {
            round.remaining.pop();
            outcome = check(context, &broker, &instance).await;
            round.next_check = Some(Instant::now() + PACE);
        }
        break;
    }
    let due = if round.remaining.is_empty() { round.next_round } else { round.next_check };
    context.drift_notes.keep(key, None, round);
    let wait = due.filter(|_| !waits_its_turn).map(|due| due.saturating_duration_since(Instant::now()));
    outcome.map(|()| wait.map_or(Next::OnChange, Next::After))
}

fn can_be_checked(context: &Context, broker: &Broker, instance: &Instance) -> bool {
    let progress = &instance.status.progress;
    let is_retrievable = progress.target.as_ref().is_some_and(|target| {
        let cache = context.cache.read();
        let class = cache.offerings.class_by_id(broker.namespace(), broker.name(), &target.service_id);
        class.is_some_and(|class| class.spec.instance_retrievable) && api_version(context, broker).can_fetch()
    });
    let is_paused = instance.is_annotated(keys::PAUSED) || broker.is_annotated(keys::PAUSED);
    is_retrievable && progress.conditions.is_ready() && !instance.is_deleting() && !is_paused
}

async fn check(context: &Context, broker: &Broker, instance: &Instance) -> anyhow::Result<()> {
    let (Some(target), Ok(link)) = (super::whereabouts(context, instance), Link::to(context, broker).await) else {
        return Ok(());
    };
    let at =
        request::Target { instance_id: &target.instance_id, service_id: &target.service_id, plan_id: &target.plan_id };
    let client = &link.client;
    let drift = match link.send(|caller| async move { client.fetch_instance(&caller, at).await }).await {
        Fetched::Error(_) => return Ok(()),
        Fetched::NotFound(_) => Some((Reason::MissingAtBroker, "The broker does not know this instance".to_owned())),
        Fetched::Found(details) => details.plan_id.filter(|id| *id != target.plan_id).map(|id| {
            let cache = context.cache.read();
            let class = cache.offerings.class_by_id(broker.namespace(), broker.name(), &target.service_id);
            let name = class
                .and_then(|class| cache.offerings.plan_by_id(class, &id))
                .map_or(&id, |plan| &plan.spec.external_name);
            (Reason::PlanChangedAtBroker, format!("The broker has this instance on plan {}", quoted(name)))
        }),
    };

    let mut status = instance.status.clone();
    let (conditions, cause) =
        (&mut status.progress.conditions, drift.as_ref().map(|(reason, message)| (*reason, message.as_str())));
    conditions.toggle(Drifted, cause, Timestamp::now());
    conditions.observe(status.progress.observed_generation.unwrap_or_default());
    // The precondition drops a finding about an instance that has changed while the broker was asked.
    let api = instance.own_api(context.client());
    if status != instance.status
        && writes::replace(&api, &instance.metadata, &[("/status", json!(status))]).await?.is_some()
        && let Some((reason, message)) = cause
    {
        context.daemon.events.warning(instance.object_ref(&()), reason.as_str(), message);
    }
    Ok(())
}
