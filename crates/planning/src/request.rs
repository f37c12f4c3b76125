//! What a request asks of a broker, in the form in which status records it.

use catalog_api::{Properties, RawObject, SigningKey, checksum};
use catalog_lifecycle::Changes;
use catalog_rules::parameters::Parameters;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub properties: Box<Properties>,
    /// Requests are compared by this, so that the same parameters are equal whether or not they came from a Secret.
    keyed_checksum: String,
}

impl Request {
    /// The checksum of secret parameters is keyed here, whether it is new or an earlier release stored it plain.
    pub fn new(mut properties: Box<Properties>, key: &SigningKey) -> Self {
        let keyed_checksum = checksum::keyed(&properties.parameter_checksum, key);
        if properties.has_secrets() {
            properties.parameter_checksum.clone_from(&keyed_checksum);
        }
        Self { properties, keyed_checksum }
    }

    /// A request for `parameters`, with the other fields taken from `rest`. Secret values are redacted.
    pub fn with_parameters(parameters: &Parameters, rest: Properties) -> Self {
        let redacted = Some(parameters.redacted.clone()).filter(|redacted| !redacted.is_empty());
        let parameter_checksum = parameters.checksum.clone().unwrap_or_default();
        Self::new(Box::new(Properties { parameters: redacted, parameter_checksum, ..rest }), &parameters.checksum_key)
    }

    /// Whether the parameters differ, and not just the counter that asks to send them again.
    pub fn has_other_values(&self, other: &Self) -> bool {
        let differ = |(old, new): (&RawObject, &RawObject)| {
            old != new && integers_differ(&old.parse().into(), &new.parse().into())
        };
        self.keyed_checksum != other.keyed_checksum
            || self.properties.parameters.as_ref().zip(other.properties.parameters.as_ref()).is_some_and(differ)
    }

    /// A text that differs for any other plan or parameters. It gives away no secret value.
    pub(crate) fn fingerprint(&self) -> String {
        let shown = self
            .properties
            .parameters
            .as_ref()
            .map(|shown| checksum::go_json(&shown.parse().into(), checksum::Integers::Exact));
        serde_json::json!([self.properties.plan_id(), self.keyed_checksum, shown]).to_string()
    }
}

impl catalog_lifecycle::Properties for Request {
    fn changes_to(&self, other: &Self) -> Changes {
        // Every field is named, so that a new one cannot be left out of the comparison by accident.
        let Properties {
            cluster_service_plan_external_id: _,
            cluster_service_plan_external_name: _,
            service_plan_external_id: _,
            service_plan_external_name: _,
            parameter_checksum: _,
            user_info: _,
            parameters: _,
            maintenance_version,
            requests,
        } = &*self.properties;
        let new = &other.properties;
        Changes {
            plan: self.properties.plan_id() != new.plan_id(),
            parameters: *requests != new.requests || self.has_other_values(other),
            maintenance: *maintenance_version != new.maintenance_version,
        }
    }

    fn requests(&self) -> i64 {
        self.properties.requests
    }
}

/// The checksum rounds integers to floats, and so misses a small change to a large integer.
fn integers_differ(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().any(|(key, old)| integers_differ(old, &new[key])),
        (Value::Array(old), _) => old.iter().enumerate().any(|(index, old)| integers_differ(old, &new[index])),
        _ => old.as_i64().zip(new.as_i64()).is_some_and(|(old, new)| old != new),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use catalog_lifecycle::Properties as _;
    use serde_json::json;

    use super::*;

    pub fn sent(parameters: Value) -> Request {
        let parameters =
            Parameters::without_sources(&Default::default(), Some(&serde_json::from_value(parameters).unwrap()), &[]);
        Request::with_parameters(&parameters, Properties::default())
    }

    #[test]
    fn a_change_that_the_checksum_rounds_away_is_a_change_but_another_spelling_is_none() {
        let changed = |old, new| sent(old).changes_to(&sent(new)).parameters;
        assert!(changed(json!({"a": [{"n": 9007199254740992_i64}]}), json!({"a": [{"n": 9007199254740993_i64}]})));
        assert!(!changed(json!({"n": 1}), json!({"n": 1.0})));
    }
}
