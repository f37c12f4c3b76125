//! The calls that applying one binding leads to.

use anyhow::Result;
use catalog_api::{Binding, Instance, JsonObject, Properties, Reason, SigningKey};
use catalog_lifecycle::{Call, DesiredBinding, Record, SecretState};
use catalog_planning::{Blocker, Request, binding, clock, prediction::predict};
use catalog_rules::{
    credentials::SecretFormat,
    offerings::Offer,
    parameters::{Parameters, Purpose},
    schema::Quote,
};

use super::{
    Predictor, api_version, desired,
    report::{Action, BrokerCall, FieldChange, Item},
    sources::When,
    store, with_outcome,
};
use crate::{
    cluster::CatalogKind,
    state::HasStatus,
    validation::{Origin, key},
};

impl Predictor<'_> {
    pub(super) async fn binding(&mut self, named: &Binding, origin: &Origin) -> Result<Item> {
        let (mut item, live) = (Item::about(named), self.environment.bindings.get(&key(named)).cloned());
        let mut binding = match self.merged(live.as_ref(), origin).await? {
            Ok(merged) => merged,
            Err(refusal) => return Ok(item.stopped(Action::Refused, [refusal])),
        };
        item = item.with_findings(self.environment.admit_binding(&mut binding).await?);
        if item.action == Action::Refused {
            return Ok(item);
        }
        store(&mut binding, live.as_ref());
        let is_changed = live.as_ref().is_none_or(|live| live.spec != binding.spec);
        if binding.is_deleting() || (!is_changed && binding.is_ready()) {
            return Ok(item);
        }
        if let Some(source) = self.sources.load(self.cluster, named.key().0, &binding.spec.parameters_from).await? {
            return Ok(item.with_unreadable_source(&source));
        }

        let instance = self.instance_of(&binding);
        let offer = instance.and_then(|(instance, _)| self.environment.offerings.resolve(instance, None).ok());
        let broker = offer.as_ref().and_then(|offer| offer.broker.as_deref());
        let mut desired = desired(&binding, broker, false);
        let record = binding::record(&binding, desired.origin, &SigningKey::default());
        let (id, expiry) = (record.credentials.id.clone(), record.credentials.expiry);
        let secret = if record.accepted.is_some() {
            SecretState::Owned { id, intact: true, expiry }
        } else {
            SecretState::Absent
        };
        let retrievable =
            offer.as_ref().is_some_and(|it| it.class.spec.binding_retrievable) && api_version(broker).can_fetch();
        let format = |of: &Binding| SecretFormat::of(&of.spec).data;
        desired.binding = Some(DesiredBinding {
            secret_format_is_stale: record.accepted.is_some()
                && live.as_ref().is_some_and(|live| format(live) != format(&binding)),
            ..binding::desired(&binding, secret, retrievable)
        });
        let prediction =
            predict(desired, record, clock::now(), |record| self.resolve_binding(&binding, offer.as_ref(), record));
        let calls = prediction.calls.iter().map(|(call, _)| describe(call)).collect();
        Ok(with_outcome(item.with_calls(calls), &prediction, is_changed))
    }

    /// The instance as the apply leaves it, and whether it can then be bound to.
    fn instance_of(&self, binding: &Binding) -> Option<(&Instance, bool)> {
        let key = (binding.instance_namespace().to_owned(), binding.spec.instance_ref.name.clone());
        let stored = || self.environment.instances.get(&key).map(|it| (it, it.is_provisioned() && !it.is_deleting()));
        self.applied.get(&key).map(|applied| (&applied.instance, applied.is_provisioned)).or_else(stored)
    }

    fn resolve_binding(
        &self,
        binding: &Binding,
        offer: Option<&Offer>,
        record: &Record<Request>,
    ) -> Result<Request, Blocker> {
        let (spec, instance) = (&binding.spec, self.instance_of(binding));
        // The user may be unable to read an instance that is shared with the namespace, which admission has warned of.
        let is_shared = binding.namespace() != Some(binding.instance_namespace());
        if instance.map_or(!is_shared, |(_, is_provisioned)| !is_provisioned) {
            let message = format!("it waits until instance {} is provisioned", spec.instance_ref.name);
            return Err(Blocker::waiting(Reason::ErrorInstanceNotReady, message));
        }
        let none = JsonObject::new();
        let parameters = match instance.and_then(|(instance, _)| binding::fixed_parameters(binding, instance)) {
            Some(fixed) => Parameters::without_sources(&none, Some(fixed), &[]),
            None => self.sources.merge(
                When::AfterApply,
                binding.key().0,
                &none,
                spec.parameters.as_ref(),
                &spec.parameters_from,
            )?,
        };
        let check =
            |offer: &Offer| parameters.check(&self.environment.schemas, &offer.plan, Purpose::Bind, Quote::Nothing);
        if let Some(errors) = offer.filter(|_| record.accepted.is_none()).and_then(|offer| check(offer).error_summary())
        {
            return Err(Blocker::stalled(Reason::ErrorWithParameters, errors));
        }
        Ok(Request::with_parameters(
            &parameters,
            Properties { requests: spec.rotate_requests, ..Properties::default() },
        ))
    }
}

fn describe(call: &Call<Request>) -> BrokerCall {
    let (operation, request) = match call {
        Call::Create { properties, .. } => (Action::Bind, Some(&properties.properties)),
        Call::Rotate { properties, .. } => (Action::Rotate, Some(&properties.properties)),
        Call::Fetch => (Action::Fetch, None),
        _ => (Action::Revoke, None),
    };
    let new = request.filter(|_| operation == Action::Bind);
    BrokerCall {
        operation,
        sends_parameters: request.is_some_and(|request| request.parameters.is_some()),
        changes: new.map(|request| FieldChange::between(None, request, false)).unwrap_or_default(),
        ..BrokerCall::default()
    }
}
