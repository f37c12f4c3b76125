//! Reconciles a ServiceInstance. [`InstanceEnvironment`] carries out the steps that `catalog_lifecycle` chooses.

mod bindings;
mod calls;
pub mod drift;
mod policies;
mod resolve;
mod status;
mod undelete;

use catalog_api::{ApprovalStatus, Instance, InstanceResource, InstanceSpec, InstanceStatus, JsonObject, keys};
use catalog_lifecycle::{
    Call, DeletionOutcome, Desired, DesiredInstance, Environment, Failure, FailureSource, Observed, Outcome, Record,
    Resolved, Response, SecretState, State, Time, TransientState, Write, WriteResult, reconcile,
};
use catalog_planning::Request;
use catalog_planning::clock::time;
use catalog_rules::offerings::Offer;
use catalog_rules::wording::quoted;
use catalog_runtime::Requeue;
use serde_json::json;

use crate::common::{self, Loaded, ManagedObject};
use crate::queue::WorkItem;
use crate::reconciler::Reconciler;
use bindings::Bindings;

#[derive(Default, PartialEq)]
pub struct Memory {
    transient: TransientState<Request>,
    common: common::Memory,
    unsaved: Reported,
}

/// What a broker's responses have said of the instance, beside the outcome of the call.
#[derive(Default, PartialEq)]
struct Reported {
    dashboard_url: Option<String>,
    resources: Option<Vec<InstanceResource>>,
}

impl Reconciler<Memory> {
    pub async fn reconcile(&self, item: &WorkItem) -> anyhow::Result<Requeue> {
        let source_bytes = self.peek_memory(&item.request.key, |memory| memory.common.source_bytes);
        match common::load(&self.context, item, source_bytes.unwrap_or(0)).await?.map(Box::new) {
            // The future is boxed, so that a reconcile that waits to load its object takes little memory.
            Some(instance) => Box::pin(self.reconcile_loaded(item, *instance)).await,
            None => {
                self.context.reservations.release(&item.request.key);
                Ok(self.forget(&item.request.key))
            }
        }
    }

    async fn reconcile_loaded(&self, item: &WorkItem, instance: Loaded<Instance>) -> anyhow::Result<Requeue> {
        let (key, uid) = (&item.request.key, instance.object.metadata.uid.clone());
        let Memory { mut transient, common, unsaved } = self.take_memory(key, uid.as_ref());
        transient.retry_now |= item.retry_now;

        let mut environment = InstanceEnvironment {
            common: ManagedObject::new(&self.context, &self.clients, item, instance, common),
            completed_status: None,
            bindings: Bindings::default(),
            has_revoked_bindings: false,
            unreferenced_offer: None,
            defaults: None,
            unsaved,
            approval: None,
            waits_for_permit: false,
        };
        let outcome = match Box::pin(environment.take_over_undeleted()).await {
            // The change that caused the conflict requeues the instance.
            Ok(WriteResult::Conflict) => Ok(Outcome::Requeue(None)),
            Ok(_) => reconcile(&mut environment, &mut transient).await,
            Err(error) => Err(error),
        };
        // After an error, the request may be in a status that the cache does not show yet.
        if outcome.is_ok() && !environment.waits_for_permit {
            self.context.reservations.release(key);
        }
        let requeue = environment.common.requeue(outcome);
        let bytes = environment.common.memory_bytes(&transient);
        let memory = Memory { transient, common: environment.common.memory, unsaved: environment.unsaved };
        self.keep_memory_of_size(key, uid.as_ref(), memory, bytes);
        requeue
    }
}

struct InstanceEnvironment<'a> {
    common: ManagedObject<'a, InstanceSpec, InstanceStatus>,
    /// The stored status with what the Go release left out of it, until that has been saved.
    completed_status: Option<InstanceStatus>,
    bindings: Bindings,
    /// The cache shows a deletion only later, so this keeps one reconcile from deleting the same bindings again.
    has_revoked_bindings: bool,
    /// The resolved class and plan, while the spec does not refer to them.
    unreferenced_offer: Option<Offer>,
    /// The class's and plan's default parameters, which are saved when the provision is sent.
    defaults: Option<JsonObject>,
    unsaved: Reported,
    /// What status is to show of an approval.
    approval: Option<Box<ApprovalStatus>>,
    waits_for_permit: bool,
}

