//! Discards the validator's errors that may be false because a source is unread or a pattern match timed out.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::field_path::FieldPath;
use super::pattern::UNDECIDED;

/// What `parametersFrom` will add, as far as it shows without reading a source.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnreadSources {
    /// A source holds a whole object, so any top-level key may still come.
    pub any_top_level_key: bool,
    /// Where sources put single values.
    pub paths: Vec<FieldPath>,
}

impl UnreadSources {
    fn is_nothing(&self) -> bool {
        !self.any_top_level_key && self.paths.is_empty()
    }

    fn may_fill(&self, path: &FieldPath) -> bool {
        (self.any_top_level_key && path.0.is_empty()) || self.paths.iter().any(|unread| unread.0.starts_with(&path.0))
    }

    fn may_add(&self, object: &FieldPath, key: &str) -> bool {
        (self.any_top_level_key && object.0.is_empty()) || self.may_fill(&object.key(key))
    }
}

pub(super) struct ErrorFilter<'a> {
    pub schema: &'a Value,
    pub parameters: &'a Value,
    pub unread: &'a UnreadSources,
    pub match_undecided: bool,
}

impl ErrorFilter<'_> {
    /// Whether `error` applies whatever the unread sources and undecided matches turn out to be.
    pub fn is_definite(&self, error: &ValidationError) -> bool {
        if is_undecided(error) || is_annotation(error) || self.depends_on_format(error) {
            return false;
        }
        if self.unread.is_nothing() && !self.match_undecided {
            return true;
        }
        let path = FieldPath::of_pointer(error.instance_path().as_str(), self.parameters);
        if self.depends_on_unknown_condition(error) {
            return false;
        }
        match error.kind() {
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                context.iter().all(|branch| branch.iter().any(|error| self.is_definite(error)))
            }
            Kind::Required { property } => !self.unread.may_add(&path, property.as_str().unwrap_or_default()),
            Kind::PropertyNames { error } => !is_undecided(error),
            // Keys from an unread source cannot fix these errors.
            Kind::AdditionalProperties { .. } | Kind::MaxProperties { .. } | Kind::Type { .. } | Kind::FalseSchema => {
                true
            }
            Kind::Not { .. }
            | Kind::OneOfMultipleValid { .. }
            | Kind::Contains
            | Kind::MinContains { .. }
            | Kind::UnevaluatedItems { .. }
            | Kind::UnevaluatedProperties { .. }
                if self.match_undecided =>
            {
                false
            }
            _ => !self.unread.may_fill(&path),
        }
    }

    /// Formats are not asserted, so branches that differ only in `format` all match.
    fn depends_on_format(&self, error: &ValidationError) -> bool {
        let has_format = |branch: &Value| branch["format"].is_string() && error.instance().is_string();
        match error.kind() {
            Kind::Not { schema } => has_format(schema),
            Kind::OneOfMultipleValid { .. } => {
                let branches = self.schema.pointer(error.schema_path().as_str()).and_then(Value::as_array);
                branches.is_some_and(|branches| branches.iter().any(has_format))
            }
            _ => false,
        }
    }

    fn depends_on_unknown_condition(&self, error: &ValidationError) -> bool {
        let path = error.evaluation_path().as_str();
        let Some(condition) = path.find("/then/").into_iter().chain(path.find("/else/")).min() else { return false };
        // An `if` below the top level sees all of its object, unless a single value is placed there.
        self.match_undecided || !self.unread.paths.is_empty() || !path[..condition].contains("/properties/")
    }
}

pub(super) fn is_undecided(error: &ValidationError) -> bool {
    match error.kind() {
        Kind::Custom { message, .. } => message == UNDECIDED,
        kind => matches!(kind, Kind::BacktrackLimitExceeded { .. }),
    }
}

/// The validator asserts the `content*` keywords in some drafts, but brokers treat them as annotations.
fn is_annotation(error: &ValidationError) -> bool {
    matches!(error.kind(), Kind::ContentEncoding { .. } | Kind::ContentMediaType { .. } | Kind::FromUtf8 { .. })
}
