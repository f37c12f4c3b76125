//! What has to be written for a broker's classes and plans to match its catalog. Pure.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use catalog_api::{Broker, Class, ClassSpec, GROUP, Object, OfferingStatus, Plan, PlanSpec, Scope, names};
use catalog_rules::catalog::Listing;
use catalog_rules::offerings::Offerings;
use catalog_rules::parameters::schema_errors;
use catalog_rules::schema::Schemas;
use serde::Serialize;

/// A class or a plan.
pub type Entry<Spec> = Object<Spec, OfferingStatus>;

pub trait EntrySpec: Clone + PartialEq + Serialize {
    fn id(&self) -> &str;
    fn broker(&self) -> &str;
    /// Takes over what an admin may have set.
    fn keep_settings(&mut self, stored: &Self);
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

            fn keep_settings(&mut self, stored: &Self) {
                self.default_provision_parameters.clone_from(&stored.default_provision_parameters);
                self.namespace_selector.clone_from(&stored.namespace_selector);
            }
        }
    };
}

entry_spec!(ClassSpec);
entry_spec!(PlanSpec);

/// `wanted` is to be created, or to take the place of `stored`.
pub struct Change<Spec> {
    pub stored: Option<Arc<Entry<Spec>>>,
    pub wanted: Entry<Spec>,
    /// False if only the status differs.
    pub rewrites: bool,
}

pub struct Changes {
    pub classes: Vec<Change<ClassSpec>>,
    pub plans: Vec<Change<PlanSpec>>,
}

pub fn changes(listing: Listing, broker: &Broker, offerings: &Offerings, schemas: &Schemas) -> Changes {
    let namespace = broker.namespace();
    // An entry that has become unreadable has not left the catalog, so it stays as it is.
    let unreadable: HashSet<_> = listing.skipped.iter().filter_map(|skipped| skipped.id.as_deref()).collect();

    let mut classes = Shelf::new(offerings.classes_of_broker(namespace, broker.name()));
    let mut class_names = HashMap::new();
    for mut class in listing.classes {
        let name = classes.name_for(&class, |name| offerings.class(namespace, name).is_some());
        class_names.insert(class.name().to_owned(), name.clone());
        class.metadata.name = Some(name);
        classes.want(class);
    }
    let listed: HashSet<_> = class_names.values().map(String::as_str).collect();
    let frozen = |class: &Class| unreadable.contains(class.spec.id()) && !listed.contains(class.name());

    let mut plans = Shelf::new(offerings.plans_of_broker(namespace, broker.name()));
    for mut plan in listing.plans {
        plan.metadata.name = Some(plans.name_for(&plan, |name| offerings.plan(namespace, name).is_some()));
        if let Some(class) = class_names.get(plan.class_name()) {
            plan.set_class_name(class);
        }
        plan.metadata.labels = Some(names::plan_labels(&plan));
        plan.status.schema_errors = schema_errors(schemas, &plan);
        plans.want(plan);
    }
    let plan_is_frozen = |plan: &Plan| {
        unreadable.contains(plan.spec.id())
            || offerings.class(namespace, plan.class_name()).is_some_and(|class| frozen(class))
    };
    Changes { classes: classes.retire_the_rest(frozen), plans: plans.retire_the_rest(plan_is_frozen) }
}

/// Whether the controller made it, as opposed to a user. The Go release gave namespaced entries no owner.
pub fn is_managed<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    is_owned(entry) || (entry.scope() == Scope::Namespaced && has_derived_name(entry))
}

fn is_owned<Spec>(entry: &Entry<Spec>) -> bool {
    let mut owners = entry.metadata.owner_references.iter().flatten();
    owners.any(|owner| owner.controller == Some(true) && owner.api_version.starts_with(GROUP))
}

/// Old releases did not escape the id.
fn has_derived_name<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    let (name, id) = (entry.name(), entry.spec.id());
    name == id || name == names::object_name(id) || name == names::broker_qualified(id, entry.spec.broker())
}

/// One broker's classes, or its plans.
struct Shelf<'a, Spec> {
    /// By id. What is left at the end is no longer offered.
    unmatched: HashMap<&'a str, &'a Arc<Entry<Spec>>>,
    changes: Vec<Change<Spec>>,
}

impl<'a, Spec: EntrySpec> Shelf<'a, Spec> {
    fn new(stored: Vec<&'a Arc<Entry<Spec>>>) -> Self {
        let ours = stored.into_iter().filter(|entry| is_owned(entry) || has_derived_name(entry));
        Self { unmatched: ours.map(|entry| (entry.spec.id(), entry)).collect(), changes: Vec::new() }
    }

    fn name_for(&self, wanted: &Entry<Spec>, is_taken: impl Fn(&str) -> bool) -> String {
        match self.unmatched.get(wanted.spec.id()) {
            Some(stored) => stored.name().into(),
            None if is_taken(wanted.name()) => names::broker_qualified(wanted.spec.id(), wanted.spec.broker()),
            None => wanted.name().into(),
        }
    }

    fn want(&mut self, mut wanted: Entry<Spec>) {
        let Some(stored) = self.unmatched.remove(wanted.spec.id()) else {
            return self.changes.push(Change { stored: None, wanted, rewrites: true });
        };
        wanted.spec.keep_settings(&stored.spec);
        let mut labels = stored.metadata.labels.clone().unwrap_or_default();
        labels.extend(wanted.metadata.labels.take().into_iter().flatten());
        wanted.metadata.labels = Some(labels);
        let owners = stored.metadata.owner_references.iter().flatten().filter(|owner| owner.controller != Some(true));
        wanted.metadata.owner_references.get_or_insert_default().extend(owners.cloned());

        let rewrites = wanted.spec != stored.spec
            || wanted.metadata.labels != stored.metadata.labels
            || wanted.metadata.owner_references != stored.metadata.owner_references;
        if rewrites || wanted.status != stored.status {
            self.changes.push(Change { stored: Some(stored.clone()), wanted, rewrites });
        }
    }

    fn retire_the_rest(mut self, is_frozen: impl Fn(&Entry<Spec>) -> bool) -> Vec<Change<Spec>> {
        for stored in self.unmatched.into_values() {
            if is_managed(stored) && !stored.status.removed_from_broker_catalog && !is_frozen(stored) {
                let mut wanted = Entry::clone(stored);
                wanted.status.removed_from_broker_catalog = true;
                self.changes.push(Change { stored: Some(stored.clone()), wanted, rewrites: false });
            }
        }
        self.changes
    }
}
