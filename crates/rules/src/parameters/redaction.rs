//! Recovers the parameters of an earlier request from their redacted copy in status.

use std::cell::LazyCell;

use catalog_api::{JsonObject, Properties, SigningKey, checksum, redacted_paths};
use serde_json::Value;

use super::{Parameters, into_object};
use crate::schema::FieldPath;

impl Parameters {
    /// The parameters of an earlier request. `None` unless `current` still has the same secret values.
    pub fn rebuild(sent: &Properties, current: Option<&Parameters>, key: &SigningKey) -> Option<Parameters> {
        let redacted = sent.parameters.clone().unwrap_or_default();
        let Parameters { values, secrets, .. } = current.cloned().unwrap_or_default();
        let current_values = LazyCell::new(|| Value::from(values.parse()));
        let (values, _) = unredact(redacted.parse(), |path| path.within(&current_values).cloned());
        let is_same = checksum::matches(&sent.parameter_checksum, &values, key);
        is_same.then(|| Self { redacted, secrets, checksum_key: key.clone(), ..Self::of(values) })
    }

    /// The checksum, with no key, that an earlier request has if it was sent with the same secret values as these.
    pub fn checksum_with_own_secrets(&self, sent: &Properties) -> String {
        let own = Value::from(self.values.parse());
        let (values, _) =
            unredact(sent.parameters.clone().unwrap_or_default().parse(), |path| path.within(&own).cloned());
        checksum::parameters(&values).unwrap_or_default()
    }
}

/// Replaces each redacted value for which `lookup` has one. Also returns the paths of all redacted values.
pub(super) fn unredact(
    shown: JsonObject,
    lookup: impl Fn(&FieldPath) -> Option<Value>,
) -> (JsonObject, Vec<FieldPath>) {
    let paths: Vec<FieldPath> = redacted_paths(&shown).into_iter().map(FieldPath::of_keys).collect();
    let mut values = Value::from(shown);
    for path in &paths {
        if let Some((slot, value)) = path.within_mut(&mut values).zip(lookup(path)) {
            *slot = value;
        }
    }
    (into_object(values), paths)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(size: i64, password: &str) -> Parameters {
        let from = json!([{"secretKeyRef": {"name": "s", "key": "k"}, "path": "admin.password"}]);
        let from: Vec<_> = serde_json::from_value(from).unwrap();
        Parameters::merge(
            &JsonObject::new(),
            Some(&serde_json::from_value(json!({"size": size})).unwrap()),
            &from,
            |_| Some(password),
        )
        .unwrap()
    }

    #[test]
    fn a_request_is_rebuilt_after_an_edit_of_the_spec_but_not_of_the_secret() {
        let (key, first) = (SigningKey::new("key"), merged(1, "first"));
        let sent = Properties {
            parameters: Some(first.redacted.clone()),
            parameter_checksum: checksum::keyed(first.checksum.as_ref().unwrap(), &key),
            ..Properties::default()
        };
        assert!(sent.has_secrets());
        assert_eq!(Parameters::rebuild(&sent, Some(&merged(2, "first")), &key).unwrap().values, first.values);
        assert!(Parameters::rebuild(&sent, Some(&merged(1, "second")), &key).is_none());
        assert!(Parameters::rebuild(&sent, None, &key).is_none());
    }
}
