//! Reconciles a ClusterServiceBroker or ServiceBroker: keeps its classes and plans equal to its catalog.

mod apply;
pub mod auth_secret;
mod deletion;
mod diff;
mod entry;
mod inheritance;
mod relist;
mod saved_settings;
mod status;
mod write_turn;

use std::time::{Duration, Instant};

use catalog_api::ConditionType::{AdmissionBypassed, CallsFailing, Paused};
use catalog_api::{Broker, BrokerStatus, Reason, RelistBehavior, keys};
use catalog_rules::admission::signature;
use catalog_runtime::{Requeue, backoff, writes};
use jiff::Timestamp;

use crate::queue::{Controller, Dependency, WorkItem};
use crate::reconciler::Reconciler;

const MAX_RELIST_BACKOFF: Duration = Duration::from_secs(300);
/// After a relist the broker is reconciled again at once, which sets the timer for the next one.
const AT_ONCE: Requeue = Requeue::After(Duration::from_millis(10));

/// The failed relists since the last one that succeeded.
#[derive(Default, PartialEq)]
pub struct Backoff {
    failures: usize,
    until: Option<Instant>,
    /// The auth Secret's resourceVersion at the last attempt.
    auth_version: Option<String>,
}

impl Reconciler<Backoff> {
    pub async fn reconcile(&self, item: &WorkItem) -> anyhow::Result<Requeue> {
        let key = &item.request.key;
        let broker = self.context.cache.read().broker(key).cloned();
        let uid = broker.as_ref().and_then(|broker| broker.metadata.uid.as_ref());
        let (mut failed, refused_version) = (self.take_memory(key, uid), self.clients.take_version_refusal(key));
        let Some(broker) = &broker else {
            self.clients.remove(key);
            return Ok(Requeue::Never);
        };
        // Fetching, writing or deleting a whole catalog can take long.
        item.release_worker();
        let requeue = if refused_version && !broker.is_annotated(keys::PAUSED) {
            self.renegotiate_version(item, broker).await
        } else if broker.is_deleting() {
            deletion::finalize(&self.context, item, broker).await
        } else {
            self.relist_if_due(item, broker, &mut failed).await
        };
        self.keep_memory(key, uid, failed);
        requeue
    }

    /// This writes no class or plan, so it also serves a broker that is being deleted and still has instances.
    async fn renegotiate_version(&self, item: &WorkItem, broker: &Broker) -> anyhow::Result<Requeue> {
        let negotiated = match self.clients.get(broker).await {
            Ok(client) => client.negotiate_catalog().await.ok().map(|(_, version)| version.to_string()),
            Err(_) => None,
        };
        // A failure is reported by a relist. A broker that is not Ready has one scheduled already, after its backoff.
        if item.retry_now || (negotiated.is_none() && broker.status.conditions.is_ready()) {
            self.context.queue.retry_now(Controller::Broker, item.request.key.clone());
        }
        if let Some(api_version) = negotiated {
            status::save(&self.context, broker, BrokerStatus { api_version, ..broker.status.clone() }).await?;
        }
        Ok(AT_ONCE)
    }

    async fn relist_if_due(&self, item: &WorkItem, broker: &Broker, failed: &mut Backoff) -> anyhow::Result<Requeue> {
        let context = &self.context;
        if let Some(secret) = broker.auth_secret() {
            item.watch(Dependency::Secret(secret.namespace, secret.name));
        }
        // A namespace that is being deleted loses its classes and plans, and takes no new ones.
        if context.cache.read().is_terminating(broker.namespace()) {
            return Ok(Requeue::OnChange);
        }
        let is_new_spec = broker.status.observed_generation != Some(broker.generation());
        let is_checked = signature::is_checked(broker, &context.signing_key());
        if is_new_spec && !is_checked && !broker.has_finalizer() {
            writes::add_finalizer(&broker.own_api(context.client()), &broker.metadata, keys::FINALIZER).await?;
            return Ok(Requeue::OnChange);
        }
        let (mut status, paused) = (broker.status.clone(), broker.is_annotated(keys::PAUSED));
        let pause = (Reason::Paused, "No calls are made to this broker while it has the annotation paused");
        status.conditions.toggle(Paused, paused.then_some(pause), Timestamp::now());
        let failing = self.clients.failing_calls(broker);
        let cause = failing.as_ref().map(|(message, _)| (Reason::BrokerCallsFailing, message.as_str()));
        status.conditions.toggle(CallsFailing, cause, Timestamp::now());

        let wait = if paused {
            None
        } else if is_new_spec || (is_checked && broker.status.conditions.holds(AdmissionBypassed)) {
            *failed = Backoff::default();
            Some(Duration::ZERO)
        } else {
            self.time_to_relist(item, broker, failed)
        };
        if wait != Some(Duration::ZERO) {
            status::save(context, broker, status).await?;
            deletion::delete_unused_entries(context, item, broker).await?;
            let wait = wait.into_iter().chain(failing.map(|(_, expiry)| expiry)).min();
            return Ok(wait.map_or(Requeue::OnChange, Requeue::After));
        }

        // The attempt counts as failed until its result is saved, so that it is repeated if that write fails.
        failed.failures += 1;
        failed.auth_version = self.auth_version(broker);
        let Some(outcome) = relist::relist(context, &self.clients, broker, &mut status.api_version).await.transpose()
        else {
            return Ok(Requeue::OnChange);
        };
        let longest = MAX_RELIST_BACKOFF.min(context.settings.operation_polling_maximum_backoff_duration);
        failed.until = Some(Instant::now() + backoff(failed.failures, longest.min(self.interval(broker))));
        let succeeded = outcome.is_ok();
        status::report_relist(context, broker, &mut status, outcome);
        if status::save(context, broker, status).await? && succeeded {
            *failed = Backoff::default();
        }
        Ok(AT_ONCE)
    }

    /// `None` if only a change will cause the next relist.
    fn time_to_relist(&self, item: &WorkItem, broker: &Broker, failed: &Backoff) -> Option<Duration> {
        let (status, auth_version) = (&broker.status, self.auth_version(broker));
        if let Some(until) = failed.until.filter(|_| !item.retry_now && auth_version == failed.auth_version) {
            return Some(until.saturating_duration_since(Instant::now()));
        }
        let is_watched = broker.auth_secret().is_some_and(|secret| self.context.watches_secrets_in(secret.namespace));
        let auth_changed = is_watched && auth_version.as_ref() != Some(&status.auth_secret_version);
        if item.retry_now || auth_changed || !status.conditions.is_ready() || self.clients.needs_negotiation(broker) {
            return Some(Duration::ZERO);
        }
        let last = status.last_catalog_retrieval_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
        let age = Timestamp::now().duration_since(last).try_into().unwrap_or_default();
        (broker.spec.relist_behavior != Some(RelistBehavior::Manual)).then(|| self.interval(broker).saturating_sub(age))
    }

    fn auth_version(&self, broker: &Broker) -> Option<String> {
        let secret = broker.auth_secret()?;
        self.context.cache.read().secret_version(secret.namespace, secret.name).map(Into::into)
    }

    /// It is at least a second, because status keeps the time of the last relist in whole seconds.
    fn interval(&self, broker: &Broker) -> Duration {
        let own = broker.spec.relist_duration.as_ref().and_then(|interval| interval.get());
        own.unwrap_or(self.context.settings.broker_relist_interval).max(Duration::from_secs(1))
    }
}
