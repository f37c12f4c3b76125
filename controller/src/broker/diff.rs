//! What has to be written for a broker's classes and plans to match its catalog. Pure.

mod inheritance;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use catalog_api::{AdminSettings, Broker, Class, ClassSpec, Plan, PlanSpec, SavedSettings, Scope, names};
use catalog_rules::catalog::Listing;
use catalog_rules::offerings::Offerings;
use catalog_rules::parameters::schema_errors;
use catalog_rules::schema::Schemas;
use inheritance::Inheritance;
pub use inheritance::snapshot;

use super::entry::{Change, Entry, EntrySpec};

pub struct Changes {
    pub classes: Vec<Change<ClassSpec>>,
    pub plans: Vec<Change<PlanSpec>>,
}

pub fn changes(listing: Listing, broker: &Broker, offerings: &Offerings, schemas: &Schemas) -> Changes {
    let namespace = broker.namespace();
    // An entry that has become unreadable has not left the catalog, so it stays as it is.
    let unreadable: HashSet<_> = listing.skipped.iter().filter_map(|skipped| skipped.id.as_deref()).collect();

    let inheritance = Inheritance::new(&listing, broker, offerings);

    let mut classes = Shelf::new(offerings.classes_of_broker(namespace, broker.name()));
    let mut class_names = HashMap::new();
    // By object name: the external name that each class had before, under which its plans' settings are known.
    let mut earlier_names = HashMap::new();
    for mut class in listing.classes {
        let name = classes.name_for(&class, |name| offerings.class(namespace, name).is_some());
        let own_plans = listing.plans.iter().filter(|plan| plan.class_name() == class.name());
        let plan_ids = own_plans.map(|plan| plan.spec.external_id.clone()).collect();
        let source = inheritance.source(&SavedSettings::of_class(&class, plan_ids));
        let earlier_name = source.map_or(&class.spec.external_name, |source| &source.external_name);
        earlier_names.insert(name.clone(), earlier_name.clone());
        class_names.insert(class.name().to_owned(), name.clone());
        class.metadata.name = Some(name);
        classes.want(class, |_| source);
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
        plans.want(plan, |plan| {
            let class = earlier_names.get(plan.class_name()).map_or("", String::as_str);
            inheritance.source(&SavedSettings::of_plan(plan, class))
        });
    }
    let plan_is_frozen = |plan: &Plan| {
        unreadable.contains(plan.spec.id())
            || offerings.class(namespace, plan.class_name()).is_some_and(|class| frozen(class))
    };
    Changes { classes: classes.retire_the_rest(frozen), plans: plans.retire_the_rest(plan_is_frozen) }
}

/// Whether the controller made it, as opposed to a user. The Go release gave namespaced entries no owner.
pub fn is_managed<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    entry.is_owned() || (entry.scope() == Scope::Namespaced && is_relisted(entry))
}

fn is_relisted<Spec: EntrySpec>(entry: &Entry<Spec>) -> bool {
    entry.is_from_catalog(entry.spec.id(), entry.spec.broker())
}

/// One broker's classes, or its plans.
struct Shelf<'a, Spec> {
    /// By id. What is left at the end is no longer offered.
    unmatched: HashMap<&'a str, &'a Arc<Entry<Spec>>>,
    changes: Vec<Change<Spec>>,
}

impl<'a, Spec: EntrySpec> Shelf<'a, Spec> {
    fn new(stored: Vec<&'a Arc<Entry<Spec>>>) -> Self {
        let ours = stored.into_iter().filter(|entry| is_relisted(entry));
        Self { unmatched: ours.map(|entry| (entry.spec.id(), entry)).collect(), changes: Vec::new() }
    }

    fn name_for(&self, wanted: &Entry<Spec>, is_taken: impl Fn(&str) -> bool) -> String {
        match self.unmatched.get(wanted.spec.id()) {
            Some(stored) => stored.name().into(),
            None if is_taken(wanted.name()) => names::broker_qualified(wanted.spec.id(), wanted.spec.broker()),
            None => wanted.name().into(),
        }
    }

    /// `source` is asked only about an entry that is new, or is back in the catalog.
    fn want<'s>(&mut self, listed: Entry<Spec>, source: impl FnOnce(&Entry<Spec>) -> Option<&'s SavedSettings>) {
        let stored = self.unmatched.remove(listed.spec.id()).cloned();
        let inherited = match &stored {
            Some(stored) if !stored.status.removed_from_broker_catalog => stored.admin_settings(),
            _ => source(&listed).map_or_else(AdminSettings::default, |source| source.settings.clone()),
        };
        let change = Change::List { listed: listed.into(), inherited: inherited.into(), stored };
        self.changes.extend(Some(change).filter(Change::is_needed));
    }

    fn retire_the_rest(mut self, is_frozen: impl Fn(&Entry<Spec>) -> bool) -> Vec<Change<Spec>> {
        let rest = self.unmatched.into_values().filter(|stored| is_managed(stored) && !is_frozen(stored));
        self.changes.extend(rest.map(|stored| Change::Retire { stored: stored.clone() }).filter(Change::is_needed));
        self.changes
    }
}
