//! Works out what to send for a bind or a rotation, and whether it may be sent. The webhook's rules are applied again
//! here, because the webhook admits what it cannot check yet.

use catalog_api::{Instance, JsonObject, Properties, Reason};
use catalog_lifecycle::{DeletionStatus, Origin, Record, SecretState};
use catalog_planning::binding::fixed_parameters;
use catalog_planning::{Blocker, Request};
use catalog_rules::access::is_shared_with;
use catalog_rules::credentials;
use catalog_rules::offerings::is_bindable;
use catalog_rules::parameters::{MAX_INLINE_BYTES, Parameters, Purpose};
use catalog_rules::schema::Quote;
use catalog_rules::wording::quoted;
use catalog_runtime::ObjectKey;

use super::BindingEnvironment;
use crate::blocker::Blocked;
use crate::common::target;
use crate::queue::Dependency;

impl BindingEnvironment<'_> {
    /// Finds the instance, and from it the target. If the instance is gone, the target in status still allows an unbind.
    pub(super) fn find_target(&mut self) {
        let (binding, context, item) = (self.common.object.clone(), self.common.context, self.common.item);
        let (instance_namespace, own_namespace) =
            (binding.instance_namespace(), binding.namespace().unwrap_or_default());
        item.watch(Dependency::Instance(instance_namespace, &binding.spec.instance_ref.name));
        if instance_namespace != own_namespace {
            item.watch(Dependency::Namespace(own_namespace));
        }
        let recorded = binding.status.progress.target.as_ref();
        let (instance, is_allowed) = {
            let cache = context.cache.read();
            let key = ObjectKey::new(Some(instance_namespace), &binding.spec.instance_ref.name);
            let instance = cache.get::<Instance>(&key).map(|cached| Box::new(cached.parse()));
            // An instance of the same name with another id is not the one that was bound to.
            let instance =
                instance.filter(|it| recorded.is_none_or(|target| target.instance_id == it.spec.external_id));
            let labels = cache.namespaces.get(own_namespace).map(|namespace| &namespace.labels);
            let is_shared =
                instance.as_ref().zip(labels).is_some_and(|(it, labels)| is_shared_with(it, own_namespace, labels));
            (instance, instance_namespace == own_namespace || is_shared)
        };
        let usable = instance.as_ref().filter(|_| is_allowed || recorded.is_some());
        let target = usable.and_then(|instance| target::of_instance(context, instance)).or_else(|| recorded.cloned());
        let plan_id = target.as_ref().map(|target| target.plan_id.clone()).unwrap_or_default();
        self.common.set_target(target, &plan_id);
        self.is_not_shared = instance.is_some() && !is_allowed;
        self.instance = instance.filter(|_| is_allowed);
    }

    /// `merged` is set as soon as the parameters have been read, because resending an interrupted request needs them
    /// even if a later check fails.
    pub(super) async fn resolve_request(
        &mut self,
        record: &Record<Request>,
        merged: &mut Option<Parameters>,
    ) -> Result<Request, Blocked> {
        let binding = self.common.object.clone();
        let spec = &binding.spec;
        // The instance's reconcile looks for bindings in this same cache before it deprovisions. So either it sees this
        // binding, or this lookup sees that the instance is being deleted.
        self.find_target();
        self.check_instance()?;
        self.common.own_namespace()?;
        let parameters = merged.insert(match self.instance.as_ref().and_then(|it| fixed_parameters(&binding, it)) {
            Some(fixed) => {
                let mut parameters = Parameters::without_sources(&JsonObject::new(), Some(fixed), &[]);
                parameters.checksum_key = self.common.checksum_key();
                parameters
            }
            None => self.common.merge_parameters(&JsonObject::new(), spec.parameters.as_ref()).await?,
        });
        // Status repeats the parameters, and a binding that has grown to etcd's limit could no longer be revoked.
        let grows = record
            .accepted
            .as_ref()
            .is_none_or(|sent| sent.properties.parameters.as_ref() != Some(&parameters.redacted));
        if binding.instance_namespace() != self.common.namespace()
            && grows
            && parameters.redacted.text().len() > MAX_INLINE_BYTES
        {
            let message = format!(
                "a binding to a shared instance may have {} KiB of parameters outside Secrets; move some into one",
                MAX_INLINE_BYTES >> 10
            );
            return Err(Blocker::stalled(Reason::ErrorWithParameters, message).into());
        }

        self.common.broker()?;
        // A class or plan that is no longer listed leaves its checks to the broker. A binding that exists skips them
        // too, so that a change of the catalog cannot stop its rotation.
        let lookup = &self.common.lookup;
        let listed = lookup.class.clone().zip(lookup.plan.clone()).filter(|_| record.accepted.is_none());
        if let Some((class, plan)) = listed.as_ref().filter(|(class, plan)| !is_bindable(class, plan)) {
            let (plan, class) = (quoted(&plan.spec.external_name), quoted(&class.spec.external_name));
            let message = format!("plan {plan} of class {class} has no bindings");
            return Err(Blocker::stalled(Reason::ErrorNonbindableServiceClass, message).into());
        }
        self.check_secret_can_be_written().await?;
        let origin = self.common.origin();
        if record.accepted.is_none() && record.deletion != DeletionStatus::Required && origin != Origin::Generated {
            self.common.check_id_is_unique(&record.credentials.id)?;
        }
        if let Some((_, plan)) = listed.filter(|_| origin != Origin::Adopted) {
            let check = move |own: &Parameters, schemas: &_| own.check(schemas, &plan, Purpose::Bind, Quote::Nothing);
            self.common.check_schema(parameters.clone(), check).await?;
        }
        let rest = Properties {
            user_info: self.common.user_info().cloned(),
            requests: spec.rotate_requests,
            ..Properties::default()
        };
        Ok(Request::with_parameters(parameters, rest))
    }

    /// A broker may return credentials only once, so none are asked for that could not be stored.
    async fn check_secret_can_be_written(&mut self) -> Result<(), Blocked> {
        if self.observe_secret().await.map_err(Blocked::ApiError)? == SecretState::NotOwned {
            return Err(self.secret_not_owned().into());
        }
        if let Some(errors) = credentials::check(&self.binding().spec).error_summary() {
            return Err(Blocker::stalled(Reason::ErrorInjectingBindResult, errors).into());
        }
        self.read_copied_secrets().await.map(drop)
    }

    fn check_instance(&self) -> Result<(), Blocker> {
        let binding = self.binding();
        let name = quoted(&binding.spec.instance_ref.name);
        let Some(instance) = &self.instance else {
            // The message does not reveal whether another namespace's instance exists.
            let message = match binding.instance_namespace() {
                namespace if namespace == self.common.namespace() => format!("instance {name} does not exist"),
                namespace => format!("namespace {} shares no instance {name} with this one", quoted(namespace)),
            };
            return Err(Blocker::waiting(Reason::ReferencesNonexistentInstance, message));
        };
        why_not_ready(instance).map_or(Ok(()), |why| {
            Err(Blocker::waiting(Reason::ErrorInstanceNotReady, format!("instance {name} {why}")))
        })
    }
}

/// This does not use the condition Ready, because an instance whose update has failed is not Ready but can be bound to.
fn why_not_ready(instance: &Instance) -> Option<&'static str> {
    match instance {
        _ if instance.is_deleting() => Some("is being deleted"),
        _ if !instance.is_provisioned() => Some("is not provisioned yet"),
        _ if instance.status.unusable => Some("cannot be used, its broker says, until an update repairs it"),
        _ if instance.status.progress.current_operation.is_some() => Some("is being updated"),
        _ => None,
    }
}
