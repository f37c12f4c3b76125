//! The `pattern` keyword, under a budget.
//!
//! The validator bounds the backtracking of one match, but neither the length of the text nor the number of
//! matches, and it cannot be interrupted. A match that is past a limit counts as undecided.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::paths::Location;
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::{Map, Value, json};

use crate::wording::printable;

pub(super) const BACKTRACK_LIMIT: usize = 20_000;
pub(super) const MAX_BACKTRACKED_BYTES: usize = 4 << 10;
const MAX_TEXT_BYTES: usize = 128 << 10;
const TIME_FOR_ALL_MATCHES: Duration = Duration::from_millis(500);

/// The message of the error that stands for an undecided match.
pub(super) const UNDECIDED: &str = "could not be matched against the schema's pattern in reasonable time";

thread_local! {
    // A keyword gets no context from its caller, and one validation stays on one thread.
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static GAVE_UP: Cell<bool> = const { Cell::new(false) };
}

/// Runs one validation with a fresh budget. Also says whether any match was left undecided.
pub(super) fn with_budget<T>(validate: impl FnOnce() -> T) -> (T, bool) {
    SPENT.set(Duration::ZERO);
    GAVE_UP.set(false);
    (validate(), GAVE_UP.get())
}

struct Pattern {
    source: String,
    matcher: Validator,
    max_text_bytes: usize,
}

pub(super) fn compile<'a>(
    _parent: &'a Map<String, Value>,
    source: &'a Value,
    _at: Location,
) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'a>> {
    let schema = json!({ "pattern": source });
    let options = || jsonschema::options().with_draft(Draft::Draft4);
    let backtracking = PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT);
    let (matcher, max_text_bytes) = match options().with_pattern_options(PatternOptions::regex()).build(&schema) {
        Ok(linear) => (linear, MAX_TEXT_BYTES),
        Err(_) => (options().with_pattern_options(backtracking).build(&schema)?, MAX_BACKTRACKED_BYTES),
    };
    Ok(Box::new(Pattern { source: printable(source.as_str().unwrap_or_default(), 300), matcher, max_text_bytes }))
}

/// Rewrites pattern syntax that Go and JavaScript accept, but that the validator would reject or misread.
pub(super) fn normalize_patterns(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(normalize_patterns),
        Value::Object(members) => members.iter_mut().for_each(|(key, value)| match (key.as_str(), value) {
            ("pattern", Value::String(pattern)) => *pattern = strict_form(pattern),
            ("enum" | "const", _) => {}
            (_, value) => normalize_patterns(value),
        }),
        _ => {}
    }
}

fn strict_form(pattern: &str) -> String {
    let (mut strict, mut rest) = (String::new(), pattern.chars().peekable());
    let (mut in_class, mut in_braces) = (false, false);
    while let Some(character) = rest.next() {
        match (character, rest.next_if(|_| character == '\\')) {
            (_, Some(escaped @ ('<' | '>'))) => strict.push(escaped),
            (_, Some(escaped)) => {
                strict.extend(['\\', escaped]);
                // In `[\w-.]` the dash makes no range.
                if in_class && "wWdDsS".contains(escaped) && rest.peek() == Some(&'-') {
                    strict.push('\\');
                }
            }
            ('}', _) if !in_class && !in_braces => strict.push_str(r"\}"),
            _ => {
                in_class = character == '[' || (in_class && character != ']');
                in_braces = character == '{' || (in_braces && character != '}');
                strict.push(character);
            }
        }
    }
    strict
}

impl Pattern {
    fn matches(&self, value: &Value) -> Option<bool> {
        let Some(text) = value.as_str() else { return Some(true) };
        if text.len() > self.max_text_bytes || SPENT.get() > TIME_FOR_ALL_MATCHES {
            return None;
        }
        let started = Instant::now();
        let outcome = self.matcher.validate(value);
        SPENT.set(SPENT.get() + started.elapsed());
        match outcome {
            Err(error) if matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) => None,
            outcome => Some(outcome.is_ok()),
        }
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        match self.matches(value) {
            Some(true) => Ok(()),
            Some(false) => Err(ValidationError::custom(format!("must match the pattern {}", self.source))),
            None => {
                GAVE_UP.set(true);
                Err(ValidationError::custom(UNDECIDED))
            }
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.validate(value).is_ok()
    }
}
