//! What classes and plans have in common, and a change to one of them. Pure.

use std::sync::Arc;

use catalog_api::{ClassSpec, Object, OfferingStatus, PlanSpec};
use catalog_rules::offerings::Offerings;
use serde::Serialize;

/// A class or a plan.
pub type Entry<Spec> = Object<Spec, OfferingStatus>;

pub trait EntrySpec: Clone + PartialEq + Serialize {
    fn id(&self) -> &str;
    fn broker(&self) -> &str;
    /// Takes over what an admin may have set.
    fn keep_settings(&mut self, stored: &Self);
    fn find<'a>(offerings: &'a Offerings, namespace: Option<&str>, name: &str) -> Option<&'a Arc<Entry<Self>>>;
}

macro_rules! entry_spec {
    ($spec:ty, $find:ident) => {
        impl EntrySpec for $spec {
            fn id(&self) -> &str {
                &self.external_id
            }

            fn broker(&self) -> &str {
                if self.service_broker_name.is_empty() {
                    &self.cluster_service_broker_name
                } else {
                    &self.service_broker_name
                }
            }

            fn keep_settings(&mut self, stored: &Self) {
                self.default_provision_parameters.clone_from(&stored.default_provision_parameters);
                self.namespace_selector.clone_from(&stored.namespace_selector);
            }

            fn find<'a>(offerings: &'a Offerings, namespace: Option<&str>, name: &str) -> Option<&'a Arc<Entry<Self>>> {
                offerings.$find(namespace, name)
            }
        }
    };
}

entry_spec!(ClassSpec, class);
entry_spec!(PlanSpec, plan);

/// `listed` is the entry as the catalog has it. It is created if nothing is stored.
pub enum Change<Spec> {
    List { listed: Box<Entry<Spec>>, stored: Option<Arc<Entry<Spec>>> },
    Retire { stored: Arc<Entry<Spec>> },
}

impl<Spec: EntrySpec> Change<Spec> {
    pub fn entry(&self) -> &Entry<Spec> {
        match self {
            Self::List { listed, .. } => listed,
            Self::Retire { stored } => stored,
        }
    }

    pub fn stored(&self) -> Option<&Entry<Spec>> {
        match self {
            Self::List { stored, .. } => stored.as_deref(),
            Self::Retire { stored } => Some(stored),
        }
    }

    /// What is to be stored. It keeps what others have set.
    pub fn wanted(&self) -> Entry<Spec> {
        let mut wanted = self.entry().clone();
        match self {
            Self::List { stored: None, .. } => {}
            Self::Retire { .. } => wanted.status.removed_from_broker_catalog = true,
            Self::List { stored: Some(stored), .. } => {
                wanted.spec.keep_settings(&stored.spec);
                let mut labels = stored.metadata.labels.clone().unwrap_or_default();
                labels.extend(wanted.metadata.labels.take().into_iter().flatten());
                wanted.metadata.labels = Some(labels);
                let owners = stored.metadata.owner_references.iter().flatten();
                let others = owners.filter(|owner| owner.controller != Some(true)).cloned();
                wanted.metadata.owner_references.get_or_insert_default().extend(others);
            }
        }
        wanted
    }

    /// Whether `other` is the same offering, and not a stranger of that name.
    pub fn is_about(&self, other: &Entry<Spec>) -> bool {
        let own = &self.entry().spec;
        (own.id(), own.broker()) == (other.spec.id(), other.spec.broker())
    }

    /// The same change, to what is stored now. `None` if it was to retire what is gone.
    pub fn onto(self, live: Option<Entry<Spec>>) -> Option<Self> {
        let stored = live.map(Arc::new);
        match self {
            Self::List { listed, .. } => Some(Self::List { listed, stored }),
            Self::Retire { .. } => stored.map(|stored| Self::Retire { stored }),
        }
    }

    pub fn is_needed(&self) -> bool {
        self.stored().is_none_or(|stored| {
            let wanted = self.wanted();
            !has_same_content(stored, &wanted) || stored.status != wanted.status
        })
    }
}

/// Whether they agree in all that a relist writes, the status aside.
pub fn has_same_content<Spec: EntrySpec>(one: &Entry<Spec>, other: &Entry<Spec>) -> bool {
    one.spec == other.spec
        && one.metadata.labels == other.metadata.labels
        && one.metadata.owner_references == other.metadata.owner_references
}
