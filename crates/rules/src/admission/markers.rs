//! Warns of a label or annotation that looks like one of ours and has no effect, because its author may rely on it.

use catalog_api::{GROUP, keys};
use kube::core::ObjectMeta;

use crate::Findings;
use crate::wording::{misspelling_of, nearest, quoted};

/// What users set, and whether it is a label or an annotation.
const MARKERS: [(&str, &str); 7] = [
    (keys::PROTECTED, "label"),
    (keys::PAUSED, "annotation"),
    (keys::ABANDON, "annotation"),
    (keys::ADOPT, "annotation"),
    (keys::AUTHORIZE, "annotation"),
    (keys::REVOKE, "annotation"),
    (keys::UNDELETE, "annotation"),
];
/// The prefixes that people write for ours from memory.
const PREFIXES: [&str; 3] = [GROUP, "servicecatalog.io", "servicecatalog"];

pub(super) fn check(metadata: &ObjectMeta) -> Findings {
    let mut found = Findings::default();
    for (place, entries) in [("label", &metadata.labels), ("annotation", &metadata.annotations)] {
        for (key, value) in entries.iter().flatten() {
            let Some((meant, its_place)) = meaning_of(key) else { continue };
            let field = format!("metadata.{place}s");
            if (key.as_str(), place) != (meant, its_place) {
                found.warn(field, format!("{} has no effect; did you mean the {its_place} {meant}?", quoted(key)));
            } else if meant == keys::PROTECTED && !matches!(value.as_str(), "true" | "false") {
                found.warn(field, format!("only the label {meant}=true protects an instance"));
            }
        }
    }
    found
}

fn meaning_of(key: &str) -> Option<(&'static str, &'static str)> {
    let (prefix, name) = key.split_once('/')?;
    misspelling_of(prefix, PREFIXES)?;
    let name_of = |marker: &'static str| &marker[GROUP.len() + 1..];
    let meant = nearest(name, MARKERS.map(|(marker, _)| name_of(marker)))?;
    MARKERS.into_iter().find(|(marker, _)| name_of(marker) == meant)
}

#[cfg(test)]
mod tests {
    use catalog_api::{Scope, names};

    use super::*;

    #[test]
    fn only_a_near_miss_is_taken_for_a_marker() {
        for key in [
            "servicecatalog.k8s.io/protect",
            "servicecatalog.k8s.io/Protection",
            "servicecatalog.io/protected",
            "service-catalog.k8s.io/protected",
            "servicecatalogue.k8s.io/protect",
        ] {
            assert_eq!(meaning_of(key), Some((keys::PROTECTED, "label")), "{key}");
        }
        let written_by_us = [
            keys::ORIGIN,
            keys::SIGNATURE,
            keys::CREDENTIAL_IDS,
            keys::FIRST_SECRET_FORMAT,
            keys::DECIDE,
            keys::DECISION,
            keys::DELETE_NOW,
            keys::ROTATION_BATCH,
        ];
        let references =
            Scope::BOTH.into_iter().flat_map(|scope| [names::class_label(scope), names::plan_label(scope)]);
        for key in written_by_us.into_iter().chain(references).chain(["protected", "example.com/protected"]) {
            assert_eq!(meaning_of(key), None, "{key}");
        }
    }
}
