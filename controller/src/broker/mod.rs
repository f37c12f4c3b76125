//! Brokers of either scope: keeping their classes and plans in step with their catalogs.

mod apply;
pub mod auth_secret;
mod diff;
mod entry;
mod removal;

use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::ConditionType::{AdmissionBypassed, Failed, Paused, Ready, Reconciling, Stalled};
use catalog_api::{Broker, BrokerStatus, ConditionStatus, Reason, RelistBehavior, keys, whole_seconds};
use catalog_rules::admission::signature;
use catalog_rules::catalog::convert;
use catalog_rules::wording::list;
use jiff::Timestamp;
use kube::Resource;
use serde_json::json;

use crate::cache::is_older;
use crate::context::Context;
use crate::links::{Link, needs_negotiation};
use crate::managed::Obstacle;
use crate::queue::{JobKind, Next, Run, backoff};
use crate::topic::Topic;
use crate::{admission, watches, writes};

const MAX_FETCH_BACKOFF: Duration = Duration::from_secs(300);
const MAX_SKIPPED_NAMED: usize = 50;

/// A run of failed relists.
#[derive(Default, PartialEq)]
pub struct Backoff {
    failures: usize,
    until: Option<Instant>,
    /// The auth Secret's resourceVersion at the last attempt.
    auth_version: Option<String>,
}

pub async fn reconcile(context: &Arc<Context>, run: &Run) -> anyhow::Result<Next> {
    let key = &run.job.key;
    let broker = context.cache.read().broker(key).cloned();
    let uid = broker.as_ref().and_then(|broker| broker.metadata.uid.as_ref());
    let mut failing = context.broker_notes.take(key, uid);
    let refused_version = context.links.take_version_refusal(key);
    let Some(broker) = &broker else {
        context.links.forget(key);
        return Ok(Next::Never);
    };
    // Writing or deleting a whole catalog takes long, and fetching it may.
    run.free_worker();
    let next = match broker.is_deleting() {
        _ if refused_version && !broker.is_annotated(keys::PAUSED) => renegotiate(context, run, broker).await,
        true => removal::finalize(context, run, broker).await,
        false => keep_listed(context, run, broker, &mut failing).await,
    };
    context.broker_notes.keep(key, uid, failing);
    next
}

/// It lists nothing, so it also serves a broker that is being deleted and still has instances to deprovision.
async fn renegotiate(context: &Context, run: &Run, broker: &Broker) -> anyhow::Result<Next> {
    let negotiated = match Link::to(context, broker).await {
        Ok(link) => link.negotiate_catalog().await.ok().map(|(_, version)| version.to_string()),
        Err(_) => None,
    };
    // A relist reports a failure. A broker that is not Ready gets one anyway, with a backoff that is to be kept.
    if run.nudged || (negotiated.is_none() && broker.status.conditions.is_ready()) {
        context.queue.nudge(JobKind::Broker, run.job.key.clone());
    }
    if let Some(api_version) = negotiated {
        save(context, broker, BrokerStatus { api_version, ..broker.status.clone() }).await?;
    }
    Ok(Next::After(Duration::from_millis(10)))
}

async fn keep_listed(
    context: &Arc<Context>,
    run: &Run,
    broker: &Broker,
    failing: &mut Backoff,
) -> anyhow::Result<Next> {
    if let Some(secret) = broker.auth_secret() {
        run.depend_on(Topic::Secret(secret.namespace, secret.name));
    }
    // The namespace's deletion takes classes and plans, and admits no new ones.
    if context.cache.read().is_terminating(broker.namespace()) {
        return Ok(Next::OnChange);
    }
    let is_new_write = broker.status.observed_generation != Some(broker.generation());
    if is_new_write && !broker.has_finalizer() && !signature::is_checked(broker, &context.signing_key()) {
        writes::add_finalizer(&broker.own_api(context.client()), &broker.metadata, keys::FINALIZER).await?;
        return Ok(Next::OnChange);
    }
    let mut status = broker.status.clone();
    let paused = broker.is_annotated(keys::PAUSED);
    let pause = (Reason::Paused, "No calls are made to this broker while it has the annotation paused");
    status.conditions.toggle(Paused, paused.then_some(pause), Timestamp::now());

    let wait = if paused { None } else { time_to_relist(context, run, broker, failing) };
    if wait != Some(Duration::ZERO) {
        save(context, broker, status).await?;
        removal::sweep_retired(context, run, broker).await?;
        return Ok(wait.map_or(Next::OnChange, Next::After));
    }

    // Until it has worked, whatever asked for this relist is still owed one.
    failing.failures += 1;
    failing.auth_version = auth_version(context, broker);
    let Some(outcome) = relist(context, broker, &mut status.api_version).await.transpose() else {
        return Ok(Next::OnChange);
    };
    let longest = MAX_FETCH_BACKOFF.min(context.settings.operation_polling_maximum_backoff_duration);
    failing.until = Some(Instant::now() + backoff(failing.failures, longest.min(interval(context, broker))));
    let worked = outcome.is_ok();
    report(context, broker, &mut status, outcome);
    if save(context, broker, status).await? && worked {
        *failing = Backoff::default();
    }
    Ok(Next::After(Duration::from_millis(10)))
}