impl InstanceEnvironment<'_> {
    fn instance(&self) -> &Instance {
        &self.common.object
    }

    fn status(&self) -> &InstanceStatus {
        self.completed_status.as_ref().unwrap_or(&self.instance().status)
    }
}

impl Environment for InstanceEnvironment<'_> {
    type Properties = Request;
    type Error = anyhow::Error;

    fn now(&self) -> Time {
        catalog_planning::clock::now()
    }

    fn jitter(&mut self) -> f64 {
        fastrand::f64()
    }

    fn new_id(&mut self) -> String {
        uuid::Uuid::new_v4().to_string()
    }

    async fn observe(&mut self, live: bool) -> anyhow::Result<Option<Desired>> {
        if !self.common.refresh(live).await? {
            return Ok(None);
        }
        self.find_target();
        self.approval = self.instance().status.approval.clone();
        self.bindings = Bindings::of(self.common.context, self.common.item, &self.common.object);
        let has_upgrade = self.upgrade_available(self.status().progress.external_properties.as_deref()).is_some();
        let instance = DesiredInstance {
            kept_until: self.kept_until().map(|until| time(until.0)),
            has_bindings: !self.bindings.is_empty(),
            cascading_deletion: self.common.context.settings.cascading_deletion,
            revoke_annotation: self.bindings.revoke_annotation(self.instance()).filter(|_| !self.has_revoked_bindings),
            ..catalog_planning::instance::desired(self.instance(), has_upgrade)
        };
        Ok(Some(Desired { instance, ..self.common.desired() }))
    }

    fn stored(&self) -> Record<Request> {
        self.record()
    }

    async fn resolve(&mut self, record: &Record<Request>) -> anyhow::Result<Resolved<Request>> {
        self.resolve_request(record).await
    }

    fn try_acquire_permit(&mut self) -> bool {
        self.common.try_acquire_permit()
    }

    async fn regain_permit(&mut self) -> bool {
        self.common.regain_permit().await
    }

    async fn call(&mut self, call: &Call<Request>, record: &Record<Request>) -> Response {
        let (parameters, can_redact) = self.common.start_call(call, record).await;
        let response = self.send(call, record, parameters).await;
        self.common.finish_call(call, response, can_redact)
    }

    async fn save_status(&mut self, observed: &Observed<Request>, state: State) -> anyhow::Result<WriteResult> {
        self.save(observed, state).await
    }

    async fn write(&mut self, write: Write) -> anyhow::Result<WriteResult> {
        match write {
            Write::AddFinalizer => self.common.add_finalizer().await,
            Write::SetExternalId => self.common.set_external_id().await,
            Write::SetReferences => self.set_references().await,
            Write::DeleteBindings => self.bindings.delete_all(self.common.context).await,
            Write::RevokeBindings => {
                self.has_revoked_bindings = true;
                self.bindings.delete_revoked(self.common.context, self.instance()).await
            }
            Write::RemoveRevokeAnnotation => {
                self.common.patch(json!({ "metadata": { "annotations": { keys::REVOKE: null } } })).await
            }
            Write::AnnotateBindingIds(_) | Write::RepairSecretMetadata => {
                anyhow::bail!("{write:?} is only for a binding")
            }
        }
    }

    async fn write_secret(&mut self, _: &str) -> Result<SecretState, Failure> {
        Err(Failure { source: FailureSource::Secret, message: "an instance has no Secret".into() })
    }

    async fn delete_secret(&mut self) -> anyhow::Result<()> {
        anyhow::bail!("an instance has no Secret")
    }

    async fn remove_finalizer(
        &mut self,
        observed: &Observed<Request>,
        outcome: DeletionOutcome,
    ) -> anyhow::Result<WriteResult> {
        let id = quoted(&self.instance().spec.external_id);
        let status = self.status_from(&observed.record);
        if outcome == DeletionOutcome::Undeleted
            && Box::pin(self.save_for_undeletion(status.clone())).await? == WriteResult::Conflict
        {
            return Ok(WriteResult::Conflict);
        }
        self.common.remove_finalizer(status, observed, outcome, &id).await
    }
}
