//! What the admission of other objects reads of an instance.

use catalog_api::{Instance, LabelSelector, RawObject, Scope};

use crate::offerings::{Offer, Offerings};

/// The webhook caches one for each instance.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceSummary {
    pub(super) deleting: bool,
    pub(super) plan: Option<(Scope, Box<str>)>,
    pub(super) sharing: Option<Box<Sharing>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sharing {
    pub with: LabelSelector,
    pub binding_parameters: Option<RawObject>,
}

impl InstanceSummary {
    pub fn of(instance: &Instance) -> Self {
        let spec = &instance.spec;
        let sharing = |with| Box::new(Sharing { with, binding_parameters: spec.shared_binding_parameters.clone() });
        Self {
            deleting: instance.is_deleting(),
            plan: Scope::BOTH.into_iter().find_map(|scope| Some((scope, spec.plan_ref(scope)?.into()))),
            sharing: spec.shared_with.clone().map(sharing),
        }
    }

    /// Whether it takes at most a few kilobytes.
    pub fn is_small(&self) -> bool {
        let sharing = self.sharing.as_ref().map_or(0, |sharing| {
            let parameters = sharing.binding_parameters.as_ref().map_or(0, |parameters| parameters.text().len());
            parameters + serde_json::to_vec(&sharing.with).map_or(0, |text| text.len())
        });
        sharing + self.plan.as_ref().map_or(0, |(_, name)| name.len()) <= 1024
    }

    /// `namespace` is the instance's.
    pub(super) fn offer(&self, namespace: &str, offerings: &Offerings) -> Option<Offer> {
        let (scope, name) = self.plan.as_ref()?;
        offerings.offer_of(offerings.plan(scope.pick(None, Some(namespace)), name)?)
    }
}
