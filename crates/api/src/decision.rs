//! An approver's decision about an instance, as it is asked for and as the webhook signs it.

use serde::{Deserialize, Serialize};

use crate::{Instance, SigningKey, Time, keys};

/// The value of the annotation [`keys::DECIDE`], as JSON.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    #[serde(rename = "requestID")]
    pub request_id: String,
    pub approved: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// The value of the annotation [`keys::DECISION`], as JSON.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SignedDecision {
    #[serde(flatten)]
    pub decision: Decision,
    pub by: String,
    pub at: Time,
    signature: String,
}

impl Decision {
    pub const MAX_REASON_CHARS: usize = 500;
}

impl SignedDecision {
    pub fn new(decision: Decision, by: &str, at: Time, instance: &Instance, key: &SigningKey) -> Self {
        let unsigned = Self { decision, by: by.into(), at, signature: String::new() };
        Self { signature: key.sign(&unsigned.message(instance).each_ref().map(String::as_str)), ..unsigned }
    }

    /// The decision on the instance, unless it is forged or was copied from another object.
    pub fn of(instance: &Instance, key: &SigningKey) -> Option<Self> {
        let stored: Self = serde_json::from_str(instance.annotation(keys::DECISION)?).ok()?;
        key.verify(&stored.message(instance).each_ref().map(String::as_str), &stored.signature).then_some(stored)
    }

    fn message(&self, instance: &Instance) -> [String; 7] {
        let Decision { request_id, approved, reason } = self.decision.clone();
        let (uid, at) = (instance.metadata.uid.clone().unwrap_or_default(), self.at.0.as_second().to_string());
        ["decision".into(), uid, request_id, approved.to_string(), reason, self.by.clone(), at]
    }
}

impl Instance {
    /// The value of the annotation [`keys::DELETE_NOW`] that the webhook stores.
    pub fn delete_now_signature(&self, key: &SigningKey) -> String {
        key.sign(&["delete-now", self.metadata.uid.as_deref().unwrap_or_default()])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_decision_holds_only_as_it_was_signed_and_only_on_its_own_object() {
        let instance = |uid: &str, stored: &serde_json::Value| -> Instance {
            let annotations = json!({keys::DECISION: stored.to_string()});
            serde_json::from_value(json!({"metadata": {"uid": uid, "annotations": annotations}})).unwrap()
        };
        let (key, at) = (SigningKey::new("key"), Time(jiff::Timestamp::UNIX_EPOCH));
        let denial = Decision { request_id: "r1".into(), approved: false, reason: "too large".into() };
        let signed = SignedDecision::new(denial, "approver", at, &instance("u1", &json!({})), &key);
        let stored = json!(signed);
        assert_eq!(SignedDecision::of(&instance("u1", &stored), &key), Some(signed));
        assert_eq!(SignedDecision::of(&instance("u2", &stored), &key), None);
        assert_eq!(SignedDecision::of(&instance("u1", &stored), &SigningKey::new("another")), None);
        for (field, value) in [
            ("approved", json!(true)),
            ("requestID", json!("r2")),
            ("by", json!("another")),
            ("reason", json!("")),
            ("at", json!("2027-01-01T00:00:00Z")),
        ] {
            let mut edited = stored.clone();
            edited[field] = value;
            assert_eq!(SignedDecision::of(&instance("u1", &edited), &key), None, "{field}");
        }
    }
}
