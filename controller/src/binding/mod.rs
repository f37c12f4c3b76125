//! A ServiceBinding as the decision core's world.

mod calls;
mod prepare;
mod secret;
mod status;

use std::sync::Arc;

use catalog_api::ConditionType::SharingWithdrawn;
use catalog_api::{Binding, BindingSpec, BindingStatus, Instance, Progress, Reason, keys};
use catalog_lifecycle::{
    Answer, Call, Delivery, Failure, Farewell, Intent, Memory, Observed, Outcome, Prepared, Record, Saved, Secret,
    Source, State, Time, World, Write, drive,
};
use catalog_osb::response::BindingDetails;
use catalog_rules::FieldError;
use catalog_rules::access::is_shared_with;
use catalog_rules::wording::quoted_list;
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::json;

use crate::cache::key;
use crate::context::Context;
use crate::instance::whereabouts;
use crate::managed::conditions;
use crate::managed::record::Sent;
use crate::managed::{self, Managed, Obstacle, Patience, Subject};
use crate::queue::{Next, Run};
use crate::topic::Topic;

#[derive(Default, PartialEq)]
pub struct Notes {
    memory: Memory<Sent>,
    patience: Patience,
    /// Credentials that could not be written yet. A broker may tell them only once.
    held: Option<BindingDetails>,
    /// The version of the Secret that was deleted, which the cache and status may go on showing.
    deleted_secret: Option<String>,
}

struct Pass<'a> {
    subject: Subject<'a, BindingSpec, BindingStatus>,
    /// The instance, if it exists and this namespace may use it.
    instance: Option<Arc<Instance>>,
    /// The instance exists, but is not shared with this namespace.
    lacks_consent: bool,
    /// The version of the binding's own Secret, as last seen.
    secret: Option<ObjectMeta>,
    held: Option<BindingDetails>,
    deleted_secret: Option<String>,
    /// Whether the delivered credentials are empty, where this reconcile has found that out.
    has_empty_credentials: Option<bool>,
}

impl Managed for BindingStatus {
    const NOUN: &'static str = "binding";
    const DELETED: Reason = Reason::UnboundSuccessfully;
    const CAN_BE_ADOPTED: bool = false;

    fn progress(&self) -> &Progress {
        &self.progress
    }

    fn progress_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

pub async fn reconcile(context: &Arc<Context>, run: &Run) -> anyhow::Result<Next> {
    let key = &run.job.key;
    let binding = context.cache.read().bindings.get(key).cloned();
    let uid = binding.as_ref().and_then(|binding| binding.metadata.uid.clone());
    let Notes { mut memory, patience, held, deleted_secret } = context.binding_notes.take(key, uid.as_ref());
    let Some(binding) = binding else { return Ok(Next::Never) };
    memory.nudged |= run.nudged;

    let subject = Subject::new(context, run, binding, patience);
    let mut pass = Pass {
        subject,
        instance: None,
        lacks_consent: false,
        secret: None,
        held,
        deleted_secret,
        has_empty_credentials: None,
    };
    let mut outcome = drive(&mut pass, &mut memory).await;
    if let Ok(resting @ Outcome::Resting(_)) = outcome {
        outcome = pass.mirror_ids().await.map(|()| resting);
    }
    let outcome = pass.subject.report(outcome).map(|outcome| managed::next(outcome, pass.subject.requeue_after()));
    let held = pass.held.filter(|_| memory.held.is_some());
    let notes = Notes { memory, patience: pass.subject.patience, held, deleted_secret: pass.deleted_secret };
    context.binding_notes.keep(key, uid.as_ref(), notes);
    outcome
}

impl Pass<'_> {
    fn binding(&self) -> &Binding {
        &self.subject.object
    }

    /// Finds the instance and where calls go. A binding that has reached the broker can do without its instance.
    fn find_route(&mut self) {
        let (binding, context, run) = (self.subject.object.clone(), self.subject.context, self.subject.run);
        let (home, own) = (binding.instance_namespace(), binding.namespace().unwrap_or_default());
        run.depend_on(Topic::Instance(home, &binding.spec.instance_ref.name));
        if home != own {
            run.depend_on(Topic::Namespace(own));
        }
        let recorded = binding.status.progress.target.as_ref();
        let (instance, consented) = {
            let cache = context.cache.read();
            let instance = cache.instances.get(&key(Some(home), &binding.spec.instance_ref.name)).cloned();
            let instance =
                instance.filter(|it| recorded.is_none_or(|target| target.instance_id == it.spec.external_id));
            let labels = cache.namespaces.get(own).map(|namespace| &namespace.labels);
            let consented = home == own
                || instance.as_ref().zip(labels).is_some_and(|(it, labels)| is_shared_with(it, own, labels));
            (instance, consented)
        };
        let known = instance.as_ref().filter(|_| consented || recorded.is_some());
        let target = known.and_then(|instance| whereabouts(context, instance)).or_else(|| recorded.cloned());
        let plan_id = target.as_ref().map(|target| target.plan_id.clone()).unwrap_or_default();
        self.subject.aim(target, &plan_id);
        self.lacks_consent = instance.is_some() && !consented;
        self.instance = instance.filter(|_| consented);
    }

    fn is_retrievable(&self) -> bool {
        self.subject.route.class.as_ref().is_some_and(|class| class.spec.binding_retrievable)
            && self.subject.api_version().can_fetch()
    }

