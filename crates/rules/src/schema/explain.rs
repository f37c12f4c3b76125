//! Turns the validator's errors into problems that say where, what is allowed, and what was probably meant.

use std::collections::{BTreeSet, HashSet};

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use serde_json::Value;

use super::error_filter::ErrorFilter;
use super::field_path::FieldPath;
use super::subschemas::Subschemas;
use super::suggestions::Suggestions;
use super::{MAX_PROBLEMS, Problem, Quote};
use crate::FieldErrorKind::{Forbidden, Invalid, Required};
use crate::wording::{did_you_mean, list, nearest, printable, quoted, quoted_list, type_of};

pub(super) struct Explainer<'a> {
    pub filter: ErrorFilter<'a>,
    pub quote: Quote,
    pub suggestions: Suggestions,
}

impl Explainer<'_> {
    pub fn explain<'e>(&self, errors: impl IntoIterator<Item = &'e ValidationError<'e>>) -> Vec<Problem> {
        let certain: Vec<_> =
            errors.into_iter().filter(|error| self.filter.is_definite(error)).take(MAX_PROBLEMS).collect();
        // A list of the allowed values says all that their type would.
        let listed: HashSet<_> = certain
            .iter()
            .filter(|error| options(error).is_some())
            .map(|error| error.instance_path().as_str())
            .collect();
        let redundant = |error: &ValidationError| {
            matches!(error.kind(), Kind::Type { .. }) && listed.contains(error.instance_path().as_str())
        };
        certain.iter().filter(|error| !redundant(error)).flat_map(|error| self.problems(error)).collect()
    }

    fn problems(&self, error: &ValidationError) -> Vec<Problem> {
        let path = FieldPath::of_pointer(error.instance_path().as_str(), self.filter.parameters);
        match error.kind() {
            Kind::Required { property } => vec![self.missing(path.key(property.as_str().unwrap_or_default()))],
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
                self.unexpected(&path, unexpected, error)
            }
            // The validator reports a closed object that names no property as a whole.
            Kind::FalseSchema if error.schema_path().as_str().ends_with("/additionalProperties") => {
                let object = path.within(self.filter.parameters).and_then(Value::as_object);
                let keys: Vec<String> = object.into_iter().flat_map(|object| object.keys().cloned()).collect();
                self.unexpected(&path, &keys, error)
            }
            Kind::FalseSchema => vec![Problem::new(Forbidden, path, "is not allowed here")],
            Kind::PropertyNames { error } => {
                let message = format!("the key {}", self.constraint(error));
                vec![Problem::new(Forbidden, path.key(error.instance().as_str().unwrap_or_default()), message)]
            }
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => self.no_branch_matches(path, error, context),
            _ => {
                let message = format!("{}{}", self.constraint(error), self.given(&path, error));
                vec![Problem::new(Invalid, path, message)]
            }
        }
    }

    fn missing(&self, path: FieldPath) -> Problem {
        let subschemas = Subschemas::at(self.filter.schema, &path);
        let wanted = match (subschemas.values("enum").find_map(Value::as_array), subschemas.values("type").next()) {
            (Some(options), _) => format!(": one of {}", list(options.iter().map(literal))),
            (None, Some(Value::String(name))) => format!(": {}", with_article(name)),
            _ => String::new(),
        };
        let about = subschemas.values("description").find_map(Value::as_str).filter(|text| !text.is_empty());
        let about = about.map(|text| format!(" ({})", printable(text.trim_end_matches('.'), 100))).unwrap_or_default();
        Problem::new(Required, path, format!("is required{wanted}{about}"))
    }

    fn unexpected(&self, object: &FieldPath, keys: &[String], error: &ValidationError) -> Vec<Problem> {
        let parent_schema = self.parent_schema(error);
        let known = match error.kind() {
            Kind::UnevaluatedProperties { .. } => {
                Subschemas::at(self.filter.schema, object).keys().into_iter().collect()
            }
            _ => {
                parent_schema["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key).collect::<Vec<_>>()
            }
        };
        let patterns = parent_schema["patternProperties"].as_object().into_iter().flatten();
        let patterns = patterns.map(|(pattern, _)| format!("keys that match {}", printable(pattern, 300)));
        let allowed = match list(known.iter().map(|key| quoted(key)).chain(patterns)) {
            none if none.is_empty() => "none is allowed here".to_owned(),
            some => format!("allowed: {some}"),
        };
        let problem = |key: &String| {
            let hint = did_you_mean(nearest(key, self.suggestions.within_budget(key, known.iter().copied())));
            Problem::new(Forbidden, object.key(key), format!("is not a known parameter{hint}; {allowed}"))
        };
        keys.iter().take(MAX_PROBLEMS).map(problem).collect()
    }

    fn no_branch_matches(
        &self,
        path: FieldPath,
        error: &ValidationError,
        branches: &[Vec<ValidationError>],
    ) -> Vec<Problem> {
        let here = |inner: &ValidationError| inner.instance_path() == error.instance_path();
        let choices = branches.iter().map(|branch| branch.iter().filter(|inner| here(inner)).find_map(options));
        if let Some(choices) = choices.collect::<Option<Vec<_>>>() {
            let choices = choices.concat();
            let message = format!("{}{}", one_of(&choices), self.given_choice(&path, error.instance(), &choices));
            return vec![Problem::new(Invalid, path, message)];
        }

        // A branch of another type, or one whose discriminating constant differs, is not the branch that the user
        // meant.
        let distance = |branch: &[ValidationError]| {
            let other_type = branch.iter().any(|inner| here(inner) && matches!(inner.kind(), Kind::Type { .. }));
            (other_type, branch.iter().filter_map(options).any(|options| options.len() == 1), branch.len())
        };
        let least = branches.iter().map(|branch| distance(branch)).min();
        let closest: Vec<_> = branches.iter().filter(|branch| Some(distance(branch)) == least).collect();
        if let [only] = closest[..] {
            return self.explain(only);
        }
        let describe = |(index, branch): (usize, &&Vec<ValidationError>)| {
            let needs = self.explain(*branch).into_iter().take(3).map(|problem| {
                let below = problem.path.to_string().split_off(path.to_string().len());
                format!("{} {}", below.trim_start_matches('.'), printable(&problem.message, 200)).trim().to_owned()
            });
            format!("({}) {}", index + 1, needs.collect::<Vec<_>>().join(", and "))
        };
        let branches: Vec<String> = closest.iter().enumerate().take(5).map(describe).collect();
        vec![Problem::new(Invalid, path, format!("fits none of the allowed forms: {}", branches.join("; or ")))]
    }

    /// What the schema asks for, with nothing of the value in it.
    fn constraint(&self, error: &ValidationError) -> String {
        let parent_schema = self.parent_schema(error);
        let closed = |keyword: &str, exclusive: &str| {
            parent_schema.get(keyword).filter(|_| parent_schema.get(exclusive).is_none())
        };
        let range = closed("minimum", "exclusiveMinimum").zip(closed("maximum", "exclusiveMaximum"));
        match (error.kind(), range) {
            (Kind::Minimum { .. } | Kind::Maximum { .. }, Some((low, high))) => format!("must be from {low} to {high}"),
            (Kind::Minimum { limit }, _) => format!("must be at least {limit}"),
            (Kind::Maximum { limit }, _) => format!("must be at most {limit}"),
            (Kind::ExclusiveMinimum { limit }, _) => format!("must be greater than {limit}"),
            (Kind::ExclusiveMaximum { limit }, _) => format!("must be less than {limit}"),
            (Kind::MultipleOf { multiple_of }, _) => format!("must be a multiple of {multiple_of}"),
            (Kind::MinLength { limit }, _) => format!("must have at least {}", count(*limit, "character")),
            (Kind::MaxLength { limit }, _) => format!("must have at most {}", count(*limit, "character")),
            (Kind::MinItems { limit }, _) => format!("must have at least {}", count(*limit, "item")),
            (Kind::MaxItems { limit }, _) => format!("must have at most {}", count(*limit, "item")),
            (Kind::AdditionalItems { limit }, _) => format!("must have at most {}", count(*limit as u64, "item")),
            (Kind::UnevaluatedItems { .. }, _) => "has more items than the schema describes".to_owned(),
            (Kind::MinProperties { limit }, _) => format!("must have at least {}", count(*limit, "key")),
            (Kind::MaxProperties { limit }, _) => format!("must have at most {}", count(*limit, "key")),
            (Kind::UniqueItems, _) => "must not hold the same item twice".to_owned(),
            (Kind::Contains, _) => format!("must hold an item that fits {}", literal(&parent_schema["contains"])),
            (Kind::MinContains { limit }, _) => {
                format!("must hold at least {} fitting {}", count(*limit, "item"), literal(&parent_schema["contains"]))
            }
            (Kind::MaxContains { limit }, _) => {
                format!("must hold at most {} fitting {}", count(*limit, "item"), literal(&parent_schema["contains"]))
            }
            (Kind::Enum { .. } | Kind::Constant { .. }, _) => one_of(&options(error).unwrap_or_default()),
            (Kind::Type { kind }, _) => {
                let names: Vec<_> = types(kind).iter().map(|name| with_article(name)).collect();
                format!("must be {}", names.join(" or "))
            }
            (Kind::Custom { message, .. }, _) => message.clone(),
            (Kind::Not { schema }, _) => match schema["required"].as_array() {
                Some(keys) if keys.len() == 1 => format!("must not set {}", literal(&keys[0])),
                Some(keys) => format!("must not set all of {}", quoted_list(keys.iter().filter_map(Value::as_str))),
                None => format!("must not fit {}", literal(schema)),
            },
            (Kind::OneOfMultipleValid { .. }, _) => {
                let branches =
                    parent_schema["oneOf"].as_array().into_iter().flatten().map(|branch| self.describe_branch(branch));
                format!("must fit exactly one of these forms, but fits several: {}", list(branches))
            }
            _ => printable(&error.masked().to_string(), 300),
        }
    }

    /// Describes a `oneOf` branch by the keys that distinguish it from the others.
    fn describe_branch(&self, branch: &Value) -> String {
        let subschemas = Subschemas::expanding(self.filter.schema, vec![branch]);
        let required = subschemas.values("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        match required.chain(subschemas.keys()).collect::<BTreeSet<_>>() {
            keys if keys.is_empty() => literal(branch),
            keys => format!("{{{}}}", quoted_list(keys)),
        }
    }

    /// Describes the value that was given, with a hint if the mistake is a common one.
    fn given(&self, path: &FieldPath, error: &ValidationError) -> String {
        let value: &Value = error.instance();
        match error.kind() {
            Kind::Enum { .. } | Kind::Constant { .. } => {
                self.given_choice(path, value, &options(error).unwrap_or_default())
            }
            Kind::Type { kind } => {
                let wanted = types(kind);
                let fits = |other: &Value| {
                    wanted.iter().any(|name| name == type_of(other) || (name == "integer" && other.is_i64()))
                };
                let shown = if self.may_quote(path, value) { literal(value) } else { with_article(type_of(value)) };
                format!(", not {shown}{}", quoting_hint(value, fits).unwrap_or_default())
            }
            _ if self.may_quote(path, value) => format!(", not {}", literal(value)),
            _ => String::new(),
        }
    }

    fn given_choice(&self, path: &FieldPath, value: &Value, choices: &[Value]) -> String {
        if !self.may_quote(path, value) {
            return String::new();
        }
        let names = choices.iter().filter_map(Value::as_str);
        let spelling =
            || did_you_mean(value.as_str().and_then(|text| nearest(text, self.suggestions.within_budget(text, names))));
        let hint = quoting_hint(value, |other| choices.contains(other)).map_or_else(spelling, str::to_owned);
        format!(", not {}{hint}", literal(value))
    }

    fn may_quote(&self, path: &FieldPath, value: &Value) -> bool {
        let is_marked_secret = || {
            let subschemas = Subschemas::at(self.filter.schema, path);
            subschemas.values("writeOnly").any(|flag| flag == true)
                || subschemas.values("format").any(|name| name == "password")
        };
        let has_login =
            value.as_str().and_then(|text| text.split_once("://")).is_some_and(|(_, rest)| rest.contains('@'));
        let is_scalar = !value.is_object() && !value.is_array();
        self.quote == Quote::Values && is_scalar && !path.looks_secret() && !has_login && !is_marked_secret()
    }

    /// The part of the schema that holds the failed keyword.
    fn parent_schema(&self, error: &ValidationError) -> &Value {
        let parent = error.schema_path().as_str().rsplit_once('/').map(|(parent, _)| parent);
        parent.and_then(|pointer| self.filter.schema.pointer(pointer)).unwrap_or(&Value::Null)
    }
}

