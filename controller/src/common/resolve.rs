//! The checks that instances and bindings share when they resolve a request.

use std::sync::Arc;

use catalog_api::{Broker, Object, Reason, Target};
use catalog_lifecycle::{Record, Resolved};
use catalog_planning::{Blocker, Request};
use catalog_rules::Findings;
use catalog_rules::parameters::Parameters;
use catalog_rules::schema::Schemas;
use catalog_rules::wording::quoted;

use super::kinds::{ManagedKind, ManagedStatus};
use super::object::ManagedObject;
use crate::blocker::Blocked;
use crate::cache::{MAX_CACHED_BYTES, Namespace};
use crate::queue::Dependency;

impl<Spec: Clone, Status: ManagedStatus> ManagedObject<'_, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    pub fn own_namespace(&self) -> Result<Arc<Namespace>, Blocker> {
        self.item.watch_for_retry(Dependency::Namespace(self.namespace()));
        let namespace = self.context.cache.read().namespaces.get(self.namespace()).cloned();
        let message = "its namespace is being deleted, or is not known yet";
        namespace
            .filter(|it| !it.terminating)
            .ok_or(Blocker::waiting(Reason::ErrorFindingNamespaceForInstance, message))
    }

    pub fn broker(&self) -> Result<(&Arc<Broker>, &Target), Blocker> {
        let missing = |message| Blocker::waiting(Reason::ReferencesNonexistentBroker, message);
        let Some(target) = &self.lookup.target else {
            return Err(missing("its class is not listed, so its broker is not known".into()));
        };
        let unregistered = || missing(format!("broker {} is not registered", quoted(&target.broker_name)));
        Ok((self.lookup.broker.as_ref().ok_or_else(unregistered)?, target))
    }

    /// Two webhook replicas can admit the same id at the same moment. The id then goes to the object that
    /// exists at the broker, else to one that has sent a request, else to the older one.
    pub fn check_id_is_unique(&self, id: &str) -> Result<(), Blocker> {
        let same_id = Dependency::WithExternalId { id };
        self.item.watch(same_id);
        let priority = |object: &Object<Spec, Status>| {
            let has_sent_nothing = object.status.progress().current_operation.is_none();
            (has_sent_nothing, object.metadata.creation_timestamp.clone(), object.metadata.uid.clone())
        };
        let cache = self.context.cache.read();
        let mut others = cache.find::<Object<Spec, Status>>(same_id).filter(|(key, _)| **key != self.item.request.key);
        if others.any(|(_, cached)| {
            let other = cached.parse();
            cached.summary.exists_at_broker
                || (priority(&other) < priority(&self.object) && other.status.progress().refusal.is_none())
        }) {
            let message = format!("another {} in this cluster has the externalID {}", Object::NOUN, quoted(id));
            return Err(Blocker::stalled(Reason::ExternalIDInUse, message));
        }
        Ok(())
    }

    /// Runs `work` off the async threads, because a broker's schema can make it slow.
    pub async fn with_schemas<T: Send + 'static>(
        &self,
        parameters: Parameters,
        work: impl FnOnce(&Parameters, &Schemas) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        // An update's check also parses the earlier parameters, which are part of the object.
        let is_large = self.allowance.request_bytes() > MAX_CACHED_BYTES;
        let (context, cost) = (self.context.clone(), if is_large { usize::MAX } else { 0 });
        self.context.blocking.run(self.namespace(), cost, move || work(&parameters, &context.schemas)).await
    }

    pub async fn check_schema(
        &self,
        parameters: Parameters,
        check: impl FnOnce(&Parameters, &Schemas) -> Findings + Send + 'static,
    ) -> Result<(), Blocked> {
        match self.with_schemas(parameters, check).await.map_err(Blocked::ApiError)?.error_summary() {
            Some(errors) => Err(Blocker::stalled(Reason::ErrorWithParameters, errors).into()),
            None => Ok(()),
        }
    }

    /// Keeps the real parameters of the resolved `request`, and of an interrupted one that can be sent again, for the
    /// call that follows. `parameters` are the current ones, if they could be read.
    pub fn finish_resolve(
        &mut self,
        request: Result<Request, Blocked>,
        parameters: Option<Parameters>,
        record: &Record<Request>,
    ) -> anyhow::Result<Resolved<Request>> {
        let request = match request {
            // Resolving may only now have found the broker, after `observe` had looked for a pause.
            Ok(_) if self.is_broker_paused() => Err(Blocker::waiting(Reason::Paused, "its broker is paused")),
            Ok(request) => Ok(request),
            Err(Blocked::By(blocker)) => Err(blocker),
            Err(Blocked::ApiError(error)) => return Err(error),
        };
        let interrupted = record.interrupted_operation().and_then(|operation| operation.properties.as_ref());
        let rebuild = |sent: &Request| Parameters::rebuild(&sent.properties, parameters.as_ref(), &self.checksum_key());
        let to_resend = interrupted.and_then(|sent| Some((sent.clone(), rebuild(sent)?)));
        let can_resend = to_resend.is_some();
        self.blocker = request.as_ref().err().cloned();
        self.resolved = request.clone().ok().zip(parameters).into_iter().chain(to_resend).collect();
        Ok(Resolved { request: request.ok(), can_resend, references_are_stale: false })
    }
}
