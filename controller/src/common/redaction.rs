//! The secret values that a broker knows of an object, and may repeat in what it says.

use catalog_api::Properties;
use catalog_lifecycle::Record;
use catalog_rules::parameters::Parameters;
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

    /// What the broker has accepted or is being sent, where its secret values are not known.
    pub fn unknown<'r>(&self, record: &'r Record<Sent>) -> Vec<&'r Properties> {
        let sending = record.operation.as_ref().and_then(|operation| operation.properties.as_ref());
        let sent = sending.into_iter().chain(&record.accepted).map(|sent| &*sent.0);
        sent.filter(|sent| sent.has_secrets() && !self.has_parameters(&sent.parameter_checksum)).collect()
    }

    /// After a mitigation nothing records what was sent, and the sources are the best guess.
    pub fn must_guess(&self, record: &Record<Sent>) -> bool {
        let sending = record.operation.as_ref().and_then(|operation| operation.properties.as_ref());
        sending.is_none() && record.accepted.is_none() && self.parameters.is_empty()
    }

    /// Looks in `current` for the secret values that are not known. Returns whether all are known afterwards.
    pub fn recall(&mut self, record: &Record<Sent>, current: &Parameters) -> bool {
        if self.must_guess(record) {
            self.note_parameters("", &current.secrets);
        }
        let mut knows_all = true;
        for sent in self.unknown(record) {
            match sources::rebuild(sent, Some(current), &current.checksum_key) {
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
