//! Object names and labels, byte for byte those of the Go release.

use std::collections::BTreeMap;
use std::fmt::Write;

use md5::Md5;
use sha2::{Digest, Sha224};

use crate::{Class, Instance, Object, OfferingStatus, Plan, Scope};

const MAX_NAME: usize = 63;

/// The object name of the class or plan with this OSB id. `z` is the escape character.
pub fn object_name(external_id: &str) -> String {
    let last = external_id.chars().count().saturating_sub(1);
    let mut name = String::new();
    let mut previous_kept = None;
    for (position, character) in external_id.chars().enumerate() {
        let inside = position != 0 && position != last;
        let kept = match character {
            'a'..='y' | '0'..='9' => true,
            '.' => inside && !matches!(previous_kept, Some('.' | '-')),
            '-' => inside && previous_kept != Some('.'),
            _ => false,
        };
        if kept {
            name.push(character);
        } else {
            let _ = write!(name, "z{:x}z", u32::from(character));
        }
        previous_kept = kept.then_some(character);
    }
    if name.len() <= MAX_NAME {
        return name;
    }
    format!("{}-{}", prefix(&name, 30), hex::encode(Md5::digest(external_id)))
}

/// The object name to use when another broker in the same scope already holds [`object_name`].
pub fn broker_qualified(external_id: &str, broker: &str) -> String {
    let suffix = label_value(&format!("{broker}/{external_id}"));
    format!("{}-{}", prefix(&object_name(external_id), MAX_NAME - 13), &suffix[..12])
}

impl<Spec> Object<Spec, OfferingStatus> {
    /// Whether the object's name is derived from this OSB id. Old releases did not escape the id.
    pub fn has_derived_name(&self, id: &str, broker: &str) -> bool {
        let name = self.name();
        name == id || name == object_name(id) || name == broker_qualified(id, broker)
    }

    /// Whether a relist manages this object as the catalog entry with this id. It ignores a copy that a user made.
    pub fn is_from_catalog(&self, id: &str, broker: &str) -> bool {
        self.is_owned() || self.has_derived_name(id, broker)
    }
}

fn prefix(name: &str, length: usize) -> &str {
    let cut = &name[..name.len().min(length)];
    cut.strip_suffix('.').unwrap_or(cut)
}

/// A field's value as a label: its SHA-224.
pub fn label_value(field: &str) -> String {
    hex::encode(Sha224::digest(field))
}

pub const EXTERNAL_ID_LABEL: &str = "servicecatalog.k8s.io/spec.externalID";
pub const EXTERNAL_NAME_LABEL: &str = "servicecatalog.k8s.io/spec.externalName";

pub fn broker_label(scope: Scope) -> &'static str {
    scope.pick("servicecatalog.k8s.io/spec.clusterServiceBrokerName", "servicecatalog.k8s.io/spec.serviceBrokerName")
}

pub fn class_label(scope: Scope) -> &'static str {
    scope.pick(
        "servicecatalog.k8s.io/spec.clusterServiceClassRef.name",
        "servicecatalog.k8s.io/spec.serviceClassRef.name",
    )
}

pub fn plan_label(scope: Scope) -> &'static str {
    scope
        .pick("servicecatalog.k8s.io/spec.clusterServicePlanRef.name", "servicecatalog.k8s.io/spec.servicePlanRef.name")
}

pub fn class_labels(class: &Class) -> BTreeMap<String, String> {
    hashed([
        (EXTERNAL_ID_LABEL, class.spec.external_id.as_str()),
        (EXTERNAL_NAME_LABEL, &class.spec.external_name),
        (broker_label(class.scope()), class.broker_name()),
    ])
}

pub fn plan_labels(plan: &Plan) -> BTreeMap<String, String> {
    hashed([
        (EXTERNAL_ID_LABEL, plan.spec.external_id.as_str()),
        (EXTERNAL_NAME_LABEL, &plan.spec.external_name),
        (broker_label(plan.scope()), plan.broker_name()),
        (class_label(plan.scope()), plan.class_name()),
    ])
}

/// One label for each ref that is set.
pub fn instance_labels(instance: &Instance) -> BTreeMap<String, String> {
    let refs = Scope::BOTH.into_iter().flat_map(|scope| {
        [(class_label(scope), instance.spec.class_ref(scope)), (plan_label(scope), instance.spec.plan_ref(scope))]
    });
    hashed(refs.filter_map(|(key, name)| Some((key, name?))))
}

fn hashed<'a>(fields: impl IntoIterator<Item = (&'static str, &'a str)>) -> BTreeMap<String, String> {
    fields.into_iter().map(|(key, field)| (key.into(), label_value(field))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn object_names_are_those_of_the_go_release() {
        for (id, name) in [
            ("86064792-7ea2-467b-af93-ac9694d96d52", "86064792-7ea2-467b-af93-ac9694d96d52"),
            ("Plan_Large.z", "z50zlanz5fzz4czarge.z7az"),
            ("café", "cafze9z"),
            ("-a..b-.c.-d-", "z2dza.z2ezb-z2ezc.z2dzdz2dz"),
            ("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "z41zz42zz43zz44zz45zz46zz47zz4-437bba8e0bf58337674f4539e75186ac"),
        ] {
            assert_eq!(object_name(id), name);
        }
    }

    #[test]
    fn label_values_are_those_of_the_go_release() {
        assert_eq!(label_value("demo-db"), "adb38d1f500477322673dddc5466aa4a20155ca5f6b054c83f9c5f36");
    }

    #[test]
    fn every_id_gives_valid_names_that_differ_by_broker() {
        let alphabet: Vec<char> = "aaab0z.-.-_É ".chars().collect();
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let id: String = (0..dice.usize(1..80)).map(|_| alphabet[dice.usize(..alphabet.len())]).collect();
            let names = [object_name(&id), broker_qualified(&id, "one"), broker_qualified(&id, "two")];
            assert!(names[0] != names[1] && names[1] != names[2], "{id}");
            for name in names {
                let valid_part = |part: &str| {
                    !part.is_empty()
                        && part.trim_matches('-') == part
                        && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
                };
                assert!(name.len() <= MAX_NAME && name.split('.').all(valid_part), "{id} gave {name}");
            }
        }
    }
}
