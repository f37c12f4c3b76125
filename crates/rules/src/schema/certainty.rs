//! Which of the validator's errors stand when part of the parameters, or the outcome of a match, is unknown.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::pattern::UNDECIDED;
use super::place::Place;

/// What `parametersFrom` will add, as far as it shows without reading a source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unseen {
    /// A source holds a whole object, so any top-level key may still come.
    pub any_top_level_key: bool,
    /// Where sources put single values.
    pub places: Vec<Place>,
}

impl Unseen {
    fn is_nothing(&self) -> bool {
        !self.any_top_level_key && self.places.is_empty()
    }

    fn may_fill(&self, place: &Place) -> bool {
        (self.any_top_level_key && place.0.is_empty())
            || self.places.iter().any(|unseen| unseen.0.starts_with(&place.0))
    }

    fn may_add(&self, object: &Place, key: &str) -> bool {
        (self.any_top_level_key && object.0.is_empty()) || self.may_fill(&object.key(key))
    }
}

pub(super) struct Certainty<'a> {
    pub schema: &'a Value,
    pub parameters: &'a Value,
    pub unseen: &'a Unseen,
    pub match_undecided: bool,
}

impl Certainty<'_> {
    /// Whether `error` stands, whatever the unknowns turn out to be.
    pub fn holds(&self, error: &ValidationError) -> bool {
        if is_undecided(error) || is_annotation(error) || self.rests_on_a_format(error) {
            return false;
        }
        if self.unseen.is_nothing() && !self.match_undecided {
            return true;
        }
        let place = Place::of_pointer(error.instance_path().as_str(), self.parameters);
        if self.rests_on_an_unknown_condition(error) {
            return false;
        }
        match error.kind() {
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                context.iter().all(|branch| branch.iter().any(|error| self.holds(error)))
            }
            Kind::Required { property } => !self.unseen.may_add(&place, property.as_str().unwrap_or_default()),
            Kind::PropertyNames { error } => !is_undecided(error),
            // More keys cannot mend these.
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
            _ => !self.unseen.may_fill(&place),
        }
    }

    /// Formats are not asserted, so forms that differ in nothing else all fit.
    fn rests_on_a_format(&self, error: &ValidationError) -> bool {
        let has_format = |form: &Value| form["format"].is_string() && error.instance().is_string();
        match error.kind() {
            Kind::Not { schema } => has_format(schema),
            Kind::OneOfMultipleValid { .. } => {
                let forms = self.schema.pointer(error.schema_path().as_str()).and_then(Value::as_array);
                forms.is_some_and(|forms| forms.iter().any(has_format))
            }
            _ => false,
        }
    }

    fn rests_on_an_unknown_condition(&self, error: &ValidationError) -> bool {
        let path = error.evaluation_path().as_str();
        let Some(condition) = path.find("/then/").into_iter().chain(path.find("/else/")).min() else { return false };
        // An `if` below the top level sees all of its object, unless a single value is placed there.
        self.match_undecided || !self.unseen.places.is_empty() || !path[..condition].contains("/properties/")
    }
}

pub(super) fn is_undecided(error: &ValidationError) -> bool {
    match error.kind() {
        Kind::Custom { message, .. } => message == UNDECIDED,
        kind => matches!(kind, Kind::BacktrackLimitExceeded { .. }),
    }
}

/// The validator asserts the `content*` keywords in some drafts; brokers take them as notes.
fn is_annotation(error: &ValidationError) -> bool {
    matches!(error.kind(), Kind::ContentEncoding { .. } | Kind::ContentMediaType { .. } | Kind::FromUtf8 { .. })
}
