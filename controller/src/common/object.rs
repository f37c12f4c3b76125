//! [`ManagedObject`]: one instance or binding during one reconcile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::{Object, Reason, SigningKey, Target, UserInfo, keys};
use catalog_lifecycle::{Desired, DesiredInstance, Origin, Outcome, RetryPolicy, TransientState, WriteResult};
use catalog_osb::{ApiVersion, BodyLimit};
use catalog_planning::clock::now;
use catalog_planning::{Blocker, Request};
use catalog_rules::admission::signature;
use catalog_rules::parameters::{Parameters, SourceKind};
use catalog_runtime::{ObjectKey, Requeue, reads, writes};
use kube::Resource;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::kinds::{ManagedKind, ManagedStatus};
use super::load::{Allowance, Loaded, OverBudget};
use super::redaction::SecretValues;
use super::target::Lookup;
use crate::admission::id_at_broker;
use crate::broker_client::BrokerClients;
use crate::context::Context;
use crate::queue::{Dependency, WorkItem};

/// What is kept in memory between the reconciles of either kind.
#[derive(Default, PartialEq)]
pub struct Memory {
    /// Since when a write of status has been deferred.
    pub(super) deferred_since: Option<Instant>,
    pub secret_values: SecretValues,
    /// How much the last reconcile needed to read from Secrets and ConfigMaps, if that was much.
    pub source_bytes: usize,
}

pub struct ManagedObject<'a, Spec, Status> {
    pub context: &'a Arc<Context>,
    pub(super) clients: &'a BrokerClients,
    pub item: &'a WorkItem,
    /// The object as last read or written.
    pub object: Arc<Object<Spec, Status>>,
    /// The fields that `object` lacks because they cannot be read.
    pub(super) unreadable: Vec<String>,
    pub(super) allowance: Allowance,
    /// They keep the broker's responses counted against its namespace until the reconcile ends.
    pub(super) responses: Mutex<Vec<BodyLimit>>,
    /// Whether the webhook has checked `object` as it is.
    pub(super) is_checked: bool,
    pub lookup: Lookup,
    pub memory: Memory,
    /// Why the last resolve gave no request.
    pub blocker: Option<Blocker>,
    /// The requests from the last resolve, each with its real parameters, which status must not hold.
    pub(super) resolved: Vec<(Request, Parameters)>,
    /// The versions of the sources that were read for the recorded user, to be saved with the next write of status.
    pub(super) source_versions: BTreeMap<String, String>,
    /// When to write a status that was deferred.
    pub(super) deferred_for: Option<Duration>,
    /// The recorded user may not read a source.
    pub(super) access_denied: bool,
}

/// Permissions cannot be watched, so a denied access is checked again on a timer.
const ACCESS_RECHECK_INTERVAL: Duration = Duration::from_secs(60);

