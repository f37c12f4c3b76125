//! Finds the admin's settings that a class or plan gets when it is created, or returns to the catalog.

use std::collections::{BTreeMap, BTreeSet};

use catalog_api::{Broker, OfferingKind, SavedSettings, SettingsSnapshot};
use catalog_rules::catalog::Listing;
use catalog_rules::offerings::Offerings;

use super::entry::is_relisted;

pub fn snapshot(broker: &Broker, offerings: &Offerings) -> SettingsSnapshot {
    let (namespace, name) = (broker.namespace(), broker.name());
    let classes = offerings.classes_of_broker(namespace, name).into_iter().map(|class| &**class);
    let plans = offerings.plans_of_broker(namespace, name).into_iter().map(|plan| &**plan);
    // A class or plan that a person made may have the id of one of the broker's, and a relist never creates it.
    let (classes, plans) = (classes.filter(|class| is_relisted(class)), plans.filter(|plan| is_relisted(plan)));
    SettingsSnapshot::new(&broker.status.saved_settings, classes, plans)
}

pub struct Inheritance {
    known: SettingsSnapshot,
    listed: BTreeMap<OfferingKind, BTreeSet<String>>,
}

impl Inheritance {
    pub fn new(listing: &Listing, broker: &Broker, offerings: &Offerings) -> Self {
        let classes = listing.classes.iter().map(|class| class.spec.external_id.clone()).collect();
        let plans = listing.plans.iter().map(|plan| plan.spec.external_id.clone()).collect();
        let listed = [(OfferingKind::Class, classes), (OfferingKind::Plan, plans)].into();
        Self { known: snapshot(broker, offerings), listed }
    }

    /// The most recent record of the same service or plan, under this id or another.
    pub fn source(&self, desired: &SavedSettings) -> Option<&SavedSettings> {
        let is_owned_by = |known: &SavedSettings| known.key() == desired.key();
        let candidates = self.known.entries().filter(|known| is_owned_by(known) || known.matches(desired));
        candidates.min_by_key(|known| {
            // A match that is still listed under its own id is another offering, which only once had this name or plan.
            let is_another = !is_owned_by(known) && self.listed[&known.kind].contains(&known.external_id);
            let has_other_name = known.external_name != desired.external_name;
            (is_another, known.superseded, !is_owned_by(known), has_other_name, known.settings.is_empty())
        })
    }
}
