//! The parameter checksum and its JSON encoding. Both match the Go release byte for byte.

use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

use crate::{JsonObject, SigningKey};

const KEYED: &str = "hmac-sha256:";

/// `None` for no parameters.
pub fn parameters(parameters: &JsonObject) -> Option<String> {
    (!parameters.is_empty()).then(|| hex::encode(Sha256::digest(go_object(parameters, Integers::ThroughFloat))))
}

/// Keys a checksum, so that it cannot be used to guess the parameters. It is derived from the plain checksum, so a
/// stored one can be converted without the parameters. An empty or already keyed checksum is returned unchanged.
pub fn keyed(checksum: &str, key: &SigningKey) -> String {
    if checksum.is_empty() || checksum.starts_with(KEYED) {
        return checksum.into();
    }
    format!("{KEYED}{}", key.sign(&[checksum]))
}

/// Whether `checksum`, plain or keyed, is that of `values`.
pub fn matches(checksum: &str, values: &JsonObject, key: &SigningKey) -> bool {
    keyed(checksum, key) == keyed(&parameters(values).unwrap_or_default(), key)
}

/// How to encode an integer that a 64-bit float cannot hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Integers {
    Exact,
    ThroughFloat,
}

/// JSON as Go writes it: sorted keys, HTML characters escaped, floats in their shortest form.
pub fn go_json(value: &Value, integers: Integers) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(number) => go_number(number, integers),
        Value::String(text) => go_string(text),
        Value::Object(object) => go_object(object, integers),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| go_json(item, integers)).collect::<Vec<_>>().join(","))
        }
    }
}

fn go_object(object: &JsonObject, integers: Integers) -> String {
    // A map keeps insertion order if any crate in the build enables serde_json's `preserve_order`.
    let mut entries: Vec<_> = object.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    let members = entries.iter().map(|(key, value)| format!("{}:{}", go_string(key), go_json(value, integers)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn go_string(text: &str) -> String {
    let mut json = Value::from(text).to_string();
    for character in ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().filter(|character| text.contains(*character)) {
        json = json.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    json
}

fn go_number(number: &Number, integers: Integers) -> String {
    match number.as_f64().filter(|_| number.is_f64() || integers == Integers::ThroughFloat) {
        None => number.to_string(),
        Some(float) if float.abs() >= 1e21 => format!("{float:e}").replace('e', "e+"),
        Some(float) if float != 0.0 && float.abs() < 1e-6 => format!("{float:e}"),
        Some(float) => float.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_are_those_of_the_go_release() {
        for (json, checksum) in [
            (
                r#"{"b":{"y":[1,true,null],"x":"1"},"a":"x","B":2}"#,
                "810e50bd6a2058a66a9f73b3582b9f2e6ca2ec0e9777750f2e8b2e7a59c4558b",
            ),
            (
                r#"{"name":"café ☕ 😀","q":"a<b>&c"}"#,
                "2ac8789cb3e41501f37576ca3745d5cee860a878f8da02b0828c40e3cde079e5",
            ),
            (
                r#"{"f":1.0,"big":9007199254740993,"e":1e21,"s":1e-7,"z":-0.0,"m":1e6,"u":0.000001,"h":1e20}"#,
                "09274a90732b4242ff128701f4e7af6aaa157dc192f8fe6812b61552499e8e84",
            ),
        ] {
            assert_eq!(parameters(&serde_json::from_str(json).unwrap()).as_deref(), Some(checksum), "{json}");
        }
        assert_eq!(parameters(&JsonObject::new()), None);
    }

    #[test]
    fn a_keyed_checksum_matches_only_under_its_key_and_a_plain_one_under_any() {
        let values: JsonObject = serde_json::from_str(r#"{"password":"hunter2"}"#).unwrap();
        let (plain, key, other) = (parameters(&values).unwrap(), SigningKey::new("one"), SigningKey::new("two"));
        let stored = keyed(&plain, &key);
        assert_eq!(keyed(&stored, &key), stored);
        assert!(matches(&stored, &values, &key) && matches(&plain, &values, &other));
        assert!(!matches(&stored, &values, &other) && !matches(&stored, &JsonObject::new(), &key));
    }

    #[test]
    fn control_characters_are_escaped_and_integers_can_stay_exact() {
        let value = serde_json::json!(["\n\u{1}\u{8}\u{7f}/\u{2028}", 9007199254740993_u64]);
        assert_eq!(go_json(&value, Integers::Exact), "[\"\\n\\u0001\\b\u{7f}/\\u2028\",9007199254740993]");
    }
}
