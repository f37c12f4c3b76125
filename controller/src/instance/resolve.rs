//! Looks up what an instance's request is made of. [`Order`] then builds and checks the request.

use catalog_api::{Broker, Instance, Reason};
use catalog_lifecycle::{DeletionStatus, Origin, Record, Resolved, WriteResult};
use catalog_planning::{Blocker, Request};
use catalog_planning::{Order, legacy};
use catalog_rules::offerings::Offer;
use catalog_rules::parameters::{Parameters, defaults_for};
use catalog_rules::wording::quoted;
use catalog_runtime::ObjectKey;
use serde_json::json;

use super::InstanceEnvironment;
use crate::blocker::Blocked;
use crate::common::target;
use crate::queue::Dependency;

impl InstanceEnvironment<'_> {
    /// Calls go to the target in status. Until status has one, they go to the class and plan that the spec names.
    pub(super) fn find_target(&mut self) {
        let (instance, item) = (self.common.object.clone(), self.common.item);
        let recorded = instance.status.progress.target.clone();
        let mut offer = None;
        if recorded.is_none() {
            item.watch_for_retry(Dependency::Offerings(class_namespace(&instance)));
            offer = self.common.context.cache.read().offerings.resolve(&instance, None).ok();
            if offer.is_none() {
                // Where several brokers offer the class, a change of one's namespaceSelector may leave only one.
                item.watch_for_retry(Dependency::AnyBroker);
            }
        }
        self.completed_status = legacy::complete_instance_status(&instance, offer.as_ref());
        let target = recorded.or_else(|| offer.as_ref().map(target::of_offer));
        let progress = &self.status().progress;
        let sent = progress.in_progress_properties.as_ref().or(progress.external_properties.as_ref());
        let plan_id = sent.map(|sent| sent.plan_id()).or(target.as_ref().map(|target| target.plan_id.as_str()));
        let plan_id = plan_id.unwrap_or_default().to_owned();
        self.common.set_target(target, &plan_id);
    }

    pub(super) async fn resolve_request(&mut self, record: &Record<Request>) -> anyhow::Result<Resolved<Request>> {
        self.defaults = self.status().default_provision_parameters.clone();
        self.approval.take_if(|approval| !approval.is_approved());
        let mut parameters = None;
        let request = match self.find_offer() {
            Ok(offer) if !self.refers_to(&offer) => {
                self.unreferenced_offer = Some(offer);
                return Ok(Resolved { request: None, can_resend: false, references_are_stale: true });
            }
            Ok(offer) => self.request_for(offer, record, &mut parameters).await,
            Err(blocker) => Err(blocker.into()),
        };
        self.common.finish_resolve(request, parameters, record)
    }

    fn find_offer(&self) -> Result<Offer, Blocker> {
        let namespace = self.common.own_namespace()?;
        self.common.item.watch_for_retry(Dependency::Offerings(class_namespace(self.instance())));
        Ok(self.common.context.cache.read().offerings.resolve(self.instance(), Some(&namespace.labels))?)
    }

    fn refers_to(&self, offer: &Offer) -> bool {
        let (spec, scope) = (&self.instance().spec, offer.class.scope());
        spec.class_ref(scope) == Some(offer.class.name()) && spec.plan_ref(scope) == Some(offer.plan.name())
    }

    /// The webhook normally fills in the references. It cannot if the class is listed only after the instance is created.
    pub(super) async fn set_references(&mut self) -> anyhow::Result<WriteResult> {
        let Some(offer) = self.unreferenced_offer.take() else { return Ok(WriteResult::Unchanged) };
        let mut changed = self.instance().clone();
        offer.write_into(&mut changed);
        // These two are left out of the merge patch, which would drop the nulls in them.
        (changed.spec.parameters, changed.spec.user_info) = (None, None);
        let changes = json!({ "metadata": { "labels": changed.metadata.labels }, "spec": changed.spec });
        self.common.patch(changes).await
    }

    /// `merged` is set as soon as the parameters have been read, because resending an interrupted request needs them
    /// even if a later check fails.
    async fn request_for(
        &mut self,
        offer: Offer,
        record: &Record<Request>,
        merged: &mut Option<Parameters>,
    ) -> Result<Request, Blocked> {
        // Once something has been sent, the instance keeps its target.
        if record.operation.is_none() && record.accepted.is_none() {
            self.common.set_target(Some(target::of_offer(&offer)), &offer.plan.spec.external_id);
        }
        let instance = self.common.object.clone();
        let (spec, defaults) = (&instance.spec, defaults_for(&instance, &offer.class, &offer.plan));
        let parameters = merged.insert(self.common.merge_parameters(&defaults, spec.parameters.as_ref()).await?);
        let (origin, api_version) = (self.common.origin(), self.common.api_version());
        let order = Order { instance: &instance, offer: &offer, record, origin, api_version };
        let request = order.request(parameters, self.common.user_info());
        if let Some(version) = order.withdrawn_version() {
            let message = format!("The plan no longer offers version {}, so no upgrade is made", quoted(version));
            self.common.warning_event(Reason::MaintenanceVersionNotOffered, &message);
        }

        let namespace = self.common.own_namespace()?;
        order.check_plan(&self.common.context.cache.read().offerings, Some(&namespace.labels))?;
        if record.accepted.is_none() {
            self.defaults = Some(defaults);
            self.check_can_provision(record)?;
        }
        if let Some(check) = order.schema_check(&request) {
            self.common.check_schema(parameters.clone(), check).await?;
        }
        self.check_policies(&order, &request).await?;
        Ok(request)
    }

    fn check_can_provision(&self, record: &Record<Request>) -> Result<(), Blocker> {
        let (broker, _) = self.common.broker()?;
        if broker.is_deleting() {
            let (name, command) = (quoted(broker.name()), format!("kubectl catalog recover broker {}", broker.name()));
            let message =
                format!("broker {name} is being deleted, and takes no new orders; to keep it, run `{command}`");
            return Err(Blocker::stalled(Reason::ReferencesNonexistentBroker, message));
        }
        if let Some(field) =
            self.common.context.cache.read().unreadable_field::<Broker>(&ObjectKey::of(&broker.metadata))
        {
            return Err(Blocker::unreadable("its broker's", field));
        }
        if record.deletion == DeletionStatus::Required || self.common.origin() == Origin::Generated {
            return Ok(());
        }
        self.common.check_id_is_unique(&self.instance().spec.external_id)
    }
}

/// `None` for a cluster-scoped class.
fn class_namespace(instance: &Instance) -> Option<&str> {
    instance.spec.class_choice().and_then(|class| class.scope.pick(None, instance.namespace()))
}
