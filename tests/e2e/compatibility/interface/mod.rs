//! What users and their scripts rely on: CRDs, chart values, commands, flags, metrics and JSON output.

pub mod commands;
mod narrowing;
pub mod output;
pub mod schemas;

use std::{collections::BTreeMap, fs};

use catalog_tests::{generate, operator_chart, programs, workspace};
use serde_json::Value;

use self::narrowing::narrowings;
use super::{CORRECTIONS, fixtures};

/// Each field, flag or metric by its full name, with an object that describes it in JSON Schema's keywords.
pub type Interface = BTreeMap<String, Value>;

fn recorded(fixture: &str) -> Interface {
    fixtures::read(fixture).into_iter().collect()
}

#[track_caller]
pub fn assert_kept(fixture: &str, current: &Interface) {
    assert_no_narrowing(&recorded(fixture), current);
}

#[track_caller]
fn assert_no_narrowing(old: &Interface, current: &Interface) {
    let mut found = narrowings(old, current);
    found.retain(|narrowing| !CORRECTIONS.contains(&narrowing.as_str()));
    assert!(found.is_empty(), "release 0.4.0 offered more:\n{}", found.join("\n"));
}

#[test]
fn no_crd_is_narrowed() {
    let mut current = generate::template("catalog", "catalog", 34, &[]).unwrap();
    current.push(serde_json::from_slice(&fs::read(operator_chart().join("generated/crd.json")).unwrap()).unwrap());
    assert_no_narrowing(&schemas::crds(&fixtures::read("crds")), &schemas::crds(&current));
}

#[test]
fn no_chart_value_is_narrowed() {
    assert_kept("chart-values", &schemas::chart_values(workspace()));
}

#[tokio::test]
async fn no_command_or_flag_is_narrowed() {
    assert_kept("commands", &commands::of(&programs()).await);
}
