//! One reconcile of the resources of an instance or a binding.

mod apply;
mod chart;
mod delete;
mod diagnosis;
mod object;

use std::collections::HashSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use catalog_api::{Instance, JsonObject, ObjectRef, Reason, TemplateSpec};
use catalog_osb::Redactor;
use catalog_osb::response::Resource;
use catalog_runtime::{IndexKey, reads};
use catalog_template::{Readiness, offering};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::Resource as _;
use kube::api::{Api, ObjectMeta, PartialObjectMeta};
use serde::Serialize;
use serde_json::Value;

pub use self::apply::outcome_of;
use crate::account::{Account, Address, RequestError};
use crate::context::Context;
use crate::record::{OperationKind, Phase, Record};
use crate::tracker::{Health, WatchHandle, record_key};

/// For objects that cannot be watched, and for what no watch reports: a quota, a permission, a pod's state.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const DELETION_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// This guards against an event that was missed.
const RESYNC_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A provision, an update or a bind.
    Operation,
    /// A binding's `onUnbind`, or a chart's delete hooks.
    Deletion,
    /// No operation is in progress.
    Repair,
    /// As `Repair`, but what the failed update has changed stays as it is.
    AfterFailedUpdate,
}

impl Mode {
    fn is_repair(self) -> bool {
        matches!(self, Self::Repair | Self::AfterFailedUpdate)
    }
}

pub struct Reconcile<'a, State> {
    pub record: &'a mut Record<State>,
    context: &'a Context,
    service_account: ObjectRef,
    account: Account,
    timeout: Duration,
    /// It knows the generated values, and the values of every Secret that has been rendered or read.
    redactor: Redactor,
    /// The objects that have been rendered, which are not pruned.
    rendered: HashSet<IndexKey>,
    repaired: Vec<String>,
    needs_polling: bool,
}

impl<'a, State: Serialize> Reconcile<'a, State> {
    pub fn new(context: &'a Context, record: &'a mut Record<State>, template: &TemplateSpec) -> anyhow::Result<Self> {
        let mut reconcile = Self {
            account: Account::new(&context.daemon.client, &template.service_account)?,
            service_account: template.service_account.clone(),
            timeout: offering::timeout(template),
            redactor: Redactor::default(),
            rendered: HashSet::new(),
            repaired: Vec::new(),
            needs_polling: false,
            record,
            context,
        };
        context.tracker.begin(&reconcile.record.metadata);
        reconcile.depend_on_record(&reconcile.record.metadata);
        reconcile.hide(&reconcile.record.generated.clone());
        Ok(reconcile)
    }

    pub fn depend_on_record(&self, record: &ObjectMeta) {
        let key = record_key(&self.context.daemon.namespace, record.name.as_deref().unwrap_or_default());
        self.context.tracker.will_read(self.record.name(), key, None);
        self.context.tracker.has_read(self.record.name(), key, record.resource_version.as_deref());
    }

