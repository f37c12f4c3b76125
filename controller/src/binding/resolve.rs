//! What to send for a bind or a rotation, and whether it may be sent. The webhook's rules are applied again here.

use std::sync::Arc;

use catalog_api::{Binding, DeletionStatus, Instance, JsonObject, Properties, Reason};
use catalog_lifecycle::{Debt, Origin, Record, Secret};
use catalog_rules::credentials;
use catalog_rules::offerings::is_bindable;
use catalog_rules::parameters::{Parameters, Purpose};
use catalog_rules::schema::Quote;
use catalog_rules::wording::quoted;

use super::Pass;
use crate::managed::record::Sent;
use crate::managed::{Halt, Obstacle, sources};

impl Pass<'_> {
    /// `current` gets the parameters as soon as they are known, since a replay can use them even if the rest fails.
    pub(super) async fn wanted(
        &mut self,
        record: &Record<Sent>,
        current: &mut Option<Parameters>,
    ) -> Result<Sent, Halt> {
        let binding = self.subject.object.clone();
        let (spec, no_defaults) = (&binding.spec, JsonObject::new());
        // The instance's deletion looks for bindings in the same cache, so a look at it here cannot be too old.
        self.find_route();
        self.check_instance()?;
        self.subject.own_namespace()?;
        let merged = self.subject.merge_parameters(&no_defaults, spec.parameters.as_ref(), &spec.parameters_from);
        let parameters = current.insert(merged.await?);

        self.subject.broker()?;
        // A class or plan that is no longer listed leaves the checks to the broker, and a binding that exists can
        // always be rotated.
        let listed = self.subject.route.class.clone().zip(self.subject.route.plan.clone());
        if let Some((class, plan)) = listed.as_ref().filter(|_| record.accepted.is_none())
            && !is_bindable(class, plan)
        {
            let message = format!(
                "plan {} of class {} has no bindings",
                quoted(&plan.spec.external_name),
                quoted(&class.spec.external_name)
            );
            return Err(Obstacle::stalled(Reason::ErrorNonbindableServiceClass, message).into());
        }
        // A broker may tell credentials only once, so nothing is asked for that could not be stored.
        if self.observe_secret().await.map_err(Halt::Error)? == Secret::Foreign {
            return Err(self.secret_is_taken().into());
        }
        if let Some(faults) = credentials::check(spec).error_summary() {
            return Err(Obstacle::stalled(Reason::ErrorInjectingBindResult, faults).into());
        }
        self.keys_to_add().await?;

        // What has been accepted once is not held against a schema that has changed since.
        if record.accepted.is_none() {
            if record.debt != Debt::Owed && self.subject.origin() != Origin::Generated {
                let holds = |other: &Arc<Binding>| other.status.unbind_status == DeletionStatus::Required;
                self.subject.check_sole_holder(&record.credentials.id, holds)?;
            }
            if let Some((_, plan)) = listed.filter(|_| self.subject.origin() != Origin::Claimed) {
                let parameters = parameters.clone();
                self.subject
                    .check_schema(move |schemas| parameters.check(schemas, &plan, Purpose::Bind, Quote::Nothing))
                    .await?;
            }
        }
        let properties = Properties {
            user_info: self.subject.user_info().cloned(),
            requests: spec.rotate_requests,
            ..sources::describe(parameters)
        };
        Ok(Sent::new(Box::new(properties), &parameters.checksum_key))
    }

    fn check_instance(&self) -> Result<(), Obstacle> {
        let binding = self.binding();
        let name = quoted(&binding.spec.instance_ref.name);
        let Some(instance) = &self.instance else {
            // The same words whether it exists or not, so that a stranger learns nothing.
            let message = match binding.instance_namespace() {
                home if home == self.subject.namespace() => format!("instance {name} does not exist"),
                home => format!("namespace {} shares no instance {name} with this one", quoted(home)),
            };
            return Err(Obstacle::waiting(Reason::ReferencesNonexistentInstance, message));
        };
        why_not_ready(instance).map_or(Ok(()), |why| {
            Err(Obstacle::waiting(Reason::ErrorInstanceNotReady, format!("instance {name} {why}")))
        })
    }

    pub(super) fn secret_is_taken(&self) -> Obstacle {
        let message =
            format!("Secret {} belongs to something else, and is left alone", quoted(self.binding().secret_name()));
        Obstacle::stalled(Reason::ErrorInjectingBindResult, message)
    }
}

/// A failed update leaves an instance not Ready, yet usable.
fn why_not_ready(instance: &Instance) -> Option<&'static str> {
    match instance {
        _ if instance.is_deleting() => Some("is being deleted"),
        _ if !instance.is_provisioned() => Some("is not provisioned yet"),
        _ if instance.status.unusable => Some("cannot be used, its broker says, until an update repairs it"),
        _ if instance.status.progress.current_operation.is_some() => Some("is being updated"),
        _ => None,
    }
}
