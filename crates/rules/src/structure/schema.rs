//! The part of a CRD's schema that the API server validates a spec against, applied before the API server does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use catalog_api::crd;
use serde::Deserialize;
use serde_json::Value;

use super::MAX_ERRORS;
use crate::Findings;
use crate::wording::{list, printable, type_of};

/// Descriptions and the schema of the status are left out, which keeps these schemas small.
static SPECS: LazyLock<BTreeMap<String, Schema>> = LazyLock::new(|| {
    let entry = |definition: Value| {
        let kind = definition["spec"]["names"]["kind"].as_str()?.to_owned();
        Some((kind, Schema::deserialize(spec_schema(&definition)).ok()?))
    };
    crd::all().filter_map(entry).collect()
});

fn spec_schema(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    r#type: String,
    format: String,
    nullable: bool,
    r#enum: Vec<Value>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    required: Vec<String>,
    /// The fields of a struct. A map and a free-form object have none, and take any key.
    pub(super) properties: BTreeMap<String, Schema>,
    additional_properties: Option<Box<Schema>>,
    pub(super) items: Option<Box<Schema>>,
}

impl Schema {
    pub fn of_spec(kind: &str) -> Option<&'static Self> {
        SPECS.get(kind)
    }

    /// Removes the fields that are null and may not be. The API server does so itself, except in a server-side apply,
    /// where it would answer them with 422.
    pub fn drop_nulls(&self, value: &mut Value) {
        match (value, &self.items) {
            (Value::Object(fields), _) => fields.retain(|name, field| {
                let Some(schema) = self.field(name) else { return true };
                schema.drop_nulls(field);
                schema.nullable || !field.is_null()
            }),
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.drop_nulls(item)),
            _ => {}
        }
    }

    /// Follows the API server's validation ratcheting: a value that equals the stored one passes, and all items of a
    /// changed list are checked again. It stops at [`MAX_ERRORS`].
    pub fn check(&self, value: &Value, stored: Option<&Value>, path: &str, found: &mut Findings) {
        if found.errors.len() >= MAX_ERRORS || stored == Some(value) || self.nullable && value.is_null() {
            return;
        }
        if let Some(message) = self.mismatch(value) {
            return found.invalid(printable(path, 200), message);
        }
        match (value, &self.items) {
            (Value::Object(fields), _) => {
                for name in self.required.iter().filter(|name| !fields.contains_key(*name)) {
                    found.required(printable(&field_path(path, name), 200), "must be set");
                }
                for (name, field) in fields {
                    if let Some(schema) = self.field(name) {
                        let stored = stored.and_then(|stored| stored.get(name));
                        schema.check(field, stored, &field_path(path, name), found);
                    }
                }
            }
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter().enumerate() {
                    schema.check(item, None, &format!("{path}[{index}]"), found);
                }
            }
            _ => {}
        }
    }

    /// Leaves only the constraints on names, types and enums.
    pub fn drop_limits(&mut self) {
        (self.format, self.minimum, self.maximum, self.required) = Default::default();
        let elements = [&mut self.items, &mut self.additional_properties].into_iter().flatten().map(Box::as_mut);
        self.properties.values_mut().chain(elements).for_each(Self::drop_limits);
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.additional_properties.as_deref())
    }

    /// The message never repeats the value, which may be a password in the wrong place.
    fn mismatch(&self, value: &Value) -> Option<String> {
        let actual = if value.is_i64() && self.r#type == "integer" { "integer" } else { type_of(value) };
        if !self.r#type.is_empty() && actual != self.r#type {
            let hint = match (self.r#type.as_str(), value) {
                ("string", Value::Bool(_) | Value::Number(_)) => "; put it in quotes",
                ("integer" | "number" | "boolean", Value::String(_)) => "; leave out any quotes",
                _ => "",
            };
            return Some(format!("must be of type {}, not {actual}{hint}", self.r#type));
        }
        if !self.r#enum.is_empty() && !self.r#enum.contains(value) {
            return Some(format!("must be one of {}", list(&self.r#enum)));
        }
        if let Some(text) = value.as_str().filter(|_| self.format == "byte") {
            let is_base64 = !text.is_empty() && BASE64_STANDARD.decode(text).is_ok();
            return (!is_base64).then(|| "must be base64 and not empty; leave it out to have none".into());
        }
        let number = value.as_f64()?;
        let is_32_bits = self.format == "int32";
        let minimum = self.minimum.or(is_32_bits.then_some(i32::MIN.into())).filter(|minimum| number < *minimum);
        let maximum = self.maximum.or(is_32_bits.then_some(i32::MAX.into())).filter(|maximum| number > *maximum);
        minimum
            .map(|limit| format!("must be at least {limit}"))
            .or(maximum.map(|limit| format!("must be at most {limit}")))
    }
}

pub(super) fn field_path(parent: &str, name: &str) -> String {
    // Messages show less than this, and a long key would be copied for each value under it.
    let name = &name[..name.floor_char_boundary(1024)];
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assert_understood(schema: &Value, path: &str) {
        for (keyword, value) in schema.as_object().unwrap() {
            match keyword.as_str() {
                "properties" => {
                    for (name, field) in value.as_object().unwrap() {
                        assert_understood(field, &format!("{path}.{name}"));
                    }
                }
                "items" | "additionalProperties" => assert_understood(value, path),
                "format" if schema["type"] == "integer" || value == "byte" || value == "double" => {}
                "type" | "nullable" | "enum" | "minimum" | "maximum" | "required" => {}
                "description" | "x-kubernetes-preserve-unknown-fields" | "x-kubernetes-map-type" => {}
                _ => {
                    panic!("{path} has {keyword}: {value}; check it in `Schema`, or a forced apply deletes the object")
                }
            }
        }
    }

    #[test]
    fn every_constraint_in_the_definitions_is_checked() {
        for definition in crd::all() {
            let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
            assert_understood(spec_schema(&definition), kind);
            assert!(Schema::of_spec(kind).is_some(), "{kind}");
        }
    }

    fn errors(value: Value, stored: Value) -> Vec<String> {
        let schema = json!({"type": "object", "properties": {
            "count": {"type": "integer", "format": "int32", "minimum": 0},
            "names": {"type": "array", "items": {"type": "string"}},
        }});
        let mut found = Findings::default();
        Schema::deserialize(schema).unwrap().check(&value, Some(&stored), "spec", &mut found);
        found.errors.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_check_stops_at_the_most_errors_that_are_shown() {
        assert_eq!(errors(json!({"names": vec![0; 10_000]}), Value::Null).len(), MAX_ERRORS);
    }

    #[test]
    fn a_number_is_held_to_its_range() {
        assert_eq!(errors(json!({"count": -1}), json!({})), ["spec.count: must be at least 0"]);
        assert_eq!(errors(json!({"count": 1_i64 << 31}), json!({})), ["spec.count: must be at most 2147483647"]);
        assert!(errors(json!({"count": i32::MAX}), json!({})).is_empty());
    }

    #[test]
    fn a_stored_fault_passes_until_its_list_changes() {
        let stored = json!({"names": [null]});
        assert!(errors(json!({"names": [null], "count": 1}), stored.clone()).is_empty());
        assert_eq!(errors(json!({"names": [null, "a"]}), stored), ["spec.names[0]: must be of type string, not null"]);
    }
}
