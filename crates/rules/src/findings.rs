//! The result of a validation: errors, which deny an object, and warnings, which do not.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// As in `spec.parameters.pools[0].name`.
    pub field: String,
    pub kind: FieldErrorKind,
    /// What is wrong and what is allowed. It does not repeat the field.
    pub message: String,
}

/// As a string, it is the `reason` of a cause in a Kubernetes `Status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(prefix = "FieldValue")]
pub enum FieldErrorKind {
    Invalid,
    Required,
    Forbidden,
    Duplicate,
}

impl FieldError {
    pub fn new(kind: FieldErrorKind, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), kind, message: message.into() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    /// Each starts with the field that it is about.
    pub warnings: Vec<String>,
}

impl Findings {
    /// All errors on one line, for a condition or a message; `None` if there are none.
    pub fn error_summary(&self) -> Option<String> {
        (!self.errors.is_empty()).then(|| self.errors.iter().map(FieldError::to_string).collect::<Vec<_>>().join("; "))
    }

    pub fn extend(&mut self, other: Findings) {
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
    }

    pub fn invalid(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(FieldErrorKind::Invalid, field, message));
    }

    pub fn required(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(FieldErrorKind::Required, field, message));
    }

    pub fn forbidden(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(FieldErrorKind::Forbidden, field, message));
    }

    pub fn duplicate(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(FieldErrorKind::Duplicate, field, message));
    }

    pub fn warn(&mut self, field: impl fmt::Display, message: impl fmt::Display) {
        self.warnings.push(format!("{field}: {message}"));
    }
}
