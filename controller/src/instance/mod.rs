//! A ServiceInstance as the decision core's world.

mod calls;
pub mod drift;
mod prepare;
mod sharing;
mod status;

use std::sync::Arc;

use catalog_api::{DeletionPolicy, Instance, InstanceSpec, InstanceStatus, JsonObject, Reason, Target, UpgradePolicy};
use catalog_lifecycle::{
    Answer, Call, Changes, Failure, Farewell, Intent, Memory, Observed, Prepared, Record, Saved, Secret, Source, State,
    Time, Verb, World, Write, drive,
};
use catalog_rules::offerings::Offer;
use catalog_rules::wording::quoted;
use jiff::Timestamp;

use crate::context::Context;
use crate::managed::conditions::{self, Headline};
use crate::managed::record::Sent;
use crate::managed::{self, Managed, Patience, Subject};
use crate::queue::{Next, Run};
use crate::topic::Topic;

#[derive(Default, PartialEq)]
pub struct Notes {
    memory: Memory<Sent>,
    patience: Patience,
    /// From an answer that is not yet saved.
    dashboard_url: Option<String>,
}

struct Pass<'a> {
    subject: Subject<'a, InstanceSpec, InstanceStatus>,
    /// The stored status, with what the Go release left out of it.
    completed: Option<InstanceStatus>,
    bindings: sharing::Bindings,
    /// The defaults that go into a provision.
    defaults: Option<JsonObject>,
    dashboard_url: Option<String>,
}

impl Managed for InstanceStatus {
    const NOUN: &'static str = "instance";
    const DELETED: Reason = Reason::DeprovisionedSuccessfully;
    const CAN_BE_ADOPTED: bool = true;

    fn progress(&self) -> &catalog_api::Progress {
        &self.progress
    }

    fn progress_mut(&mut self) -> &mut catalog_api::Progress {
        &mut self.progress
    }
}

pub async fn reconcile(context: &Arc<Context>, run: &Run) -> anyhow::Result<Next> {
    let key = &run.job.key;
    let instance = context.cache.read().instances.get(key).cloned();
    let uid = instance.as_ref().and_then(|instance| instance.metadata.uid.clone());
    let Notes { mut memory, patience, dashboard_url } = context.instance_notes.take(key, uid.as_ref());
    let Some(instance) = instance else { return Ok(Next::Never) };
    memory.nudged |= run.nudged;

    let subject = Subject::new(context, run, instance, patience);
    let mut pass =
        Pass { subject, completed: None, bindings: sharing::Bindings::default(), defaults: None, dashboard_url };
    let outcome = drive(&mut pass, &mut memory).await;
    let outcome = pass.subject.report(outcome).map(|outcome| managed::next(outcome, pass.subject.requeue_after()));
    let notes = Notes { memory, patience: pass.subject.patience, dashboard_url: pass.dashboard_url };
    context.instance_notes.keep(key, uid.as_ref(), notes);
    outcome
}

impl Pass<'_> {
    fn instance(&self) -> &Instance {
        &self.subject.object
    }

    fn status(&self) -> &InstanceStatus {
        self.completed.as_ref().unwrap_or(&self.instance().status)
    }

    /// Finds where calls go: by what status has recorded, or else by the spec.
    fn find_route(&mut self) {
        let (instance, subject) = (self.subject.object.clone(), &mut self.subject);
        let recorded = instance.status.progress.target.clone();
        let offer = recorded.is_none().then(|| {
            subject.run.hope_for(Topic::Offerings(shelf_of(&instance)));
            let offer = subject.context.cache.read().offerings.resolve(&instance, None).ok();
            if offer.is_none() {
                // A broker's selector may settle which of several it is.
                subject.run.hope_for(Topic::AnyBroker);
            }
            offer
        });
        let offer = offer.flatten();
        self.completed = status::complete(&instance, offer.as_ref());
        let target = recorded.or_else(|| offer.as_ref().map(target_of));
        let progress = &self.status().progress;
        let sent = progress.in_progress_properties.as_ref().or(progress.external_properties.as_ref());
        let plan_id = sent.map(|sent| sent.plan_id()).or(target.as_ref().map(|target| target.plan_id.as_str()));
        let plan_id = plan_id.unwrap_or_default().to_owned();
        self.subject.aim(target, &plan_id);
    }

    fn headline(&self, seen: &Observed<Sent>, state: State) -> Headline {
        conditions::headline(seen, state).unwrap_or_else(|| match (state, &self.subject.obstacle) {
            (State::WaitingForBindings, _) => self.bindings.headline(self.subject.context.settings.cascading_deletion),
            (State::Blocked(_), Some(obstacle)) => obstacle.into(),
            _ => status::ready(self.status(), &seen.record),
        })
    }
}

