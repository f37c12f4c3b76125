//! What has to be written for a broker's classes and plans to match its catalog. Pure.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use catalog_api::{Broker, Class, ClassSpec, GROUP, Plan, PlanSpec, Scope, names};
use catalog_rules::catalog::Listing;
use catalog_rules::offerings::Offerings;
use catalog_rules::parameters::schema_errors;
use catalog_rules::schema::Schemas;

use super::entry::{Change, Entry, EntrySpec};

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

    fn want(&mut self, listed: Entry<Spec>) {
        let stored = self.unmatched.remove(listed.spec.id()).cloned();
        self.changes.extend(Some(Change::List { listed: listed.into(), stored }).filter(Change::is_needed));
    }

    fn retire_the_rest(mut self, is_frozen: impl Fn(&Entry<Spec>) -> bool) -> Vec<Change<Spec>> {
        let rest = self.unmatched.into_values().filter(|stored| is_managed(stored) && !is_frozen(stored));
        self.changes.extend(rest.map(|stored| Change::Retire { stored: stored.clone() }).filter(Change::is_needed));
        self.changes
    }
}
