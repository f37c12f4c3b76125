//! Reconciles a ServiceBinding. [`BindingEnvironment`] carries out the steps that `catalog_lifecycle` chooses.

mod calls;
mod pods;
mod resolve;
mod restart;
mod restart_access;
mod secret;
mod secret_metadata;
mod status;

use std::sync::Arc;

use catalog_api::{Binding, BindingSpec, BindingStatus, Instance, keys};
use catalog_lifecycle::{
    Call, DeletionOutcome, Desired, DesiredBinding, Environment, Failure, FailureSource, Observed, Pods, Record,
    Resolved, Response, Rollouts, SecretState, State, Time, TransientState, Write, WriteResult, reconcile,
};
use catalog_osb::response::BindingDetails;
use catalog_planning::{Blocker, Request};
use catalog_rules::FieldError;
use catalog_rules::wording::quoted_list;
use catalog_runtime::Requeue;
use kube::core::ObjectMeta;
use serde_json::json;

use crate::cache::IndexedKind;
use crate::common::{self, Loaded, ManagedObject};
use crate::queue::WorkItem;
use crate::reconciler::Reconciler;
use crate::workloads::{List, Pod};
use restart::{Report, Restarts};

#[derive(Default, PartialEq)]
pub struct Memory {
    transient: TransientState<Request>,
    common: common::Memory,
    pending_credentials: Option<BindingDetails>,
    restarts: Restarts,
}

impl Reconciler<Memory> {
    pub async fn reconcile(&self, item: &WorkItem) -> anyhow::Result<Requeue> {
        let source_bytes = self.peek_memory(&item.request.key, |memory| memory.common.source_bytes);
        match common::load(&self.context, item, source_bytes.unwrap_or(0)).await?.map(Box::new) {
            // The future is boxed, so that a reconcile that waits to load its object takes little memory.
            Some(binding) => Box::pin(self.reconcile_loaded(item, *binding)).await,
            None => {
                self.context.workloads.stop_waiting_for_slot(&item.request.key);
                Ok(self.forget(&item.request.key))
            }
        }
    }

    async fn reconcile_loaded(&self, item: &WorkItem, binding: Loaded<Binding>) -> anyhow::Result<Requeue> {
        let (key, uid) = (&item.request.key, binding.object.metadata.uid.clone());
        let Memory { mut transient, common, pending_credentials, restarts } = self.take_memory(key, uid.as_ref());
        transient.retry_now |= item.retry_now;

        let mut environment = BindingEnvironment {
            common: ManagedObject::new(&self.context, &self.clients, item, binding, common),
            instance: None,
            is_not_shared: false,
            secret: None,
            repaired_secret: None,
            pending_credentials,
            has_empty_credentials: None,
            has_stale_format: false,
            pods: None,
            restarts,
            rollouts: None,
        };
        let outcome = reconcile(&mut environment, &mut transient).await;
        let requeue = environment.common.requeue(outcome);
        if environment.rollouts.as_ref().is_none_or(|report| !report.waits_for_slot) {
            self.context.workloads.stop_waiting_for_slot(key);
        }
        let is_restarting = environment.binding().status.credentials.restart_pending_since.is_some();
        let restarts = if is_restarting { std::mem::take(&mut environment.restarts) } else { Restarts::default() };
        let pending_credentials = environment.pending_credentials.filter(|_| transient.pending_credentials.is_some());
        let credential_bytes = pending_credentials.as_ref().map_or(0, |pending| pending.credentials.text().len());
        let bytes = environment.common.memory_bytes(&transient) + credential_bytes + restarts.bytes();
        let memory = Memory { transient, common: environment.common.memory, pending_credentials, restarts };
        self.keep_memory_of_size(key, uid.as_ref(), memory, bytes);
        requeue
    }
}

struct BindingEnvironment<'a> {
    common: ManagedObject<'a, BindingSpec, BindingStatus>,
    /// The instance as it is cached, if it exists and the binding's namespace may use it.
    instance: Option<Box<Instance>>,
    /// The instance exists, but is not shared with the binding's namespace.
    is_not_shared: bool,
    /// The metadata of the binding's own Secret as last seen, which gives writes their precondition.
    secret: Option<ObjectMeta>,
    /// What that metadata should be, if it differs.
    repaired_secret: Option<ObjectMeta>,
    /// Credentials that are not yet in the Secret. They outlast the reconcile, as a broker may return them only once.
    pending_credentials: Option<BindingDetails>,
    /// Whether the broker's credentials are empty, if this reconcile has found that out.
    has_empty_credentials: Option<bool>,
    /// The Secret's type and data were made for an earlier spec.
    has_stale_format: bool,
    /// The namespace's pods, if this reconcile has listed them.
    pods: Option<Arc<List<Pod>>>,
    restarts: Restarts,
    /// The state of the rollouts, if this reconcile has looked at them.
    rollouts: Option<Report>,
}

