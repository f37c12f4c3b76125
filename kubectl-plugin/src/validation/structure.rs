//! What the API server checks before admission: the kind, and each field's name and type.

use std::sync::LazyLock;

use catalog_api::{API_VERSION, GROUP, crd};
use catalog_rules::{
    Findings, syntax,
    wording::{did_you_mean, misspelling_of, nearest, quoted, quoted_list, type_of},
};
use serde_json::{Value, json};

pub struct Kind {
    pub name: String,
    is_namespaced: bool,
    schema: Value,
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| crd::all().into_iter().map(Kind::of_definition).collect());

/// The catalog kind of a document, or `None` if it belongs to another API group.
pub fn identify(document: &Value) -> Result<Option<&'static Kind>, Findings> {
    let mut found = Findings::default();
    let text = |field| document[field].as_str().filter(|text| !text.is_empty());
    let (Some(version), Some(name)) = (text("apiVersion"), text("kind")) else {
        let missing = if text("kind").is_none() { "kind" } else { "apiVersion" };
        let keys = document.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let misspelled = misspelling_of(missing, keys).filter(|key| *key != missing);
        found.required(misspelled.unwrap_or(missing), format!("every object needs a field {missing:?}"));
        return Err(found);
    };
    let kind = KINDS.iter().find(|kind| kind.name == name);
    let group = version.split('/').next().unwrap_or_default();
    let is_catalog_group = misspelling_of(group, [GROUP]).is_some() || (kind.is_some() && !group.contains('.'));
    match kind {
        _ if !is_catalog_group => return Ok(None),
        _ if version != API_VERSION => found.invalid("apiVersion", format!("must be {API_VERSION}")),
        Some(kind) => return Ok(Some(kind)),
        None => {
            let hint = did_you_mean(nearest(name, KINDS.iter().map(|kind| kind.name.as_str())));
            found.invalid("kind", format!("{API_VERSION} has no kind {}{hint}", quoted(name)));
        }
    }
    Err(found)
}

impl Kind {
    fn of_definition(mut definition: Value) -> Self {
        let spec = &mut definition["spec"];
        let mut schema = spec["versions"][0]["schema"]["openAPIV3Schema"].take();
        let (text, anything) = (json!({"type": "string"}), json!({}));
        let texts = json!({"type": "object", "additionalProperties": text});
        schema["properties"]["apiVersion"] = text.clone();
        schema["properties"]["kind"] = text.clone();
        schema["properties"]["metadata"] = json!({"type": "object", "properties": {
            "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
            "finalizers": {"type": "array", "items": text}, "ownerReferences": {"type": "array"},
            "uid": text, "resourceVersion": text, "generation": {"type": "integer"}, "selfLink": text,
            "creationTimestamp": text, "deletionTimestamp": text, "deletionGracePeriodSeconds": anything,
            "managedFields": anything,
        }});
        let name = spec["names"]["kind"].as_str().unwrap_or_default().into();
        Self { name, is_namespaced: spec["scope"] == "Namespaced", schema }
    }

    /// Checks, prunes and defaults the object as the API server does. Also returns whether it can be deserialized.
    pub fn check(&self, object: &mut Value, namespace: &str) -> (Findings, bool) {
        let mut walk = Walk { found: Findings::default(), is_readable: true };
        walk.value(object, &self.schema, "");
        if walk.is_readable {
            object.as_object_mut().map(|fields| fields.remove("status"));
            let metadata = &mut object["metadata"];
            let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
            metadata["namespace"] = json!(self.is_namespaced.then(|| own.unwrap_or(namespace)));
            check_metadata(metadata, &mut walk.found);
        }
        (walk.found, walk.is_readable)
    }
}

fn check_metadata(metadata: &Value, found: &mut Findings) {
    match metadata["name"].as_str() {
        None if metadata["generateName"].is_string() => {}
        None => found.required("metadata.name", "every object needs a name"),
        Some(name) if syntax::is_dns_subdomain(name) => {}
        Some(_) => found.invalid("metadata.name", "must be lower-case letters, digits, '-' and '.', at most 253"),
    }
    for entries in ["labels", "annotations"] {
        for (key, value) in metadata[entries].as_object().into_iter().flatten() {
            let field = format!("metadata.{entries}[{key}]");
            let is_key = if entries == "labels" { syntax::is_qualified_name } else { syntax::is_annotation_key };
            if !is_key(key) {
                found.invalid(field, format!("the key must be {}", syntax::QUALIFIED_NAME));
            } else if entries == "labels" && !value.as_str().is_some_and(syntax::is_label_value) {
                found.invalid(field, format!("must be {}", syntax::LABEL_VALUE));
            }
        }
    }
}

struct Walk {
    found: Findings,
    is_readable: bool,
}

impl Walk {
    fn value(&mut self, value: &mut Value, schema: &Value, path: &str) {
        if let Some(message) = mismatch(value, schema) {
            self.is_readable = false;
            return self.found.invalid(path, message);
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, &schema["items"], &format!("{path}[{index}]"));
                }
            }
            Value::Object(fields) if schema["properties"].is_object() => {
                fields.retain(|key, field| {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    match schema["properties"].get(key) {
                        None => self.unknown(key, schema, path),
                        // The API server drops a field that is null.
                        Some(_) if field.is_null() => {}
                        Some(schema) => self.value(field, schema, &path),
                    }
                    schema["properties"].get(key).is_some() && !field.is_null()
                });
            }
            Value::Object(entries) if schema["additionalProperties"].is_object() => {
                entries.retain(|_, entry| !entry.is_null());
                for (key, entry) in entries {
                    self.value(entry, &schema["additionalProperties"], &format!("{path}[{key}]"));
                }
            }
            _ => {}
        }
    }

    fn unknown(&mut self, key: &str, schema: &Value, path: String) {
        let known = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let hint = match schema["properties"]["spec"]["properties"].get(key) {
            Some(_) => " (it belongs under spec: indent it)".into(),
            None => did_you_mean(nearest(key, known)),
        };
        self.found.forbidden(path, format!("unknown field{hint}"));
    }
}

fn mismatch(value: &Value, schema: &Value) -> Option<String> {
    let actual = if value.is_i64() && schema["type"] == "integer" { "integer" } else { type_of(value) };
    let expected = schema["type"].as_str().filter(|expected| *expected != actual);
    let hint = match (expected, value) {
        (Some("string"), Value::Bool(_) | Value::Number(_)) => "; put it in quotes",
        (Some("integer" | "boolean"), Value::String(_)) => "; leave out any quotes",
        _ => "",
    };
    let choices = schema["enum"].as_array().filter(|choices| !choices.contains(value));
    let choices =
        choices.map(|choices| quoted_list(choices.iter().filter_map(Value::as_str).filter(|text| !text.is_empty())));
    let wrong_type = expected.map(|expected| format!("must be of type {expected}, not {actual}{hint}"));
    wrong_type.or(choices.map(|choices| format!("must be one of {choices}")))
}