/// YAML tells `3` from `"3"`, which surprises people both ways.
fn quoting_hint(value: &Value, fits: impl Fn(&Value) -> bool) -> Option<&'static str> {
    match value {
        Value::String(text) => {
            let bare: Value = serde_json::from_str(&text.to_lowercase()).ok()?;
            ((bare.is_number() || bare.is_boolean()) && fits(&bare)).then_some(" (remove the quotes)")
        }
        Value::Number(_) | Value::Bool(_) => {
            let spellings = [value.to_string(), format!("{value}.0")];
            spellings.into_iter().any(|text| fits(&text.into())).then_some(" (put it in quotes)")
        }
        _ => None,
    }
}

fn options(error: &ValidationError) -> Option<Vec<Value>> {
    match error.kind() {
        Kind::Enum { options } => options.as_array().cloned(),
        Kind::Constant { expected_value } => Some(vec![Value::clone(expected_value)]),
        _ => None,
    }
}

fn one_of(choices: &[Value]) -> String {
    match choices {
        [only] => format!("must be {}", literal(only)),
        _ => format!("must be one of {}", list(choices.iter().map(literal))),
    }
}

fn types(kind: &TypeKind) -> Vec<String> {
    match kind {
        TypeKind::Single(only) => vec![only.to_string()],
        TypeKind::Multiple(several) => several.iter().map(|one| one.to_string()).collect(),
    }
}

fn with_article(type_name: &str) -> String {
    match type_name {
        "null" => "null".to_owned(),
        "array" | "integer" | "object" => format!("an {type_name}"),
        _ => format!("a {type_name}"),
    }
}

fn literal(value: &Value) -> String {
    value.as_str().map_or_else(|| printable(&value.to_string(), 200), quoted)
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