impl BindingEnvironment<'_> {
    fn binding(&self) -> &Binding {
        &self.common.object
    }

    fn is_retrievable(&self) -> bool {
        self.common.lookup.class.as_ref().is_some_and(|class| class.spec.binding_retrievable)
            && self.common.api_version().can_fetch()
    }
}

impl Environment for BindingEnvironment<'_> {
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
        let secret = self.observe_secret().await?;
        let (binding, mut desired) = (self.binding(), self.common.desired());
        desired.binding = Some(DesiredBinding {
            secret_metadata_is_stale: self.repaired_secret.is_some(),
            secret_format_is_stale: self.has_stale_format,
            ..catalog_planning::binding::desired(binding, secret, self.is_retrievable())
        });
        // Pausing a binding to another namespace's instance must not delay a revocation by that instance's owner.
        if binding.revoking_namespace().is_some() {
            desired.paused = self.common.is_broker_paused();
        }
        Ok(Some(desired))
    }

    fn stored(&self) -> Record<Request> {
        self.record()
    }

    async fn resolve(&mut self, record: &Record<Request>) -> anyhow::Result<Resolved<Request>> {
        let mut parameters = None;
        let request = self.resolve_request(record, &mut parameters).await;
        self.common.finish_resolve(request, parameters, record)
    }

    async fn list_pods(&mut self, not_before: Time) -> Pods {
        self.find_pods(not_before).await
    }

    async fn restart_workloads(&mut self, replaced: Time) -> Rollouts {
        // The future is boxed, because most bindings never need it.
        let report = Box::pin(self.restart_all(replaced)).await;
        self.rollouts.insert(report).rollouts
    }

    fn try_acquire_permit(&mut self) -> bool {
        self.common.try_acquire_permit()
    }

    async fn regain_permit(&mut self) -> bool {
        self.common.regain_permit().await
    }

    async fn call(&mut self, call: &Call<Request>, record: &Record<Request>) -> Response {
        let (parameters, can_redact_parameters) = self.common.start_call(call, record).await;
        let can_redact_credentials = self.remember_credentials().await.is_ok();
        let response = self.send(call, record, parameters).await;
        let response = self.common.finish_call(call, response, can_redact_parameters && can_redact_credentials);
        if let Call::Revoke(id) = call {
            self.warn_if_still_in_use(record.credentials.find_superseded(id)).await;
        }
        response
    }

    async fn save_status(&mut self, observed: &Observed<Request>, state: State) -> anyhow::Result<WriteResult> {
        self.save(observed, state).await
    }

    async fn write(&mut self, write: Write) -> anyhow::Result<WriteResult> {
        match write {
            Write::AddFinalizer => self.common.add_finalizer().await,
            Write::SetExternalId => self.common.set_external_id().await,
            Write::AnnotateBindingIds(ids) => {
                let annotation = (ids != [self.binding().spec.external_id.as_str()]).then(|| ids.join(","));
                self.common.patch(json!({ "metadata": { "annotations": { keys::CREDENTIAL_IDS: annotation } } })).await
            }
            Write::RepairSecretMetadata => self.repair_secret_metadata().await,
            Write::SetReferences | Write::DeleteBindings | Write::RevokeBindings | Write::RemoveRevokeAnnotation => {
                anyhow::bail!("{write:?} is only for an instance")
            }
        }
    }

    async fn write_secret(&mut self, id: &str) -> Result<SecretState, Failure> {
        self.put_secret(id).await.map_err(|error| {
            let needs_user_action =
                error.is::<FieldError>() || error.downcast_ref::<Blocker>().is_some_and(|it| it.needs_user_action);
            let source = if needs_user_action { FailureSource::Spec } else { FailureSource::Secret };
            Failure { source, message: format!("{error:#}") }
        })
    }

    async fn delete_secret(&mut self) -> anyhow::Result<()> {
        self.delete_own_secret().await
    }

    async fn remove_finalizer(
        &mut self,
        observed: &Observed<Request>,
        outcome: DeletionOutcome,
    ) -> anyhow::Result<WriteResult> {
        let ids = quoted_list(observed.record.binding_ids());
        self.common.remove_finalizer(self.status_from(observed), observed, outcome, &ids).await
    }
}
