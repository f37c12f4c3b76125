//! A match as text.

use serde_json::Value;

pub fn print(value: &Value) -> String {
    match value {
        Value::Number(number) if !number.is_i64() => number.as_f64().map_or_else(|| number.to_string(), float),
        other => go_notation(other),
    }
}

/// Today's kubectl prints a list, an object and null as JSON. The Go release printed them in Go's notation, and the
/// Secrets of existing bindings must keep their values.
fn go_notation(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::Array(items) => format!("[{}]", items.iter().map(go_notation).collect::<Vec<_>>().join(" ")),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| *key);
            let members: Vec<_> = members.iter().map(|(key, value)| format!("{key}:{}", go_notation(value))).collect();
            format!("map[{}]", members.join(" "))
        }
        plain => crate::credentials::stored_form(plain),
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