/// The namespace that the instance's class is in.
fn shelf_of(instance: &Instance) -> Option<&str> {
    instance.spec.class_choice().and_then(|class| class.scope.pick(None, instance.namespace()))
}

fn target_of(offer: &Offer) -> Target {
    Target {
        broker_name: offer.class.broker_name().into(),
        broker_namespace: offer.class.namespace().map(Into::into),
        service_id: offer.class.spec.external_id.clone(),
        plan_id: offer.plan.spec.external_id.clone(),
        instance_id: String::new(),
    }
}

/// Where an instance is at its broker, for its bindings. What the Go release stored may not record that yet.
pub fn whereabouts(context: &Context, instance: &Instance) -> Option<Target> {
    let progress = &instance.status.progress;
    let by_spec = || context.cache.read().offerings.resolve(instance, None).ok().as_ref().map(target_of);
    let mut target = progress.target.clone().or_else(by_spec)?;
    if let Some(accepted) = progress.external_properties.as_ref().filter(|accepted| !accepted.plan_id().is_empty()) {
        target.plan_id = accepted.plan_id().into();
    }
    // An edit that no webhook saw may have changed the id in the spec.
    let sent_id = progress.admission.as_ref().map(|admission| &admission.external_id).filter(|id| !id.is_empty());
    target.instance_id.clone_from(sent_id.unwrap_or(&instance.spec.external_id));
    Some(target)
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
        self.bindings = sharing::Bindings::of(self.subject.context, self.subject.run, &self.subject.object);
        self.bindings.revoke_listed(self.subject.context, &self.subject.object).await?;
        let spec = &self.instance().spec;
        let accepted = self.status().progress.external_properties.as_deref();
        let can_upgrade = self.upgrade_available(accepted).is_some();
        Ok(Some(Intent {
            retain: spec.deletion_policy == Some(DeletionPolicy::Retain),
            protected: self.instance().is_protected(),
            has_dependants: self.bindings.hold_up_deletion(),
            follows: Changes {
                parameters: spec.watch_parameters_from_changes && !spec.parameters_from.is_empty(),
                maintenance: spec.upgrade_policy == Some(UpgradePolicy::Automatic) && can_upgrade,
                plan: false,
            },
            ..self.subject.intent(&spec.parameters_from)
        }))
    }

    async fn prepare(&mut self, record: &Record<Sent>) -> anyhow::Result<Option<Prepared<Sent>>> {
        self.prepare_call(record).await
    }

    async fn save(&mut self, seen: &Observed<Sent>, state: State) -> anyhow::Result<Saved> {
        if matches!(state, State::Queued(_)) && self.subject.holds_back(seen, &self.stored()) {
            return Ok(Saved::Unchanged);
        }
        let mut status = self.status_from(&seen.record);
        if state == State::Calling(Verb::Create) {
            status.default_provision_parameters = self.defaults.clone().filter(|defaults| !defaults.is_empty());
        }
        let headline = if state == State::Paused {
            conditions::show_pause(&mut status.progress.conditions)
        } else {
            let headline = self.headline(seen, state);
            conditions::show(&mut status.progress.conditions, seen, &headline, None);
            headline
        };
        let saved = self.subject.save(status, seen, &headline).await?;
        if saved != Saved::Conflict {
            (self.completed, self.dashboard_url) = (None, None);
            if state == State::WaitingForBindings && self.subject.context.settings.cascading_deletion {
                self.bindings.delete_all(self.subject.context).await?;
            }
        }
        Ok(saved)
    }

    async fn write(&mut self, write: Write) -> anyhow::Result<()> {
        self.subject.write(write).await
    }

    fn stored(&self) -> Record<Sent> {
        status::record(self.instance(), self.status(), &self.subject.checksum_key())
    }

    fn take_turn(&mut self) -> bool {
        self.subject.take_turn()
    }

    async fn call(&mut self, call: &Call<Sent>, record: &Record<Sent>) -> Answer {
        let instance = self.subject.object.clone();
        let (parameters, knows_secrets) =
            self.subject.parameters_for(call, record, &instance.spec.parameters_from).await;
        let answer = self.send(call, record, parameters).await;
        self.subject.conclude_call(call, answer, knows_secrets)
    }

    async fn store(&mut self, _: &str) -> Result<Secret, Failure> {
        Err(Failure { source: Source::Secret, message: "an instance has no Secret".into() })
    }

    async fn eject(&mut self) -> anyhow::Result<()> {
        anyhow::bail!("an instance has no Secret")
    }

    async fn release(&mut self, seen: &Observed<Sent>, farewell: Farewell) -> anyhow::Result<Saved> {
        let id = quoted(&self.instance().spec.external_id);
        self.subject.release(self.status_from(&seen.record), seen, farewell, &id).await
    }
}
