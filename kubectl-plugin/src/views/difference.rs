//! What an update changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::terminal::{Color, Page};

/// A `-` line for each old value and a `+` line for each new one, by dotted path.
pub fn between(before: &Value, after: &Value) -> Page {
    let (before, after, mut page) = (leaves(before), leaves(after), Page::default());
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(path), after.get(path));
        for (sign, color, value) in [('-', Color::Red, old), ('+', Color::Green, new)] {
            if let Some(value) = value.filter(|_| old != new) {
                page.line(color.of(format!("{sign} {path}: {value}")));
            }
        }
    }
    page
}

fn leaves(root: &Value) -> BTreeMap<String, &Value> {
    let mut pending: Vec<_> = root.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value)).collect();
    let mut leaves = BTreeMap::new();
    while let Some((path, value)) = pending.pop() {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => pending.extend(fields.iter().map(|(key, value)| (format!("{path}.{key}"), value))),
            None => _ = leaves.insert(path, value),
        }
    }
    leaves
}
