//! The copy of admins' settings in a broker's status, which outlasts its classes and plans.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AdminSettings, Class, Plan};
use crate::values::is_default;

/// The most that `status.savedSettings` holds, as JSON. The whole status is written at each relist.
pub const MAX_SAVED_SETTINGS_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum OfferingKind {
    #[default]
    Class,
    Plan,
}

/// The admin settings of one class or plan, and the fields that identify it if its id changes. The list holds up to 256
/// KiB.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedSettings {
    /// Whether it is a class or a plan.
    pub kind: OfferingKind,
    /// The broker's id of the class or plan.
    #[serde(rename = "externalID")]
    pub external_id: String,
    /// The name by which people order it.
    pub external_name: String,
    /// Of a plan: the object name of its class.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub class_name: String,
    /// Of a plan: the name by which people order its class.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub class_external_name: String,
    /// Of a class: the broker's ids of its plans.
    #[serde(rename = "planIDs", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub plan_ids: BTreeSet<String>,
    /// The broker has since listed it under another id, whose settings are more recent.
    #[serde(skip_serializing_if = "is_default")]
    pub superseded: bool,
    /// The admin settings.
    pub settings: AdminSettings,
}

impl SavedSettings {
    pub fn of_class(class: &Class, plan_ids: BTreeSet<String>) -> Self {
        Self {
            kind: OfferingKind::Class,
            external_id: class.spec.external_id.clone(),
            external_name: class.spec.external_name.clone(),
            plan_ids,
            settings: class.admin_settings(),
            ..Self::default()
        }
    }

    pub fn of_plan(plan: &Plan, class_external_name: &str) -> Self {
        Self {
            kind: OfferingKind::Plan,
            external_id: plan.spec.external_id.clone(),
            external_name: plan.spec.external_name.clone(),
            class_name: plan.class_name().into(),
            class_external_name: class_external_name.into(),
            settings: plan.admin_settings(),
            ..Self::default()
        }
    }

    pub fn key(&self) -> (OfferingKind, &str) {
        (self.kind, &self.external_id)
    }

    /// Whether they are the same service or plan, whatever their ids.
    pub fn matches(&self, other: &Self) -> bool {
        let has_same_name = self.external_name == other.external_name;
        match (self.kind, other.kind) {
            (OfferingKind::Class, OfferingKind::Class) => has_same_name || !self.plan_ids.is_disjoint(&other.plan_ids),
            (OfferingKind::Plan, OfferingKind::Plan) if has_same_name => {
                self.class_name == other.class_name
                    || (!self.class_external_name.is_empty() && self.class_external_name == other.class_external_name)
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum State {
    Deleted,
    Retired,
    Listed,
}

/// The settings of all of one broker's classes and plans, those with none included.
pub struct SettingsSnapshot(Vec<(State, SavedSettings)>);

impl SettingsSnapshot {
    /// An object that exists is taken as it is now, and `saved` supplies those that are deleted.
    pub fn new<'a>(
        saved: &[SavedSettings],
        classes: impl IntoIterator<Item = &'a Class>,
        plans: impl IntoIterator<Item = &'a Plan>,
    ) -> Self {
        let mut saved: BTreeMap<_, _> = saved.iter().map(|entry| (entry.key(), entry)).collect();
        let classes: BTreeMap<_, _> = classes.into_iter().map(|class| (class.name(), class)).collect();
        let state = |is_retired| if is_retired { State::Retired } else { State::Listed };
        let mut plan_ids = HashMap::<_, BTreeSet<_>>::new();
        let mut entries = Vec::new();
        for plan in plans {
            let earlier = saved.remove(&(OfferingKind::Plan, plan.spec.external_id.as_str()));
            let class = classes.get(plan.class_name()).map(|class| &class.spec.external_name);
            let class = class.or(earlier.map(|earlier| &earlier.class_external_name));
            let mut entry = SavedSettings::of_plan(plan, class.map_or("", String::as_str));
            entry.superseded = earlier.is_some_and(|earlier| earlier.superseded);
            plan_ids.entry(plan.class_name()).or_default().insert(entry.external_id.clone());
            entries.push((state(plan.status.removed_from_broker_catalog), entry));
        }
        for (name, class) in classes {
            let mut entry = SavedSettings::of_class(class, plan_ids.remove(name).unwrap_or_default());
            if let Some(earlier) = saved.remove(&(OfferingKind::Class, class.spec.external_id.as_str())) {
                entry.superseded = earlier.superseded;
                // Plans that are deleted still identify their class.
                if (entry.plan_ids.len() as i64) < class.spec.plan_count.unwrap_or(1) {
                    entry.plan_ids.extend(earlier.plan_ids.iter().cloned());
                }
            }
            entries.push((state(class.status.removed_from_broker_catalog), entry));
        }
        entries.extend(saved.into_values().map(|entry| (State::Deleted, entry.clone())));
        entries.sort_by(|(_, one), (_, other)| one.key().cmp(&other.key()));

        let (mut listed, mut unlisted): (Vec<_>, Vec<_>) =
            entries.iter_mut().partition(|(state, _)| *state == State::Listed);
        listed.iter_mut().for_each(|(_, entry)| entry.superseded = false);
        for (_, entry) in unlisted.iter_mut().filter(|(_, entry)| !entry.superseded) {
            entry.superseded = listed.iter().any(|(_, successor)| successor.matches(entry));
        }
        Self(entries)
    }

    pub fn entries(&self) -> impl Iterator<Item = &SavedSettings> {
        self.0.iter().map(|(_, entry)| entry)
    }

    /// Whether some settings are on no object any more.
    pub fn has_settings_of_deleted(&self) -> bool {
        self.0.iter().any(|(state, entry)| *state == State::Deleted && !entry.settings.is_empty())
    }

    /// What belongs in `status.savedSettings`, and what does not fit there.
    pub fn to_save(&self) -> (Vec<SavedSettings>, Vec<&SavedSettings>) {
        // An entry with no settings is saved only if it would otherwise inherit those of another id.
        let with_settings: Vec<_> = self.0.iter().filter(|(_, entry)| !entry.settings.is_empty()).collect();
        let is_needed = |(state, entry): &&(State, SavedSettings)| {
            !entry.settings.is_empty()
                || with_settings.iter().any(|(other_state, other)| {
                    (*state, *other_state) != (State::Listed, State::Listed) && entry.matches(other)
                })
        };
        let mut needed: Vec<_> = self.0.iter().filter(is_needed).collect();
        // If space is short, deleted objects come first because this is their only copy. Then come defaults and
        // selectors, which affect provisioning.
        needed.sort_by_key(|(state, SavedSettings { settings, .. })| {
            let is_metadata = settings.default_provision_parameters.is_none() && settings.namespace_selector.is_none();
            (*state != State::Deleted, is_metadata)
        });
        let (mut bytes_left, mut saved, mut left_out) = (MAX_SAVED_SETTINGS_BYTES, Vec::new(), Vec::new());
        for (_, entry) in needed {
            match bytes_left.checked_sub(serde_json::json!(entry).to_string().len() + 1) {
                Some(rest) => {
                    bytes_left = rest;
                    saved.push(entry.clone());
                }
                None => left_out.push(entry),
            }
        }
        saved.sort_by(|one, other| one.key().cmp(&other.key()));
        (saved, left_out)
    }
}
