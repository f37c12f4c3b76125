//! The recorded files. Each holds one JSON value a line, which keeps it small and easy to search.

use std::{fs, path::PathBuf};

use serde::{Serialize, de::DeserializeOwned};

fn path(name: &str) -> PathBuf {
    catalog_tests::workspace().join(format!("tests/e2e/compatibility/0.4.0/{name}.jsonl"))
}

pub fn read<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let lines = fs::read_to_string(path(name)).unwrap();
    assert!(!lines.is_empty(), "the fixture {name} is empty");
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn write(name: &str, values: impl IntoIterator<Item: Serialize>) {
    let lines: String = values.into_iter().map(|value| serde_json::to_string(&value).unwrap() + "\n").collect();
    fs::write(path(name), lines).unwrap();
}