/// `None` if only a change will bring the next relist.
fn time_to_relist(context: &Context, run: &Run, broker: &Broker, failing: &mut Backoff) -> Option<Duration> {
    let status = &broker.status;
    // The Go release wrote no observedGeneration, so each of its brokers gets one relist, for the fields that it dropped.
    let is_newly_checked =
        status.conditions.holds(AdmissionBypassed) && signature::is_checked(broker, &context.signing_key());
    if status.observed_generation != Some(broker.generation()) || is_newly_checked {
        *failing = Backoff::default();
        return Some(Duration::ZERO);
    }
    let auth_version = auth_version(context, broker);
    if let Some(until) = failing.until.filter(|_| !run.nudged && auth_version == failing.auth_version) {
        return Some(until.saturating_duration_since(Instant::now()));
    }
    let is_watched = broker.auth_secret().is_some_and(|secret| watches::sees_secrets_in(context, secret.namespace));
    let auth_changed = is_watched && auth_version.is_none_or(|version| is_older(&status.auth_secret_version, &version));
    if run.nudged || auth_changed || !status.conditions.is_ready() || needs_negotiation(context, broker) {
        return Some(Duration::ZERO);
    }
    let last = status.last_catalog_retrieval_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    let age = Timestamp::now().duration_since(last).try_into().unwrap_or_default();
    (broker.spec.relist_behavior != Some(RelistBehavior::Manual)).then(|| interval(context, broker).saturating_sub(age))
}

fn auth_version(context: &Context, broker: &Broker) -> Option<String> {
    let secret = broker.auth_secret()?;
    context.cache.read().secret_version(secret.namespace, secret.name).map(Into::into)
}

/// Status keeps the last relist in whole seconds, so a shorter interval would always have passed.
fn interval(context: &Context, broker: &Broker) -> Duration {
    let own = broker.spec.relist_duration.as_ref().and_then(|interval| interval.get());
    own.unwrap_or(context.settings.broker_relist_interval).max(Duration::from_secs(1))
}

struct Relisted {
    skipped: Vec<String>,
    auth_version: String,
}

/// `None` if the broker turns out to be on its way out. `api_version` is set even if a later step fails.
async fn relist(
    context: &Arc<Context>,
    broker: &Broker,
    api_version: &mut String,
) -> Result<Option<Relisted>, Obstacle> {
    let not_synced = |error: anyhow::Error| Obstacle::waiting(Reason::ErrorSyncingCatalog, format!("{error:#}"));
    admission::check_broker(context, broker)?;
    if let Some(secret) = broker.auth_secret().filter(|secret| watches::sees_secrets_in(context, secret.namespace)) {
        auth_secret::hold(context, secret).await.map_err(not_synced)?;
    }
    let link = Link::afresh(context, broker).await?;
    let fetched = link.negotiate_catalog().await;
    let (catalog, version) =
        fetched.map_err(|problem| Obstacle::waiting(Reason::ErrorFetchingCatalog, problem.message))?;
    *api_version = version.to_string();

    // Comparing thousands of plans and compiling their schemas would hold up the watches.
    let (shared, owner) = (context.clone(), broker.clone());
    let planned = tokio::task::spawn_blocking(move || {
        let listing = convert(catalog, &owner)?;
        let skipped: Vec<_> = listing.skipped.iter().map(ToString::to_string).collect();
        let offerings = shared.cache.read().offerings.only(owner.namespace());
        Ok((diff::changes(listing, &owner, &offerings, &shared.schemas), skipped))
    });
    let (changes, mut skipped) =
        planned.await.map_err(|panic| not_synced(panic.into()))?.map_err(|findings: catalog_rules::Findings| {
            Obstacle::stalled(Reason::ErrorSyncingCatalog, findings.error_summary().unwrap_or_default())
        })?;
    // A foreground deletion takes classes and plans first, and the cache may show that before it shows the deletion.
    let changes_any = !changes.classes.is_empty() || !changes.plans.is_empty();
    if changes_any && is_leaving(context, broker).await.map_err(not_synced)? {
        return Ok(None);
    }
    let classes = apply::all(context, broker.namespace(), changes.classes).await;
    let plans = apply::all(context, broker.namespace(), changes.plans).await;
    skipped.extend(classes.map_err(not_synced)?.into_iter().chain(plans.map_err(not_synced)?));
    Ok(Some(Relisted { skipped, auth_version: link.auth_version }))
}

