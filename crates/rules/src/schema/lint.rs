//! Warnings about parameters that the schema accepts: a likely typo in a key, or text in the wrong `format`.

use std::collections::HashMap;
use std::sync::LazyLock;

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use super::field_path::{FieldPath, Step};
use super::subschemas::Subschemas;
use super::suggestions::Suggestions;
use super::{MAX_FINDINGS, Problem};
use crate::FieldErrorKind;
use crate::wording::{did_you_mean, quoted};

const MAX_FORMATTED_BYTES: usize = 4 << 10;

static FORMATS: LazyLock<HashMap<String, Validator>> = LazyLock::new(|| {
    let options = jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(true);
    let compile = |name: &str| Some((name.to_owned(), options.build(&json!({ "format": name })).ok()?));
    options.known_formats(Draft::Draft202012).into_iter().filter_map(compile).collect()
});

pub(super) fn lint(schema: &Value, parameters: &Value) -> Vec<Problem> {
    let mut warnings = Vec::new();
    walk(&Subschemas::of(schema), parameters, &FieldPath::default(), &Suggestions::default(), &mut warnings);
    warnings
}

fn walk(
    subschemas: &Subschemas,
    value: &Value,
    path: &FieldPath,
    suggestions: &Suggestions,
    warnings: &mut Vec<Problem>,
) {
    if subschemas.is_empty() || warnings.len() >= MAX_FINDINGS {
        return;
    }
    match value {
        Value::Object(object) => {
            warnings.extend(misspelt_keys(subschemas, object, path, suggestions));
            for (key, value) in object {
                let step = Step::Key(key.clone());
                walk(&subschemas.child(&step), value, &path.join(step), suggestions, warnings);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(
                    &subschemas.child(&Step::Index(index)),
                    item,
                    &path.join(Step::Index(index)),
                    suggestions,
                    warnings,
                );
            }
        }
        Value::String(text) if text.len() <= MAX_FORMATTED_BYTES => {
            let formats: Vec<&str> = subschemas.values("format").filter_map(Value::as_str).collect();
            let fits = |name: &&str| FORMATS.get(*name).is_none_or(|format| format.is_valid(value));
            if let Some(format) = formats.first().filter(|_| !formats.iter().any(fits)) {
                let message = format!("does not look like the format {} that the plan asks for", quoted(format));
                warnings.push(Problem::new(FieldErrorKind::Invalid, path.clone(), message));
            }
        }
        _ => {}
    }
}

fn misspelt_keys(
    subschemas: &Subschemas,
    object: &Map<String, Value>,
    path: &FieldPath,
    suggestions: &Suggestions,
) -> Vec<Problem> {
    let known = subschemas.keys();
    let unknown = object.keys().filter(|key| !known.contains(key.as_str()));
    let lint = |key: &String| {
        let meant = suggestions.misspelling_of(key, known.iter().copied())?;
        let message = format!("is not a parameter that the plan knows{}", did_you_mean(Some(meant)));
        Some(Problem::new(FieldErrorKind::Invalid, path.key(key), message))
    };
    unknown.filter_map(lint).collect()
}
