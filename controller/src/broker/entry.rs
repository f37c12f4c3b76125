//! What classes and plans have in common, and a change to one of them. Nothing here does I/O.

use std::sync::Arc;

use catalog_api::{AdminFields, AdminSettings, ClassSpec, Object, OfferingStatus, PlanSpec, Scope};
use serde::Serialize;

/// A class or a plan.
pub type Entry<Spec> = Object<Spec, OfferingStatus>;

pub trait EntrySpec: AdminFields + Clone + PartialEq + Serialize {
    fn id(&self) -> &str;
    fn broker(&self) -> &str;
}

macro_rules! entry_spec {
    ($spec:ty) => {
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
        }
    };
}

entry_spec!(ClassSpec);
entry_spec!(PlanSpec);

pub enum Change<Spec> {
    /// Create or update the entry so that it equals `listed`, which is from the catalog. The admin's settings in
    /// `inherited` are added in the write that makes it orderable, so that no order can go out without them.
    List { listed: Box<Entry<Spec>>, inherited: Box<AdminSettings>, stored: Option<Arc<Entry<Spec>>> },
    /// Set `removedFromBrokerCatalog`.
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

    /// The object to store. It keeps the settings, labels and owners that others have added.
    pub fn desired(&self) -> Entry<Spec> {
        let mut desired = self.entry().clone();
        match self {
            Self::List { stored: None, inherited, .. } => desired.add_admin_settings(inherited),
            Self::Retire { .. } => desired.status.removed_from_broker_catalog = true,
            Self::List { stored: Some(stored), inherited, .. } => {
                let mut labels = stored.metadata.labels.clone().unwrap_or_default();
                labels.extend(desired.metadata.labels.take().into_iter().flatten());
                desired.metadata.labels = Some(labels);
                desired.metadata.annotations.clone_from(&stored.metadata.annotations);
                desired.add_admin_settings(&stored.admin_settings());
                if stored.status.removed_from_broker_catalog {
                    desired.add_admin_settings(inherited);
                }
                let owners = stored.metadata.owner_references.iter().flatten();
                let others = owners.filter(|owner| owner.controller != Some(true)).cloned();
                desired.metadata.owner_references.get_or_insert_default().extend(others);
            }
        }
        desired
    }

    /// Whether `other` has the same id and broker, and not just the same object name.
    pub fn is_same_offering(&self, other: &Entry<Spec>) -> bool {
        let own = &self.entry().spec;
        (own.id(), own.broker()) == (other.spec.id(), other.spec.broker())
    }

    /// The same change, applied to the `live` object. `None` if the object to retire no longer exists.
    pub fn rebase(self, live: Option<Entry<Spec>>) -> Option<Self> {
        let stored = live.map(Arc::new);
        match self {
            Self::List { listed, inherited, .. } => Some(Self::List { listed, inherited, stored }),
            Self::Retire { .. } => stored.map(|stored| Self::Retire { stored }),
        }
    }

    pub fn is_needed(&self) -> bool {
        self.stored().is_none_or(|stored| {
            let desired = self.desired();
            !has_same_content(stored, &desired) || stored.status != desired.status
        })
    }
}

/// Whether the two are equal in everything that a relist writes, apart from status.
pub fn has_same_content<Spec: EntrySpec>(one: &Entry<Spec>, other: &Entry<Spec>) -> bool {
    one.spec == other.spec
        && one.metadata.labels == other.metadata.labels
        && one.metadata.owner_references == other.metadata.owner_references
}

/// Whether the controller created the object, as opposed to a user. A namespaced one may have no owner reference.
pub fn is_managed<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    entry.is_owned() || (entry.scope() == Scope::Namespaced && is_relisted(entry))
}

/// Whether a relist updates the object.
pub fn is_relisted<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    entry.is_from_catalog(entry.spec.id(), entry.spec.broker())
}