async fn is_leaving(context: &Context, broker: &Broker) -> anyhow::Result<bool> {
    let live = broker.own_api(context.client()).get_opt(broker.name()).await.map_err(writes::plain)?;
    Ok(live.is_none_or(|live| live.is_deleting() || live.metadata.uid != broker.metadata.uid))
}

fn report(context: &Context, broker: &Broker, status: &mut BrokerStatus, outcome: Result<Relisted, Obstacle>) {
    let (now, events, regarding) = (Timestamp::now(), &context.daemon.events, broker.object_ref(&broker.scope()));
    let said = broker.status.conditions.get(Ready).map(|ready| &ready.message);
    status.observed_generation = Some(broker.generation());
    match outcome {
        Ok(Relisted { mut skipped, auth_version }) => {
            let mut message = "Successfully fetched catalog entries from broker.".to_owned();
            if !skipped.is_empty() {
                message += &format!(" Skipped {}: {}", skipped.len(), list(&skipped));
            }
            match (said == Some(&message), skipped.is_empty()) {
                (true, _) => {}
                (false, true) => events.normal(regarding, Reason::FetchedCatalog.as_str(), &message),
                (false, false) => events.warning(regarding, Reason::CatalogEntriesSkipped.as_str(), &message),
            }
            skipped.truncate(MAX_SKIPPED_NAMED);
            status.conditions.set(Ready, ConditionStatus::True, Reason::FetchedCatalog, &message, now);
            [Reconciling, Stalled, Failed].into_iter().for_each(|type_| status.conditions.toggle(type_, None, now));
            (status.skipped_entries, status.auth_secret_version) = (skipped, auth_version);
            status.reconciled_generation = broker.generation();
            status.last_catalog_retrieval_time = Some(whole_seconds(now));
            status.operation_start_time = None;
        }
        Err(mut obstacle) => {
            obstacle.message = format!("Error getting the broker's catalog: {}", obstacle.message);
            if said != Some(&obstacle.message) {
                tracing::warn!(reason = obstacle.reason.as_str(), "{}", obstacle.message);
                events.warning(regarding, obstacle.reason.as_str(), &obstacle.message);
            }
            // As under the Go release, only the Event tells trouble with the credentials apart.
            if obstacle.reason == Reason::ErrorGettingAuthCredentials {
                obstacle.reason = Reason::ErrorFetchingCatalog;
            }
            show(status, &obstacle);
            status.operation_start_time.get_or_insert(whole_seconds(now));
        }
    }
    status.conditions.observe(broker.generation());
}

fn show(status: &mut BrokerStatus, obstacle: &Obstacle) {
    let (now, cause) = (Timestamp::now(), (obstacle.reason, obstacle.message.as_str()));
    status.conditions.set(Ready, ConditionStatus::False, cause.0, cause.1, now);
    status.conditions.toggle(Reconciling, (!obstacle.needs_a_person).then_some(cause), now);
    status.conditions.toggle(Stalled, obstacle.needs_a_person.then_some(cause), now);
}

/// False if the broker has changed meanwhile, which brings another pass.
async fn save(context: &Context, broker: &Broker, mut status: BrokerStatus) -> anyhow::Result<bool> {
    let is_checked = signature::is_checked(broker, &context.signing_key());
    admission::record(broker, is_checked, status.admission.get_or_insert_default(), &mut status.conditions);
    status.last_condition_state = status.conditions.summary().into();
    if status == broker.status {
        return Ok(true);
    }
    let api = broker.own_api(context.client());
    let Some(written) = writes::replace(&api, &broker.metadata, &[("/status", json!(status))]).await? else {
        return Ok(false);
    };
    watches::broker_written(context, written);
    Ok(true)
}
