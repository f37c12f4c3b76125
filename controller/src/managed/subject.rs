//! One instance or binding during a pass: reading it, writing its status, and letting it go.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::ConditionType::{AdmissionBypassed, Paused, Ready, Reconciling, Stalled};
use catalog_api::{
    self as api, Broker, Class, Object, ParametersFrom, Plan, Progress, Reason, SigningKey, Target, UserInfo, keys,
};
use catalog_lifecycle::{Changes, Debt, Farewell, Intent, Limits, Observed, Origin, Record, Saved, Write};
use catalog_osb::ApiVersion;
use catalog_rules::admission::signature::{self, Signed};
use catalog_rules::credentials;
use catalog_rules::parameters::Parameters;
use catalog_rules::wording::quoted;
use catalog_runtime::ObjectKey;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::conditions::{self, Headline, Tone};
use super::confidential::Confidential;
use super::record::Sent;
use super::sources::SourceRef;
use super::{Obstacle, sources};
use crate::cache::{Stored, key};
use crate::context::Context;
use crate::links::api_version;
use crate::queue::Run;
use crate::topic::Topic;
use crate::{admission, watches, writes};

/// A wait shorter than this is not worth a write.
const SHORT_WAIT: Duration = Duration::from_secs(3);

const ACCESS_RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// The status of an instance or a binding.
pub trait Managed: Clone + Debug + Default + PartialEq + Serialize {
    /// What it is called in messages.
    const NOUN: &'static str;
    const DELETED: Reason;
    const CAN_BE_ADOPTED: bool;

    fn progress(&self) -> &Progress;
    fn progress_mut(&mut self) -> &mut Progress;
}

/// The object around such a status.
pub trait Whole: Signed + Stored + Resource<DynamicType = ()> + DeserializeOwned + Debug {
    fn external_id(&self) -> &str;
    fn user_info(&self) -> Option<&UserInfo>;
    /// Every Secret and ConfigMap that is read for it.
    fn sources(&self) -> Vec<SourceRef>;
}

impl Whole for api::Instance {
    fn external_id(&self) -> &str {
        &self.spec.external_id
    }

    fn user_info(&self) -> Option<&UserInfo> {
        self.spec.user_info.as_ref()
    }

    fn sources(&self) -> Vec<SourceRef> {
        SourceRef::of_parameters(self.namespace().unwrap_or_default(), &self.spec.parameters_from).collect()
    }
}

impl Whole for api::Binding {
    fn external_id(&self) -> &str {
        &self.spec.external_id
    }

    fn user_info(&self) -> Option<&UserInfo> {
        self.spec.user_info.as_ref()
    }

    fn sources(&self) -> Vec<SourceRef> {
        let copied = credentials::sources(self).into_iter().map(SourceRef::from);
        SourceRef::of_parameters(self.namespace().unwrap_or_default(), &self.spec.parameters_from)
            .chain(copied)
            .collect()
    }
}

/// What is kept between passes.
#[derive(Default, PartialEq)]
pub struct Patience {
    /// Since when a wait has gone unreported.
    held_back_since: Option<Instant>,
    pub confidential: Confidential,
}

/// Where an object's calls go, as far as the cache knows it.
#[derive(Default)]
pub struct Route {
    pub target: Option<Target>,
    pub broker: Option<Arc<Broker>>,
    pub class: Option<Arc<Class>>,
    pub plan: Option<Arc<Plan>>,
}

pub struct Subject<'a, Spec, Status> {
    pub context: &'a Arc<Context>,
    pub run: &'a Run,
    /// As last read or written.
    pub object: Arc<Object<Spec, Status>>,
    /// Whether the webhook has checked `object` as it is.
    pub is_checked: bool,
    /// The versions of the sources that were read for the recorded user, to be saved with the next write of status.
    pub(super) source_versions: BTreeMap<String, String>,
    /// The recorded user may not read a source. Permissions cannot be watched, so they are checked again on a timer.
    pub(super) access_denied: bool,
    pub route: Route,
    /// What the last `prepare` found in the way.
    pub obstacle: Option<Obstacle>,
    /// What the last `prepare` has ready to send.
    pub prepared: Vec<(Sent, Parameters)>,
    pub patience: Patience,
    /// When to look again at a wait that has gone unreported.
    pub recheck: Option<Duration>,
}

