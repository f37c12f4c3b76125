//! Warnings about parameters that the schema accepts: a likely slip in a key, or text in the wrong `format`.

use std::collections::HashMap;
use std::sync::LazyLock;

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use super::hints::Hints;
use super::outline::Outline;
use super::place::{Place, Step};
use super::{MOST_FINDINGS, Problem};
use crate::FieldErrorKind;
use crate::wording::{did_you_mean, quoted};

const LONGEST_FORMATTED_TEXT: usize = 4 << 10;

static FORMATS: LazyLock<HashMap<String, Validator>> = LazyLock::new(|| {
    let options = jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(true);
    let compile = |name: &str| Some((name.to_owned(), options.build(&json!({ "format": name })).ok()?));
    options.known_formats(Draft::Draft202012).into_iter().filter_map(compile).collect()
});

pub(super) fn advise(schema: &Value, parameters: &Value) -> Vec<Problem> {
    let mut advice = Vec::new();
    walk(&Outline::of(schema), parameters, &Place::default(), &Hints::default(), &mut advice);
    advice
}

fn walk(outline: &Outline, value: &Value, place: &Place, hints: &Hints, advice: &mut Vec<Problem>) {
    if outline.is_empty() || advice.len() >= MOST_FINDINGS {
        return;
    }
    match value {
        Value::Object(object) => {
            advice.extend(misspelt_keys(outline, object, place, hints));
            for (key, value) in object {
                let step = Step::Key(key.clone());
                walk(&outline.child(&step), value, &place.join(step), hints, advice);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(&outline.child(&Step::Index(index)), item, &place.join(Step::Index(index)), hints, advice);
            }
        }
        Value::String(text) if text.len() <= LONGEST_FORMATTED_TEXT => {
            let formats: Vec<&str> = outline.values("format").filter_map(Value::as_str).collect();
            let fits = |name: &&str| FORMATS.get(*name).is_none_or(|format| format.is_valid(value));
            if let Some(format) = formats.first().filter(|_| !formats.iter().any(fits)) {
                let message = format!("does not look like the format {} that the plan asks for", quoted(format));
                advice.push(Problem::new(FieldErrorKind::Invalid, place.clone(), message));
            }
        }
        _ => {}
    }
}

fn misspelt_keys(outline: &Outline, object: &Map<String, Value>, place: &Place, hints: &Hints) -> Vec<Problem> {
    let known = outline.keys();
    let unknown = object.keys().filter(|key| !known.contains(key.as_str()));
    let advise = |key: &String| {
        let meant = hints.misspelling_of(key, known.iter().copied())?;
        let message = format!("is not a parameter that the plan knows{}", did_you_mean(Some(meant)));
        Some(Problem::new(FieldErrorKind::Invalid, place.key(key), message))
    };
    unknown.filter_map(advise).collect()
}
