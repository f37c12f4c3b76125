//! Warnings about parameters that the schema accepts: a likely typo in a key, or text in the wrong `format`.

use std::collections::HashMap;
use std::sync::LazyLock;

use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use super::field_path::{FieldPath, Step};
use super::subschemas::Subschemas;
use super::suggestions::Suggestions;
use super::{MAX_FINDINGS, Problem};
use crate::FieldErrorKind;
use crate::wording::{did_you_mean, misspelling_of, quoted};

const MAX_FORMATTED_BYTES: usize = 4 << 10;

static FORMATS: LazyLock<HashMap<String, Validator>> = LazyLock::new(|| {
    let options = jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(true);
    let compile = |name: &str| Some((name.to_owned(), options.build(&json!({ "format": name })).ok()?));
    options.known_formats(Draft::Draft202012).into_iter().filter_map(compile).collect()
});

pub(super) fn lint(schema: &Value, parameters: &Value) -> Vec<Problem> {
    let mut linter = Linter::default();
    linter.walk(&Subschemas::of(schema), parameters, &FieldPath::default());
    linter.warnings
}

#[derive(Default)]
struct Linter {
    suggestions: Suggestions,
    warnings: Vec<Problem>,
}

impl Linter {
    fn walk(&mut self, schemas: &Subschemas, value: &Value, path: &FieldPath) {
        if schemas.is_empty() || self.warnings.len() >= MAX_FINDINGS {
            return;
        }
        match value {
            Value::Object(object) => {
                let known = schemas.keys();
                for key in object.keys().filter(|key| !known.contains(key.as_str())) {
                    if let Some(meant) = misspelling_of(key, self.suggestions.within_budget(key, known.iter().copied()))
                    {
                        let message = format!("is not a parameter that the plan knows{}", did_you_mean(Some(meant)));
                        self.warnings.push(Problem::new(FieldErrorKind::Invalid, path.key(key), message));
                    }
                }
                for (key, value) in object {
                    self.walk(&schemas.child(&Step::Key(key.clone())), value, &path.key(key));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(&schemas.child(&Step::Index(index)), item, &path.join(Step::Index(index)));
                }
            }
            Value::String(text) if text.len() <= MAX_FORMATTED_BYTES => {
                let formats: Vec<&str> = schemas.values("format").filter_map(Value::as_str).collect();
                let fits = |name: &&str| FORMATS.get(*name).is_none_or(|format| format.is_valid(value));
                if let Some(format) = formats.first().filter(|_| !formats.iter().any(fits)) {
                    let message = format!("does not look like the format {} that the plan asks for", quoted(format));
                    self.warnings.push(Problem::new(FieldErrorKind::Invalid, path.clone(), message));
                }
            }
            _ => {}
        }
    }
}
