//! What the admission of other objects reads of an instance.

use catalog_api::{Instance, LabelSelector, RawObject, Scope};

use crate::offerings::{Offer, Offerings};

const MAX_CACHED_BYTES: usize = 1024;

/// The webhook caches one for each instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceSummary {
    pub(super) deleting: bool,
    pub(super) plan: Option<(Scope, Box<str>)>,
    pub(super) sharing: Option<Box<Sharing>>,
    is_abridged: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sharing {
    pub with: LabelSelector,
    pub binding_parameters: Option<RawObject>,
}

impl Sharing {
    fn bytes(&self) -> usize {
        let parameters = self.binding_parameters.as_ref().map_or(0, |parameters| parameters.text().len());
        parameters + serde_json::to_vec(&self.with).map_or(0, |text| text.len())
    }
}

impl InstanceSummary {
    pub fn of(instance: &Instance) -> Self {
        let spec = &instance.spec;
        let sharing = |with| Box::new(Sharing { with, binding_parameters: spec.shared_binding_parameters.clone() });
        Self {
            deleting: instance.is_deleting(),
            plan: Scope::BOTH.into_iter().find_map(|scope| Some((scope, spec.plan_ref(scope)?.into()))),
            sharing: spec.shared_with.clone().map(sharing),
            is_abridged: false,
        }
    }

    /// Leaves out what is too large to be cached. What remains is enough to count the instance against a limit.
    pub fn abridged(mut self) -> Self {
        // No plan has so long a name.
        self.plan.take_if(|(_, name)| name.len() > MAX_CACHED_BYTES);
        self.is_abridged = self.sharing.take_if(|sharing| sharing.bytes() > MAX_CACHED_BYTES).is_some();
        self
    }

    /// Whether it has all that the admission of a binding reads.
    pub fn is_whole(&self) -> bool {
        !self.is_abridged
    }

    /// `namespace` is the instance's.
    pub(super) fn offer(&self, namespace: &str, offerings: &Offerings) -> Option<Offer> {
        let (scope, name) = self.plan.as_ref()?;
        offerings.offer_of(offerings.plan(scope.pick(None, Some(namespace)), name)?)
    }
}
