//! The entries of `parametersFrom`, and reading their content.

use std::fmt;

use catalog_api::ParametersFrom;
use serde_json::Value;

use super::{MAX_PARAMETER_DEPTH, nesting};
use crate::wording::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

impl SourceKind {
    /// The key of a source in `status.admission.sources`.
    pub fn status_key(self, namespace: &str, name: &str) -> String {
        format!("{self:?}/{namespace}/{name}")
    }
}

/// One key of a Secret or ConfigMap in the object's own namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source<'a> {
    pub kind: SourceKind,
    pub name: &'a str,
    pub key: &'a str,
    /// Empty if the key holds a whole JSON object.
    pub path: &'a str,
}

/// No message quotes a value, because it may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParametersError {
    #[error("an entry of parametersFrom has neither secretKeyRef nor configMapKeyRef")]
    NoSource,
    #[error("{0} does not exist; create it, or correct parametersFrom")]
    Missing(String),
    #[error("{0} is not UTF-8 text")]
    NotText(String),
    #[error("{origin} must hold a JSON object, but {why}; to use it as one plain value, set path")]
    NotAnObject { origin: String, why: String },
    #[error("{0} is nested more than {MAX_PARAMETER_DEPTH} levels deep")]
    TooDeep(String),
    #[error(
        "with {0}, the sources in parametersFrom are too large; they may hold about 1 MiB of JSON, or 4 MiB of text"
    )]
    TooLarge(String),
    #[error("parameter {} from {origin} is already given inline or by another source; give it once", quoted(.key))]
    GivenTwice { key: String, origin: String },
}

impl<'a> Source<'a> {
    pub fn of(entry: &'a ParametersFrom) -> Option<Self> {
        let secret = entry.secret_key_ref.as_ref().map(|at| (SourceKind::Secret, at));
        let (kind, at) = secret.or(entry.config_map_key_ref.as_ref().map(|at| (SourceKind::ConfigMap, at)))?;
        Some(Self { kind, name: &at.name, key: &at.key, path: &entry.path })
    }

    /// The values in `text`, each with the keys that lead to its place.
    pub(super) fn entries(&self, text: &str) -> Result<Vec<(Vec<String>, Value)>, ParametersError> {
        if !self.path.is_empty() {
            let path: Vec<String> = self.path.split('.').map(Into::into).collect();
            let too_deep = path.len() > MAX_PARAMETER_DEPTH;
            return if too_deep {
                Err(ParametersError::TooDeep(self.to_string()))
            } else {
                Ok(vec![(path, text.into())])
            };
        }
        let not_an_object = |why| Err(ParametersError::NotAnObject { origin: self.to_string(), why });
        match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
            Ok(value) if nesting(&value) > MAX_PARAMETER_DEPTH => Err(ParametersError::TooDeep(self.to_string())),
            Ok(Value::Object(object)) => Ok(object.into_iter().map(|(key, value)| (vec![key], value)).collect()),
            Ok(_) => not_an_object("holds another kind of value".into()),
            // A syntax error gives a position, and no content.
            Err(error) => not_an_object(format!("is not JSON ({error})")),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key {} of {:?} {}", quoted(self.key), self.kind, quoted(self.name))
    }
}