impl<'a, Spec: Clone, Status: ManagedStatus> ManagedObject<'a, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    pub fn new(
        context: &'a Arc<Context>,
        clients: &'a BrokerClients,
        item: &'a WorkItem,
        Loaded { object, unreadable, allowance }: Loaded<Object<Spec, Status>>,
        memory: Memory,
    ) -> Self {
        Self {
            context,
            clients,
            item,
            is_checked: signature::is_checked(&object, &context.signing_key()),
            object: Arc::new(object),
            unreadable,
            allowance,
            responses: Mutex::default(),
            lookup: Lookup::default(),
            memory,
            blocker: None,
            resolved: Vec::new(),
            source_versions: BTreeMap::new(),
            deferred_for: None,
            access_denied: false,
        }
    }

    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    /// Reads the object from the API server if `live`. Returns false if it is gone, or has been finalized already.
    pub async fn refresh(&mut self, live: bool) -> anyhow::Result<bool> {
        if live {
            let api = self.object.own_api(self.context.client());
            match reads::get(&api, self.object.name()).await? {
                Some(read) if read.object.metadata.uid == self.object.metadata.uid => {
                    self.unreadable = read.unreadable;
                    self.set_object(read.object);
                }
                _ => return Ok(false),
            }
        }
        Ok(!self.object.is_deleting() || self.object.has_finalizer())
    }

    fn set_object(&mut self, object: Object<Spec, Status>) {
        self.is_checked = signature::is_checked(&object, &self.context.signing_key());
        // Only the informer caches an object that lacks fields, because it also records that they are missing.
        self.object = if self.unreadable.is_empty() { self.context.cache.write_through(object) } else { object.into() };
    }

    /// Takes the result of a write with a precondition, which is `None` after a conflict.
    pub fn after_write(&mut self, written: Option<Object<Spec, Status>>) -> WriteResult {
        written.map(|written| self.set_object(written)).map_or(WriteResult::Conflict, |()| WriteResult::Written)
    }

    /// Merges `changes` into the metadata or the spec.
    pub async fn patch(&mut self, mut changes: Value) -> anyhow::Result<WriteResult> {
        // An unsigned object from an earlier release counts as checked only until its generation rises, which this
        // write may cause.
        if self.is_checked && self.object.status.progress().admission.is_none() {
            let (uid, key) = (self.object.metadata.uid.as_deref().unwrap_or_default(), self.context.signing_key());
            changes["metadata"]["annotations"][keys::SIGNATURE] = signature::signature(&*self.object, uid, &key).into();
        }
        let written =
            writes::merge(&self.object.own_api(self.context.client()), &self.object.metadata, changes).await?;
        Ok(self.after_write(written))
    }

    pub async fn add_finalizer(&mut self) -> anyhow::Result<WriteResult> {
        let api = self.object.own_api(self.context.client());
        let written = writes::add_finalizer(&api, &self.object.metadata, keys::FINALIZER).await?;
        Ok(self.after_write(written))
    }

    pub async fn set_external_id(&mut self) -> anyhow::Result<WriteResult> {
        let id =
            id_at_broker(self.object.status.progress()).map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
        self.patch(json!({ "spec": { "externalID": id } })).await
    }

    /// Looks up the target's broker, class and plan in the cache, and watches them.
    pub fn set_target(&mut self, target: Option<Target>, plan_id: &str) {
        let Some(mut target) = target else { return self.lookup = Lookup::default() };
        let (namespace, name) = (target.broker_namespace.as_deref(), target.broker_name.as_str());
        self.item.watch_for_retry(Dependency::Broker(namespace, name));
        self.item.watch(Dependency::Entry(namespace, &target.service_id));
        self.item.watch(Dependency::Entry(namespace, plan_id));
        let offerings = &self.context.cache.read().offerings;
        let broker = offerings.broker(namespace, name).cloned();
        let is_retrying = self.object.status.progress().retry.is_some();
        if let Some(secret) = broker.as_ref().and_then(|broker| broker.auth_secret()).filter(|_| is_retrying) {
            self.item.watch_for_retry(Dependency::Secret(secret.namespace, secret.name));
        }
        let class = offerings.current_class(namespace, name, &target.service_id, plan_id).cloned();
        if let Some(class) = &class {
            target.service_id.clone_from(&class.spec.external_id);
        }
        let plan = class.as_ref().and_then(|class| offerings.plan_by_id(class, plan_id)).cloned();
        self.lookup = Lookup { target: Some(target), broker, class, plan };
    }

    /// The part of the desired state that both kinds have. It also watches the sources of the parameters.
    pub fn desired(&self) -> Desired {
        for source in self.object.parameter_sources() {
            self.item.watch_for_retry(match source.kind {
                SourceKind::Secret => Dependency::Secret(&source.namespace, &source.name),
                SourceKind::ConfigMap => Dependency::ConfigMap(&source.namespace, &source.name),
            });
        }
        let (settings, id) = (&self.context.settings, self.object.external_id());
        let plan_seconds = self.lookup.plan.as_ref().and_then(|plan| plan.spec.maximum_polling_duration);
        Desired {
            generation: self.object.generation(),
            origin: self.origin(),
            deleting: self.object.is_deleting(),
            has_finalizer: self.object.has_finalizer(),
            checked_by_webhook: self.is_checked,
            has_wrong_id: id_at_broker(self.object.status.progress()).map_or(id.is_empty(), |sent| sent != id),
            paused: self.object.is_annotated(keys::PAUSED)
                || self.is_broker_paused()
                || self.unreadable_blocker().is_some(),
            abandon: self.object.is_annotated(keys::ABANDON),
            retry_policy: RetryPolicy {
                retry_duration: settings.reconciliation_retry_duration,
                max_backoff: settings.operation_polling_maximum_backoff_duration,
                plan_polling_duration: plan_seconds
                    .filter(|seconds| *seconds > 0)
                    .map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
            },
            broker_revision: self.broker_revision(),
            instance: DesiredInstance::default(),
            binding: None,
        }
    }

    /// No call is made for an object that lacks a field. Its deletion goes ahead, unless the field could forbid that.
    pub fn unreadable_blocker(&self) -> Option<Blocker> {
        let matters = |field: &&String| !self.object.is_deleting() || field.starts_with("spec.deletionPolicy");
        self.unreadable.iter().find(matters).map(|field| Blocker::unreadable("Its", field))
    }

    /// It is taken from the broker's status, so it changes only once the controller has tried the broker's new spec or
    /// credentials. It is `None` before the first such attempt.
    fn broker_revision(&self) -> Option<String> {
        let broker = self.lookup.broker.as_ref()?;
        let (uid, status) = (broker.metadata.uid.as_deref().unwrap_or_default(), &broker.status);
        let generation = status.observed_generation.filter(|generation| *generation > 0)?;
        Some(format!("{uid}/{generation}/{}/{}", status.auth_secret_version, self.api_version()))
    }

    pub fn origin(&self) -> Origin {
        if self.is_checked { catalog_planning::origin(&self.object, Object::CAN_BE_ADOPTED) } else { Origin::Supplied }
    }

    /// The user on whose behalf calls are made. That of an unchecked object may be forged, and is ignored.
    pub fn user_info(&self) -> Option<&UserInfo> {
        self.object.user_info().filter(|_| self.is_checked)
    }

    pub fn checksum_key(&self) -> SigningKey {
        self.context.signing_key().for_checksums(self.namespace(), self.object.name())
    }

    pub fn api_version(&self) -> ApiVersion {
        self.lookup.broker.as_ref().map(|broker| self.context.settings.api_version_of(broker)).unwrap_or_default()
    }

    pub fn is_broker_paused(&self) -> bool {
        self.lookup.broker.as_ref().is_some_and(|broker| broker.is_annotated(keys::PAUSED))
    }

    pub fn broker_key(&self) -> Option<ObjectKey> {
        self.lookup
            .target
            .as_ref()
            .map(|target| ObjectKey::new(target.broker_namespace.as_deref(), &target.broker_name))
    }

    pub fn normal_event(&self, reason: Reason, message: &str) {
        self.context.daemon.events.normal(self.object.object_ref(&()), reason.as_str(), message);
    }

    pub fn warning_event(&self, reason: Reason, message: &str) {
        tracing::warn!(reason = reason.as_str(), "{message}");
        self.context.daemon.events.warning(self.object.object_ref(&()), reason.as_str(), message);
    }

    /// An estimate of the size of what is kept for the next reconcile.
    pub fn memory_bytes(&self, transient: &TransientState<Request>) -> usize {
        self.memory.secret_values.bytes()
            + if transient.has_unsaved_record() { self.allowance.request_bytes() } else { 0 }
    }

    /// Ends the reconcile. An error from the API server is reported in an Event, since status may not be writable.
    pub fn requeue(&mut self, outcome: anyhow::Result<Outcome>) -> anyhow::Result<Requeue> {
        self.memory.source_bytes = self.allowance.source_bytes;
        self.allowance.charge_request_time(self.context);
        if outcome.as_ref().is_err_and(|error| error.is::<OverBudget>()) {
            return Ok(Requeue::After(Duration::ZERO));
        }
        let outcome = outcome.inspect_err(|error| {
            let message = format!("The reconcile failed, and is retried: {error:#}");
            self.context.daemon.events.warning(
                self.object.object_ref(&()),
                Reason::ErrorFromAPIServer.as_str(),
                &message,
            );
        });
        let Outcome::Requeue(until) = outcome? else { return Ok(Requeue::Never) };
        // Times are in whole milliseconds, so one is added to be sure that `until` has passed.
        let wait = until.map(|until| until.since(now()) + Duration::from_millis(1));
        let recheck = self.deferred_for.or(self.access_denied.then_some(ACCESS_RECHECK_INTERVAL));
        Ok(wait.into_iter().chain(recheck).min().map_or(Requeue::OnChange, Requeue::After))
    }
}
