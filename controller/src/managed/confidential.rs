//! The secret values that a broker knows of an object, and may repeat in what it says.

use catalog_api::{JsonObject, ParametersFrom, Properties, REDACTED};
use catalog_lifecycle::Record;
use kube::Client;
use serde_json::Value;

use super::record::Sent;
use super::sources;

/// In memory alone: once a Secret has changed or gone, nothing else knows what was in it.
#[derive(Default, PartialEq)]
pub struct Confidential {
    /// By the checksum of the parameters that they were a part of.
    parameters: Vec<(String, Vec<Value>)>,
    /// By the id of the binding at the broker.
    credentials: Vec<(String, Vec<Value>)>,
}

impl Confidential {
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.parameters.iter().chain(&self.credentials).flat_map(|(_, values)| values)
    }

    pub fn note_parameters(&mut self, checksum: &str, secrets: &[Value]) {
        if !secrets.is_empty() && !self.has_parameters(checksum) {
            self.parameters.push((checksum.into(), secrets.into()));
        }
    }

    pub fn note_credentials(&mut self, id: &str, values: Vec<Value>) {
        self.credentials.retain(|(known, _)| known != id);
        self.credentials.push((id.into(), values));
    }

    pub fn has_credentials(&self, id: &str) -> bool {
        self.credentials.iter().any(|(known, _)| known == id)
    }

    /// Whether the secret values of what the broker has accepted, and of what it is being sent, are all known. Those
    /// that are not are looked for in `from`.
    pub async fn recall(
        &mut self,
        record: &Record<Sent>,
        client: &Client,
        namespace: &str,
        from: &[ParametersFrom],
    ) -> bool {
        let sending = record.operation.as_ref().and_then(|operation| operation.properties.as_ref());
        let mut unknown: Vec<&Properties> = sending.into_iter().chain(&record.accepted).map(|sent| &*sent.0).collect();
        // After a mitigation nothing records what was sent, and the sources are the best guess.
        let must_guess = unknown.is_empty() && self.parameters.is_empty();
        unknown.retain(|sent| has_secrets(sent) && !self.has_parameters(&sent.parameter_checksum));
        if unknown.is_empty() && !must_guess {
            return true;
        }
        let Ok(current) = sources::merge(client, namespace, &JsonObject::new(), None, from).await else { return false };
        if must_guess {
            self.note_parameters("", &current.secrets);
        }
        let mut knows_all = true;
        for sent in unknown {
            match sources::rebuild(sent, Some(&current)) {
                Some(rebuilt) => self.note_parameters(&sent.parameter_checksum, &rebuilt.secrets),
                None => knows_all = false,
            }
        }
        knows_all
    }

    /// Lets go of what the broker no longer has, and of credentials that can be read from their Secret again.
    pub fn trim(&mut self, record: &Record<Sent>, deleting: bool) {
        if record.operation.is_some() || deleting {
            return;
        }
        let accepted = record.accepted.as_ref().map(|sent| &sent.0.parameter_checksum);
        self.parameters.retain(|(checksum, _)| Some(checksum) == accepted);
        self.credentials.retain(|(id, _)| record.credentials.retired.iter().any(|retired| retired.id == *id));
    }

    fn has_parameters(&self, checksum: &str) -> bool {
        self.parameters.iter().any(|(known, _)| known == checksum)
    }
}

fn has_secrets(sent: &Properties) -> bool {
    fn any_within(shown: &JsonObject) -> bool {
        shown.values().any(|value| *value == REDACTED || value.as_object().is_some_and(any_within))
    }
    sent.parameters.as_ref().is_some_and(any_within)
}
