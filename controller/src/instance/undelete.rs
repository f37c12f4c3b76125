//! The two steps of an undeletion that an instance's own reconcile takes. [`crate::undeletions`] lists all of them.

use anyhow::Context as _;
use catalog_api::{Instance, InstanceStatus, Operation, Origin, Reason, Scope, Undeletion};
use catalog_lifecycle::WriteResult;
use catalog_rules::admission::signature;
use catalog_rules::wording::quoted;
use catalog_runtime::{reads, writes};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::core::{ObjectMeta, PartialObjectMeta};

use super::InstanceEnvironment;
use crate::admission::id_at_broker;
use crate::undeletions;

/// A name may have 253 characters, and this leaves room for a suffix.
const MAX_STEM_BYTES: usize = 230;

impl InstanceEnvironment<'_> {
    /// Saves the deleted instance with `status`, so that its finalizer can be removed.
    pub(super) async fn save_for_undeletion(&mut self, status: InstanceStatus) -> anyhow::Result<WriteResult> {
        let (context, cached) = (self.common.context, self.instance());
        // The cached object lacks the annotation that `kubectl apply` needs.
        let live = reads::get(&cached.own_api(context.client()), cached.name()).await?.map(|read| read.object);
        let Some(mut instance) = live.filter(|live| live.metadata.resource_version == cached.metadata.resource_version)
        else {
            return Ok(WriteResult::Conflict);
        };
        instance.status = status;
        instance.status.progress.target = self.common.lookup.target.clone();
        let namespaces = Api::<PartialObjectMeta<Namespace>>::all(context.client().clone());
        let namespace = reads::get(&namespaces, self.common.namespace()).await?.context("its namespace is gone")?;
        let ObjectMeta { name, labels, annotations, .. } = namespace.object.metadata;
        let namespace = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
        undeletions::save(context, Undeletion { name: instance.name().into(), instance, namespace }).await?;
        Ok(WriteResult::Written)
    }

    /// If an instance of this name is being undeleted, gives its service to this object, whoever created it. This comes
    /// before anything else is done for the object, so that no empty service is provisioned under that name.
    pub(super) async fn take_over_undeleted(&mut self) -> anyhow::Result<WriteResult> {
        let (context, instance) = (self.common.context, self.common.object.clone());
        let pending = undeletions::find(context, &self.common.item.request.key).await?;
        let Some((secret, undeletion)) = pending.filter(|(_, it)| it.instance.metadata.uid != instance.metadata.uid)
        else {
            return Ok(WriteResult::Unchanged);
        };
        let deleted = &undeletion.instance;
        let id = &deleted.spec.external_id;
        if instance.is_provisioned() && id_at_broker(&instance.status.progress) == Some(id) {
            // An earlier reconcile has written the status.
        } else if instance.is_deleting() {
            return Ok(WriteResult::Unchanged);
        } else if can_take_over(&instance, deleted) {
            let status = inherited_status(&instance, self.common.is_checked(), deleted);
            let api = instance.own_api(context.client());
            let written = writes::replace_status(&api, instance.type_meta(), &instance.metadata, &status).await?;
            if self.common.after_write(written) == WriteResult::Conflict {
                return Ok(WriteResult::Conflict);
            }
            let message = format!("The instance is undeleted, and has the service {} again", quoted(id));
            self.common.normal_event(Reason::Undeleted, &message);
            if deleted.status.progress.current_operation == Some(Operation::Deprovision) {
                let message = "A deprovision had failed before the undeletion. Check that the service is still whole";
                self.common.warning_event(Reason::Undeleted, message);
            }
        } else {
            let name = another_name(&undeletion);
            let message = format!(
                "A deleted instance of this name comes back as {}, because this one has another class, broker or id",
                quoted(&name)
            );
            undeletions::save(context, Undeletion { name, ..undeletion }).await?;
            self.common.warning_event(Reason::Undeleted, &message);
        }
        undeletions::remove(context, &secret).await?;
        Ok(WriteResult::Written)
    }
}

fn can_take_over(new: &Instance, deleted: &Instance) -> bool {
    let (spec, was) = (&new.spec, &deleted.spec);
    let has_same_reference = |scope| spec.class_ref(scope).is_some() && spec.class_ref(scope) == was.class_ref(scope);
    let broker = deleted.status.progress.target.as_ref().map_or(&was.broker_name, |target| &target.broker_name);
    (spec.class_choice() == was.class_choice() || Scope::BOTH.into_iter().any(has_same_reference))
        && (spec.broker_name.is_empty() || spec.broker_name == *broker)
        && (spec.external_id == was.external_id
            || spec.external_id.is_empty()
            || new.origin() == Some(Origin::Generated))
        && new.status.progress.target.is_none()
}

/// The state machine then puts the id that this status records into the spec, and compares the spec with what the broker
/// has accepted.
fn inherited_status(new: &Instance, is_checked: bool, deleted: &Instance) -> InstanceStatus {
    let mut status = InstanceStatus { kept_until: None, ..deleted.status.clone() };
    let progress = &mut status.progress;
    (progress.observed_generation, progress.reconciled_generation, progress.retry) = (Some(0), 0, None);
    progress.conditions.observe(0);
    progress.external_properties.iter_mut().for_each(|accepted| accepted.requests = new.spec.update_requests);
    let mut with_id = new.clone();
    with_id.spec.external_id.clone_from(&deleted.spec.external_id);
    let admission = progress.admission.get_or_insert_default();
    admission.digest = if is_checked { signature::digest(&with_id) } else { String::new() };
    admission.external_id = with_id.spec.external_id;
    status
}

fn another_name(undeletion: &Undeletion) -> String {
    let stem = &undeletion.instance.name()[..undeletion.instance.name().len().min(MAX_STEM_BYTES)];
    // The suffix follows from the name that was taken, so a repeat after a crash chooses the same one.
    let taken = [undeletion.instance.metadata.uid.as_deref().unwrap_or_default(), &undeletion.name].concat();
    format!("{}-undeleted-{}", stem.trim_end_matches('.'), &catalog_api::names::label_value(&taken)[..5])
}
