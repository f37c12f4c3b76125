//! What a check found: faults, which refuse an object, and warnings, which do not.

use std::fmt;

/// One thing wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// As in `spec.parameters.pools[0].name`.
    pub field: String,
    pub kind: FaultKind,
    /// What is wrong and what is allowed. It does not repeat the field.
    pub message: String,
}

/// The kinds of cause that Kubernetes tells apart in an `Invalid` status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Invalid,
    Required,
    Forbidden,
    Duplicate,
}

impl Fault {
    pub fn new(kind: FaultKind, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), kind, message: message.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub faults: Vec<Fault>,
    /// Each starts with the field that it is about.
    pub warnings: Vec<String>,
}

impl Findings {
    /// Every fault on one line, for a condition or an error; `None` if there is no fault.
    pub fn refusal(&self) -> Option<String> {
        (!self.faults.is_empty()).then(|| self.faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("; "))
    }

    pub fn extend(&mut self, other: Findings) {
        self.faults.extend(other.faults);
        self.warnings.extend(other.warnings);
    }

    pub fn invalid(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(FaultKind::Invalid, field, message));
    }

    pub fn required(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(FaultKind::Required, field, message));
    }

    pub fn forbidden(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(FaultKind::Forbidden, field, message));
    }

    pub fn duplicate(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.faults.push(Fault::new(FaultKind::Duplicate, field, message));
    }

    pub fn warn(&mut self, field: impl fmt::Display, message: impl fmt::Display) {
        self.warnings.push(format!("{field}: {message}"));
    }
}
