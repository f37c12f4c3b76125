//! A match as kubectl prints it.

use catalog_api::checksum::{Integers, go_json};
use serde_json::Value;

pub fn print(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if !number.is_i64() => number.as_f64().map_or_else(|| number.to_string(), float),
        other => go_json(&as_decoded(other), Integers::Exact),
    }
}

/// kubectl holds an integer that is too large for 64 signed bits as a float.
fn as_decoded(value: &Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => number.as_f64().into(),
        Value::Array(items) => items.iter().map(as_decoded).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.as_str(), as_decoded(member))).collect(),
        other => other.clone(),
    }
}

/// Go's `%v` uses an exponent, of two digits at least, below 0.0001 and from a million up.
fn float(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