    /// A backup has no status, so ids other than the spec's are kept in an annotation too.
    async fn mirror_ids(&mut self) -> anyhow::Result<()> {
        let binding = self.binding();
        let ids = status::ids(&self.stored());
        let wanted = (ids != [binding.spec.external_id.as_str()]).then(|| ids.join(","));
        if wanted.as_deref() != binding.annotation(keys::CREDENTIAL_IDS) && !binding.is_deleting() {
            self.subject.patch(json!({ "metadata": { "annotations": { keys::CREDENTIAL_IDS: wanted } } })).await?;
        }
        Ok(())
    }

    /// The instance is about to be provisioned, and will wake this binding within moments.
    fn instance_is_imminent(&self) -> bool {
        self.instance.as_ref().is_some_and(|instance| {
            let progress = &instance.status.progress;
            let is_sending =
                progress.current_operation.is_some() && !progress.async_op_in_progress && progress.retry.is_none();
            !instance.is_provisioned() && !instance.is_deleting() && (is_sending || progress.conditions.0.is_empty())
        })
    }
}

impl World for Pass<'_> {
    type Properties = Sent;
    type Error = anyhow::Error;

    fn now(&self) -> Time {
        managed::time(Timestamp::now())
    }

    fn jitter(&mut self) -> f64 {
        fastrand::f64()
    }

    fn new_id(&mut self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    async fn observe(&mut self, live: bool) -> anyhow::Result<Option<Intent>> {
        if !self.subject.refresh(live).await? {
            return Ok(None);
        }
        self.find_route();
        let secret = self.observe_secret().await?;
        let binding = self.binding();
        let delivery = Delivery {
            secret,
            retrievable: self.is_retrievable(),
            external_id: binding.spec.external_id.clone(),
            rotate_requests: binding.spec.rotate_requests,
            rotate_every: binding.rotation_interval(),
            keep_old: binding.rotation_overlap(),
        };
        let mut intent = Intent { delivery: Some(delivery), ..self.subject.intent(&binding.spec.parameters_from) };
        // A guest cannot put off the revocation that the instance's owner has asked for.
        if intent.deleting && binding.instance_namespace() != self.subject.namespace() {
            intent.paused = self.subject.is_broker_paused();
        }
        Ok(Some(intent))
    }

    async fn prepare(&mut self, record: &Record<Sent>) -> anyhow::Result<Option<Prepared<Sent>>> {
        let mut current = None;
        let wanted = self.wanted(record, &mut current).await;
        self.subject.conclude(wanted, current, record)
    }

    async fn save(&mut self, seen: &Observed<Sent>, state: State) -> anyhow::Result<Saved> {
        let is_brief =
            matches!(state, State::Queued(_)) || (matches!(state, State::Blocked(_)) && self.instance_is_imminent());
        let stored = self.stored();
        if is_brief && self.subject.holds_back(seen, &stored) {
            return Ok(Saved::Unchanged);
        }
        let mut status = self.status_from(seen);
        let conditions = &mut status.progress.conditions;
        let headline = if state == State::Paused {
            conditions::show_pause(conditions)
        } else {
            let (headline, serving) = (self.headline(seen, state), status::serving(seen));
            conditions::show(conditions, seen, &headline, serving.as_ref());
            headline
        };
        let withdrawn =
            "The instance is no longer shared with this namespace. The credentials are not rotated any more";
        let is_withdrawn = self.lacks_consent && seen.record.accepted.is_some();
        let is_newly_withdrawn = is_withdrawn && !conditions.holds(SharingWithdrawn);
        conditions.toggle(
            SharingWithdrawn,
            is_withdrawn.then_some((Reason::SharingWithdrawn, withdrawn)),
            Timestamp::now(),
        );

        let saved = self.subject.save(status, seen, &headline).await?;
        if saved == Saved::Written && is_newly_withdrawn {
            self.subject.publish(true, Reason::SharingWithdrawn, withdrawn);
        }
        if saved == Saved::Written && stored.credentials.id != seen.record.credentials.id && !seen.intent.deleting {
            let old = seen.record.credentials.find_retired(&stored.credentials.id);
            let message = match old.is_some_and(|old| old.revoke_at.is_none()) {
                true => {
                    "The Secret has new credentials. The old ones may be in use elsewhere, so they keep working until you rotate or delete the binding"
                }
                false => "The Secret has new credentials",
            };
            self.subject.publish(false, Reason::Rotated, message);
        }
        Ok(saved)
    }

    async fn write(&mut self, write: Write) -> anyhow::Result<()> {
        self.subject.write(write).await
    }

    fn stored(&self) -> Record<Sent> {
        self.record()
    }

    fn take_turn(&mut self) -> bool {
        self.subject.take_turn()
    }

    async fn call(&mut self, call: &Call<Sent>, record: &Record<Sent>) -> Answer {
        let binding = self.subject.object.clone();
        let (parameters, knows_secrets) =
            self.subject.parameters_for(call, record, &binding.spec.parameters_from).await;
        let knows_credentials = self.note_credentials().await.is_ok();
        let answer = self.send(call, record, parameters).await;
        self.subject.conclude_call(call, answer, knows_secrets && knows_credentials)
    }

    async fn store(&mut self, id: &str) -> Result<Secret, Failure> {
        self.write_secret(id).await.map_err(|error| {
            let source =
                if error.is::<FieldError>() || error.downcast_ref::<Obstacle>().is_some_and(|it| it.needs_a_person) {
                    Source::Spec
                } else {
                    Source::Secret
                };
            Failure { source, message: format!("{error:#}") }
        })
    }

    async fn eject(&mut self) -> anyhow::Result<()> {
        self.delete_secret().await
    }

    async fn release(&mut self, seen: &Observed<Sent>, farewell: Farewell) -> anyhow::Result<Saved> {
        let ids = quoted_list(status::ids(&seen.record));
        self.subject.release(self.status_from(seen), seen, farewell, &ids).await
    }
}