    pub fn hide<'v>(&mut self, generated: impl IntoIterator<Item = (&'v String, &'v String)>) {
        generated.into_iter().for_each(|(_, value)| self.redactor.hide(value));
    }

    /// Reads an object that is not in the inventory. The error says what to wait for.
    pub async fn read(&mut self, address: &Address) -> Result<Option<Value>, Readiness> {
        self.watch(address, false).await;
        self.get(address).await.map_err(|error| self.refusal(address, "read", &error))
    }

    pub async fn read_existing(&mut self, address: &Address) -> Result<Value, Readiness> {
        self.read(address)
            .await?
            .ok_or_else(|| Readiness::Waiting(format!("waiting for {address}, which does not exist")))
    }

    pub async fn save(&mut self) -> anyhow::Result<()> {
        self.context.records.save(self.record).await?;
        let key = record_key(&self.context.daemon.namespace, self.record.name());
        self.context.tracker.has_read(self.record.name(), key, self.record.metadata.resource_version.as_deref());
        Ok(())
    }

    /// Records the outcome, or deletes the record once its deletion has succeeded. Events do not show `parameters`,
    /// because only the controller knows which of them came from a Secret.
    pub async fn finish(mut self, outcome: Readiness, parameters: &JsonObject) -> anyhow::Result<()> {
        let (operation, tracker) = (&mut self.record.operation, &self.context.tracker);
        let was_in_progress = operation.phase == Phase::InProgress;
        if was_in_progress {
            let is_overdue = Timestamp::now().duration_since(operation.started).unsigned_abs() > self.timeout;
            (operation.phase, operation.description) = match outcome.clone() {
                Readiness::Ready => (Phase::Succeeded, String::new()),
                Readiness::Waiting(why) if is_overdue => {
                    (Phase::Failed, format!("timed out after {:?}: {why}", self.timeout))
                }
                Readiness::Waiting(why) => (Phase::InProgress, why),
                Readiness::Failed(why) => (Phase::Failed, why),
            };
        }
        let (health, recheck_after) = match (operation.kind, operation.phase, &outcome) {
            (OperationKind::Delete, Phase::Succeeded, _) => {
                self.context.records.delete(&self.record.metadata).await?;
                tracker.forget(self.record.name());
                return Ok(());
            }
            (OperationKind::Delete, Phase::InProgress, _) => (Health::Progressing, DELETION_POLL_INTERVAL),
            (_, Phase::InProgress, _) => (Health::Progressing, POLL_INTERVAL),
            (OperationKind::Create | OperationKind::Delete, Phase::Failed, _) => (Health::Failed, RESYNC_INTERVAL),
            (.., Readiness::Ready) if self.needs_polling => (Health::Ready, POLL_INTERVAL),
            (.., Readiness::Ready) => (Health::Ready, RESYNC_INTERVAL),
            _ if was_in_progress => (Health::Failed, POLL_INTERVAL),
            _ if !self.repaired.is_empty() => (Health::Progressing, POLL_INTERVAL),
            _ => (Health::Degraded, POLL_INTERVAL),
        };
        self.save().await?;
        let previous = tracker.finish(self.record.name(), health, recheck_after);

        if let Readiness::Waiting(why) | Readiness::Failed(why) = &outcome
            && health == Health::Degraded
            && previous != Some(health)
        {
            self.publish(Reason::ResourceNotReady, why, parameters).await;
        }
        for what in std::mem::take(&mut self.repaired) {
            self.publish(Reason::ResourceRepaired, &what, parameters).await;
        }
        Ok(())
    }

    pub async fn publish(&self, reason: Reason, message: &str, parameters: &JsonObject) {
        let Some((namespace, name)) = self.record.service_instance() else { return };
        tracing::info!(namespace, instance = name, reason = reason.as_str(), "see the instance's Events");
        let instances = Api::<PartialObjectMeta<Instance>>::namespaced(self.context.daemon.client.clone(), namespace);
        let Ok(Some(instance)) = reads::get(&instances, name).await else { return };
        let (instance, mut redactor) = (instance.object.object_ref(&()), Redactor::default());
        redactor.hide_all(&parameters.clone().into());
        self.context.daemon.events.warning(instance, reason.as_str(), &redactor.quote(message));
    }

    /// A namespace that is being deleted takes its objects with it, and may have lost the account's RoleBinding already.
    pub async fn is_namespace_deleted(&self, namespace: &str) -> bool {
        let namespaces = Api::<PartialObjectMeta<Namespace>>::all(self.context.daemon.client.clone());
        !namespace.is_empty()
            && reads::get(&namespaces, namespace)
                .await
                .is_ok_and(|found| found.is_none_or(|found| found.object.metadata.deletion_timestamp.is_some()))
    }

    async fn watch(&mut self, address: &Address, is_owned: bool) {
        let watch = self.context.watches.covering(&self.account, address, is_owned).await;
        self.needs_polling |= !watch.as_ref().is_some_and(|watch| watch.is_working());
        self.context.tracker.will_read(self.record.name(), address.key(), watch.map(|watch| watch as WatchHandle));
    }

    async fn get(&mut self, address: &Address) -> Result<Option<Value>, RequestError> {
        let live = self.account.get(address).await?;
        self.observe(address, live.as_ref());
        Ok(live)
    }

    fn observe(&mut self, address: &Address, live: Option<&Value>) {
        let version = live.and_then(|live| live["metadata"]["resourceVersion"].as_str());
        self.context.tracker.has_read(self.record.name(), address.key(), version);
        live.into_iter().for_each(|live| self.hide_secret_data(address, live));
    }

    fn hide_secret_data(&mut self, address: &Address, object: &Value) {
        if address.is_core("Secret") {
            hide_data(&mut self.redactor, object);
        }
    }

    /// Only an object that the API server calls invalid fails the operation. A permission, a quota or a namespace may
    /// still be provided.
    fn refusal(&self, address: &Address, verb: &str, error: &RequestError) -> Readiness {
        let message = format!("cannot {verb} {address}: {}", self.redactor.quote(&error.message));
        if matches!(error.code, 400 | 413 | 422) { Readiness::Failed(message) } else { Readiness::Waiting(message) }
    }
}

/// Each line is hidden too, because a log is quoted line by line.
fn hide_data(redactor: &mut Redactor, secret: &Value) {
    let data = secret["data"].as_object().into_iter().flatten();
    for bytes in data.filter_map(|(_, value)| BASE64_STANDARD.decode(value.as_str()?).ok()) {
        let text = String::from_utf8_lossy(&bytes);
        redactor.hide(&text);
        text.lines().filter(|line| *line != text).for_each(|line| redactor.hide(line));
    }
}

fn reported(address: &Address, state: &str) -> Resource {
    let Address { kind, namespace, name, .. } = address.clone();
    Resource { kind, namespace, name, state: state.into() }
}
