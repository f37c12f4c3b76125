//! The path of a value within the parameters.

use std::fmt;

use serde_json::Value;

use crate::wording::printable;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

/// Prints as the field that a user wrote: `spec.parameters.pools[0].labels[example.com/tier]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldPath(pub Vec<Step>);

impl FieldPath {
    /// Follows a JSON pointer through `root`, which alone tells an index from a key made of digits.
    pub fn of_pointer(pointer: &str, root: &Value) -> Self {
        let mut path = FieldPath::default();
        for segment in pointer.split('/').skip(1) {
            let step = match (path.within(root), segment.parse()) {
                (Some(Value::Array(_)), Ok(index)) => Step::Index(index),
                _ => Step::Key(segment.replace("~1", "/").replace("~0", "~")),
            };
            path.0.push(step);
        }
        path
    }

    pub fn of_keys<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        FieldPath(keys.into_iter().map(|key| Step::Key(key.to_owned())).collect())
    }

    pub fn join(&self, step: Step) -> Self {
        FieldPath(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.join(Step::Key(key.to_owned()))
    }

    pub fn within<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
    }

    pub fn within_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get_mut(key),
            Step::Index(index) => value.get_mut(index),
        })
    }

    pub fn parent(&self) -> Self {
        FieldPath(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// Takes a key out of its object. An item of a list stays.
    pub fn remove_from(&self, root: &mut Value) {
        let Some(Step::Key(key)) = self.0.last() else { return };
        self.parent().within_mut(root).and_then(Value::as_object_mut).and_then(|object| object.remove(key));
    }

    /// Whether the name says that the value is a credential, which no message should repeat.
    pub fn looks_secret(&self) -> bool {
        self.0.iter().any(|step| {
            let Step::Key(key) = step else { return false };
            let key = key.to_lowercase().replace(['-', '_'], "");
            ["pass", "pwd", "secret", "token", "apikey", "accesskey", "privatekey", "credential", "connectionstring"]
                .iter()
                .any(|word| key.contains(word))
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_$".contains(c));
        f.write_str("spec.parameters")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) if plain(key) => write!(f, ".{}", printable(key, 128)),
            Step::Key(key) => write!(f, "[{}]", printable(key, 128)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
