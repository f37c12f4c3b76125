//! Field validation and pruning, which the CRDs of brokers, instances and bindings leave to the webhook.

use serde_json::Value;

use super::MAX_ERRORS;
use super::schema::{Schema, field_path};
use crate::Findings;
use crate::wording::{did_you_mean, nearest, printable};

const ROOT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The `CreateOptions` or `UpdateOptions` of a request.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub field_manager: Option<String>,
    pub field_validation: Option<String>,
}

/// Removes every field that `schema` does not name, with an error for each.
pub fn refuse(object: &mut Value, schema: &Schema, found: &mut Findings) {
    Pruner { validation: Some("Strict"), found }.walk(object, schema, &Position::default());
}

/// Removes the unknown fields of `object`, and reports them as the request's `fieldValidation` asks. One that is stored
/// with the same value stays: refusing it would block every update, and pruning it would raise the generation.
pub fn prune(
    object: &mut Value,
    stored: Option<&Value>,
    spec_schema: &Schema,
    options: Option<&Options>,
    managed_fields: &Value,
    found: &mut Findings,
) {
    let manager = options.and_then(|options| options.field_manager.as_deref());
    let is_own_apply = |entry: &&Value| entry["operation"] == "Apply" && entry["manager"].as_str() == manager;
    let mut entries = managed_fields.as_array().into_iter().flatten().filter(is_own_apply);
    let applied = entries.find(|entry| entry.get("subresource").is_none()).map(|entry| &entry["fieldsV1"]);
    let root = Position { path: String::new(), stored: Vec::from_iter(stored), applied };

    let validation = options.and_then(|options| options.field_validation.as_deref());
    let mut pruner = Pruner { validation, found };
    let Some(fields) = object.as_object_mut() else { return };
    fields.retain(|name, value| {
        ROOT_FIELDS.contains(&name.as_str())
            || pruner.keeps(value, &root.field(name), || hint(name, ROOT_FIELDS, Some(spec_schema)))
    });
    if let Some(spec) = fields.get_mut("spec") {
        pruner.walk(spec, spec_schema, &root.field("spec"));
    }
}

/// What was probably meant by an unknown field. `spec` is the schema of the spec, if that is beside the field.
fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>, spec: Option<&Schema>) -> String {
    match spec.and_then(|spec| spec.field(name)) {
        Some(_) => " (it belongs under spec: indent it)".into(),
        None => did_you_mean(nearest(name, known)),
    }
}

#[derive(Default)]
struct Position<'a> {
    path: String,
    /// What the stored object has here. Within a list that is the value of every item, because items may move.
    stored: Vec<&'a Value>,
    /// What the request's field manager owns here through server-side apply. The API server updates `managedFields`
    /// before admission, so a new field is owned in that way only if this request is a server-side apply.
    applied: Option<&'a Value>,
}

impl Position<'_> {
    fn field(&self, name: &str) -> Self {
        // An atomic value is owned as a whole, and its entry lists no fields.
        let is_atomic = |owned: &&Value| owned.as_object().is_some_and(|fields| fields.is_empty());
        Self {
            path: field_path(&self.path, name),
            stored: self.stored.iter().filter_map(|stored| stored.get(name)).collect(),
            applied: self.applied.filter(is_atomic).or_else(|| self.applied?.get(format!("f:{name}"))),
        }
    }

    fn item(&self, index: usize) -> Self {
        let stored = self.stored.iter().filter_map(|stored| stored.as_array()).flatten().collect();
        Self { path: format!("{}[{index}]", self.path), stored, applied: self.applied }
    }
}

struct Pruner<'a> {
    validation: Option<&'a str>,
    found: &'a mut Findings,
}

impl Pruner<'_> {
    fn walk(&mut self, value: &mut Value, schema: &Schema, position: &Position) {
        if position.stored.contains(&&*value) {
            return;
        }
        match (value, &schema.items) {
            (Value::Object(fields), _) => {
                let (known, spec) = (schema.properties.keys().map(String::as_str), schema.properties.get("spec"));
                fields.retain(|name, field| match schema.field(name) {
                    Some(schema) => {
                        self.walk(field, schema, &position.field(name));
                        true
                    }
                    None if schema.properties.is_empty() => true,
                    None => self.keeps(field, &position.field(name), || hint(name, known.clone(), spec)),
                });
            }
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.walk(item, schema, &position.item(index));
                }
            }
            _ => {}
        }
    }

    /// Whether an unknown field stays in the object. One that does not is reported.
    fn keeps(&mut self, value: &Value, position: &Position, hint: impl FnOnce() -> String) -> bool {
        if position.stored.contains(&value) {
            return true;
        }
        // The API server refuses an unknown field in a server-side apply, whatever `fieldValidation` says.
        let is_refused = self.validation == Some("Strict") || position.applied.is_some();
        let reported = if is_refused { self.found.errors.len() } else { self.found.warnings.len() };
        if reported < MAX_ERRORS {
            let path = printable(&position.path, 200);
            let message = format!("unknown field \"{path}\"{}", hint());
            if is_refused {
                self.found.forbidden(path, message);
            } else if self.validation != Some("Ignore") {
                self.found.warnings.push(message);
            }
        }
        false
    }
}