impl<'a, Spec: Clone, Status: Managed> Subject<'a, Spec, Status>
where
    Object<Spec, Status>: Whole,
{
    pub fn new(context: &'a Arc<Context>, run: &'a Run, object: Arc<Object<Spec, Status>>, patience: Patience) -> Self {
        Self {
            context,
            run,
            is_checked: signature::is_checked(&object, &context.signing_key()),
            object,
            source_versions: BTreeMap::new(),
            access_denied: false,
            route: Route::default(),
            obstacle: None,
            prepared: Vec::new(),
            patience,
            recheck: None,
        }
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    /// False if the object is gone, or is being deleted and no longer ours to finalize.
    pub async fn refresh(&mut self, live: bool) -> anyhow::Result<bool> {
        if live {
            let api = self.object.own_api(self.context.client());
            match api.get_opt(self.object.name()).await.map_err(writes::plain)? {
                Some(object) if object.metadata.uid == self.object.metadata.uid => {
                    self.take_in(writes::slimmed(object))
                }
                _ => return Ok(false),
            }
        }
        Ok(!self.object.is_deleting() || self.object.has_finalizer())
    }

    /// Merges changes into metadata or spec. False if the object has changed.
    pub async fn patch(&mut self, mut changes: Value) -> anyhow::Result<bool> {
        // What an earlier release stored counts as checked only until its generation rises, as this write may make it.
        if self.is_checked && self.object.status.progress().admission.is_none() {
            let (uid, key) = (self.object.metadata.uid.as_deref().unwrap_or_default(), self.context.signing_key());
            changes["metadata"]["annotations"][keys::SIGNATURE] = signature::signature(&self.object, uid, &key).into();
        }
        let api = self.object.own_api(self.context.client());
        Ok(writes::merge(&api, &self.object.metadata, changes).await?.map(|written| self.take_in(written)).is_some())
    }

    pub async fn write(&mut self, write: Write) -> anyhow::Result<()> {
        let changes = match write {
            Write::AddFinalizer => {
                let others = self.object.metadata.finalizers.iter().flatten().map(String::as_str);
                json!({ "metadata": { "finalizers": others.chain([keys::FINALIZER]).collect::<Vec<_>>() } })
            }
            Write::SetExternalId => {
                let id = self.id_at_broker().map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
                json!({ "spec": { "externalID": id } })
            }
        };
        self.patch(changes).await.map(drop)
    }

    fn id_at_broker(&self) -> Option<&str> {
        let admission = self.object.status.progress().admission.as_ref();
        admission.map(|admission| admission.external_id.as_str()).filter(|id| !id.is_empty())
    }

    fn take_in(&mut self, object: Object<Spec, Status>) {
        self.is_checked = signature::is_checked(&object, &self.context.signing_key());
        self.object = Arc::new(object);
        watches::write_through(self.context, &self.object);
    }

    /// Each object has its own, so that a checksum says nothing about the parameters of another.
    pub fn checksum_key(&self) -> SigningKey {
        self.context.signing_key().derive(&["checksum", self.namespace(), self.object.name()])
    }

    /// The user on whose behalf calls are made. An unchecked object's may be forged.
    pub fn user_info(&self) -> Option<&UserInfo> {
        self.object.user_info().filter(|_| self.is_checked)
    }

    /// When to reconcile again though nothing changes.
    pub fn requeue_after(&self) -> Option<Duration> {
        self.recheck.or(self.access_denied.then_some(ACCESS_RECHECK_INTERVAL))
    }

    /// Looks up broker, class and plan, and follows them from now on.
    pub fn aim(&mut self, target: Option<Target>, plan_id: &str) {
        let Some(mut target) = target else { return self.route = Route::default() };
        let (namespace, name) = (target.broker_namespace.as_deref(), target.broker_name.as_str());
        self.run.hope_for(Topic::Broker(namespace, name));
        self.run.depend_on(Topic::Entry(namespace, &target.service_id));
        self.run.depend_on(Topic::Entry(namespace, plan_id));
        let offerings = &self.context.cache.read().offerings;
        let broker = offerings.broker(namespace, name).cloned();
        let is_retrying = self.object.status.progress().retry.is_some();
        if let Some(secret) = broker.as_ref().and_then(|broker| broker.auth_secret()).filter(|_| is_retrying) {
            self.run.hope_for(Topic::Secret(secret.namespace, secret.name));
        }
        let class = offerings.current_class(namespace, name, &target.service_id, plan_id).cloned();
        if let Some(class) = &class {
            target.service_id.clone_from(&class.spec.external_id);
        }
        let plan = class.as_ref().and_then(|class| offerings.plan_by_id(class, plan_id)).cloned();
        self.route = Route { target: Some(target), broker, class, plan };
    }

    pub fn api_version(&self) -> ApiVersion {
        self.route.broker.as_ref().map(|broker| api_version(self.context, broker)).unwrap_or_default()
    }

    pub fn origin(&self) -> Origin {
        match self.object.origin() {
            _ if !self.is_checked => Origin::Supplied,
            _ if self.object.is_annotated(keys::ADOPT) && Status::CAN_BE_ADOPTED => Origin::Claimed,
            Some(api::Origin::Generated) => Origin::Generated,
            Some(api::Origin::Restored) => Origin::Claimed,
            Some(api::Origin::Supplied) | None => Origin::Supplied,
        }
    }

    /// The part that is the same for both kinds.
    pub fn intent(&self, parameters_from: &[ParametersFrom]) -> Intent {
        let id = self.object.external_id();
        sources::hope_for(self.run, self.namespace(), parameters_from);
        let (settings, route) = (&self.context.settings, &self.route);
        let plan_limit = route.plan.as_ref().and_then(|plan| plan.spec.maximum_polling_duration);
        Intent {
            generation: self.object.generation(),
            origin: self.origin(),
            deleting: self.object.is_deleting(),
            has_finalizer: self.object.has_finalizer(),
            checked_by_webhook: self.is_checked,
            has_wrong_id: self.id_at_broker().map_or(id.is_empty(), |sent| sent != id),
            broker_revision: route.broker.as_ref().and_then(|broker| super::broker_revision(self.context, broker)),
            paused: self.object.is_annotated(keys::PAUSED) || self.is_broker_paused(),
            abandon: self.object.is_annotated(keys::ABANDON),
            retain: false,
            protected: false,
            has_dependants: false,
            follows: Changes::NONE,
            limits: Limits {
                retry_duration: settings.reconciliation_retry_duration,
                max_backoff: settings.operation_polling_maximum_backoff_duration,
                plan_polling_duration: plan_limit
                    .filter(|limit| *limit > 0)
                    .map(|limit| Duration::from_secs(limit.unsigned_abs())),
            },
            delivery: None,
        }
    }

    pub fn is_broker_paused(&self) -> bool {
        self.route.broker.as_ref().is_some_and(|broker| broker.is_annotated(keys::PAUSED))
    }

    pub fn broker_key(&self) -> Option<ObjectKey> {
        self.route.target.as_ref().map(|target| key(target.broker_namespace.as_deref(), &target.broker_name))
    }

    /// With no broker to ask, the call goes ahead and reports that.
    pub fn take_turn(&self) -> bool {
        self.broker_key().is_none_or(|broker| self.run.take_turn(&broker))
    }

    /// Whether to leave unreported a wait for the broker, which in a burst is over before anyone could read of it.
    pub fn holds_back(&mut self, seen: &Observed<Sent>, stored: &Record<Sent>) -> bool {
        let only_noticed = Record { observed_generation: stored.observed_generation, ..seen.record.clone() } == *stored;
        if !only_noticed || self.broker_key().is_some_and(|broker| self.context.queue.is_slow(&broker, SHORT_WAIT)) {
            return false;
        }
        let waited = self.patience.held_back_since.get_or_insert_with(Instant::now).elapsed();
        self.recheck = Some(waited.clamp(SHORT_WAIT, SHORT_WAIT * 10));
        true
    }

    /// Writes `status` unless it is what is stored, and publishes the headline if that is news.
    pub async fn save(
        &mut self,
        mut status: Status,
        seen: &Observed<Sent>,
        headline: &Headline,
    ) -> anyhow::Result<Saved> {
        let (record, progress) = (&seen.record, status.progress_mut());
        // With nothing at the broker, the object is free to go to another.
        let is_committed = record.debt != Debt::None || record.operation.is_some() || record.unconfirmed.any();
        progress.target = self.route.target.clone().filter(|_| is_committed);
        let admission = progress.admission.get_or_insert_default();
        admission::record(&self.object, self.is_checked, admission, &mut progress.conditions);
        admission.external_id = if is_committed { self.object.external_id() } else { "" }.into();
        admission.sources.extend(self.source_versions.clone());
        let sources: Vec<_> = self.object.sources().iter().map(SourceRef::status_key).collect();
        admission.sources.retain(|source, _| sources.contains(source));
        progress.conditions.observe(record.observed_generation.max(0));
        // A pause keeps the spec from being observed, and holds up just that spec.
        for pause in progress.conditions.0.iter_mut().filter(|condition| condition.type_ == Paused.as_str()) {
            pause.observed_generation = self.object.metadata.generation;
        }
        progress.last_condition_state = progress.conditions.summary().into();
        (self.patience.held_back_since, self.recheck) = (None, None);
        self.patience.confidential.trim(record, seen.intent.deleting);
        if status == self.object.status {
            return Ok(Saved::Unchanged);
        }
        let api = self.object.own_api(self.context.client());
        let Some(written) = writes::replace(&api, &self.object.metadata, &[("/status", json!(status))]).await? else {
            return Ok(Saved::Conflict);
        };
        if self.is_news(headline) {
            let is_warning = matches!(headline.tone, Tone::Trouble | Tone::Stalled | Tone::Failed(_));
            self.publish(is_warning, headline.reason, &headline.message);
        }
        if !self.is_checked && !self.object.status.progress().conditions.holds(AdmissionBypassed) {
            self.publish(true, Reason::AdmissionBypassed, &admission::explanation(&self.object));
        }
        self.take_in(written);
        Ok(Saved::Written)
    }

    fn is_news(&self, headline: &Headline) -> bool {
        let conditions = &self.object.status.progress().conditions;
        let mut said = [Ready, Reconciling, Stalled, Paused].into_iter().filter_map(|type_| conditions.get(type_));
        match headline.tone {
            Tone::Busy => false,
            // A broker's running commentary is for the condition alone.
            Tone::Ready | Tone::Progress => !said.any(|said| said.reason == headline.reason.as_str()),
            _ => !said.any(|said| said.message == headline.message),
        }
    }

    pub fn publish(&self, is_warning: bool, reason: Reason, message: &str) {
        let (events, regarding) = (&self.context.daemon.events, self.object.object_ref(&()));
        if is_warning {
            tracing::warn!(reason = reason.as_str(), "{message}");
            events.warning(regarding, reason.as_str(), message);
        } else {
            events.normal(regarding, reason.as_str(), message);
        }
    }

    /// `ids` are those that the broker may still have. `status` is written only if the object will outlast this.
    pub async fn release(
        &mut self,
        mut status: Status,
        seen: &Observed<Sent>,
        farewell: Farewell,
        ids: &str,
    ) -> anyhow::Result<Saved> {
        let headline = self.farewell(farewell, ids);
        if self.object.metadata.finalizers.iter().flatten().any(|finalizer| finalizer != keys::FINALIZER) {
            let unannounced = Headline { tone: Tone::Busy, ..headline.clone() };
            conditions::show(&mut status.progress_mut().conditions, seen, &unannounced, None);
            if self.save(status, seen, &unannounced).await? == Saved::Conflict {
                return Ok(Saved::Conflict);
            }
        }
        let api = self.object.own_api(self.context.client());
        let Some(written) = writes::remove_finalizer(&api, &self.object.metadata, keys::FINALIZER).await? else {
            return Ok(Saved::Conflict);
        };
        if farewell != Farewell::Clean {
            self.publish(headline.tone == Tone::Trouble, headline.reason, &headline.message);
        }
        self.take_in(written);
        Ok(Saved::Written)
    }

    fn farewell(&self, farewell: Farewell, ids: &str) -> Headline {
        let broker = self
            .route
            .target
            .as_ref()
            .map_or("its broker".into(), |target| format!("broker {}", quoted(&target.broker_name)));
        let noun = Status::NOUN;
        let (tone, reason, message) = match farewell {
            Farewell::Clean | Farewell::Deleted => {
                (Tone::Progress, Status::DELETED, format!("The {noun} is deleted at {broker}"))
            }
            Farewell::Retained => {
                (Tone::Trouble, Reason::Retained, format!("The {noun} {ids} stays at {broker}, as deletionPolicy asks"))
            }
            Farewell::Abandoned => {
                (Tone::Trouble, Reason::Abandoned, format!("The {noun} {ids} is abandoned, and left at {broker}"))
            }
            Farewell::Unclaimed => {
                let message =
                    format!("No DELETE is sent for {noun} {ids}: {broker} never accepted it as this object's");
                (Tone::Trouble, Reason::LeftAtBroker, message)
            }
        };
        Headline::new(tone, reason, message)
    }

    /// An error from the API server cannot be put in status, for which an Event stands in.
    pub fn report<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        outcome.inspect_err(|error| {
            let message = format!("The controller cannot go on, and tries again: {error:#}");
            self.context.daemon.events.warning(
                self.object.object_ref(&()),
                Reason::ErrorFromAPIServer.as_str(),
                &message,
            );
        })
    }
}
