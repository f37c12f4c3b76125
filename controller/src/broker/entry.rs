//! What classes and plans have in common, and a change to one of them. Pure.

use std::sync::Arc;

use catalog_api::{AdminFields, AdminSettings, ClassSpec, Object, OfferingStatus, PlanSpec};
use catalog_rules::offerings::Offerings;
use serde::Serialize;

/// A class or a plan.
pub type Entry<Spec> = Object<Spec, OfferingStatus>;

pub trait EntrySpec: AdminFields + Clone + PartialEq + Serialize {
    fn id(&self) -> &str;
    fn broker(&self) -> &str;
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

            fn find<'a>(offerings: &'a Offerings, namespace: Option<&str>, name: &str) -> Option<&'a Arc<Entry<Self>>> {
                offerings.$find(namespace, name)
            }
        }
    };
}

entry_spec!(ClassSpec, class);
entry_spec!(PlanSpec, plan);

/// `listed` is the entry as the catalog has it. It is created if nothing is stored.
///
/// `inherited` is added in the write that creates it or ends its retirement, so it is never orderable without them.
pub enum Change<Spec> {
    List { listed: Box<Entry<Spec>>, inherited: Box<AdminSettings>, stored: Option<Arc<Entry<Spec>>> },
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
            Self::List { stored: None, inherited, .. } => wanted.add_admin_settings(inherited),
            Self::Retire { .. } => wanted.status.removed_from_broker_catalog = true,
            Self::List { stored: Some(stored), inherited, .. } => {
                let mut labels = stored.metadata.labels.clone().unwrap_or_default();
                labels.extend(wanted.metadata.labels.take().into_iter().flatten());
                wanted.metadata.labels = Some(labels);
                wanted.metadata.annotations.clone_from(&stored.metadata.annotations);
                wanted.add_admin_settings(&stored.admin_settings());
                if stored.status.removed_from_broker_catalog {
                    wanted.add_admin_settings(inherited);
                }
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
            Self::List { listed, inherited, .. } => Some(Self::List { listed, inherited, stored }),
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
