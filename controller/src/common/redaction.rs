//! The secret values that a broker knows of an object. They are redacted from the broker's messages, which may quote them.

use catalog_api::{Properties, RawObject};
use catalog_lifecycle::Record;
use catalog_osb::Redactor;
use catalog_planning::Request;
use catalog_rules::parameters::Parameters;

/// Larger values are not kept, and the broker's messages are withheld instead.
pub const MAX_KEPT_BYTES: usize = 128 << 10;

/// `None` if they are too large to keep.
type Values = Option<RawObject>;

/// They are kept in memory, because they cannot be read again once their Secret has changed or is gone.
#[derive(Default, PartialEq)]
pub struct SecretValues {
    /// The values from `parametersFrom`, by the checksum of the request that had them.
    parameters: Vec<(String, Values)>,
    /// A binding's credentials, by binding id.
    credentials: Vec<(String, Values)>,
}

impl SecretValues {
    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        for (_, values) in self.parameters.iter().chain(&self.credentials) {
            match values {
                Some(values) => redactor.hide_all(values),
                None => redactor.withhold_everything(),
            }
        }
        redactor
    }

    pub fn bytes(&self) -> usize {
        let values = self.parameters.iter().chain(&self.credentials).flat_map(|(_, values)| values);
        values.map(|values| values.text().len()).sum()
    }

    pub fn remember_parameters(&mut self, checksum: &str, secrets: &RawObject) {
        if !secrets.is_empty() && !self.has_parameters(checksum) {
            self.parameters.push((checksum.into(), (secrets.text().len() <= MAX_KEPT_BYTES).then(|| secrets.clone())));
        }
    }

    pub fn remember_credentials(&mut self, id: &str, values: Values) {
        self.credentials.retain(|(known, _)| known != id);
        self.credentials.push((id.into(), values));
    }

    pub fn has_credentials(&self, id: &str) -> bool {
        self.credentials.iter().any(|(known, _)| known == id)
    }

    /// The accepted and the in-progress request, if they have secret values that are not remembered.
    pub fn unknown<'r>(&self, record: &'r Record<Request>) -> Vec<&'r Properties> {
        let sending = record.in_progress_properties();
        let sent = sending.into_iter().chain(&record.accepted).map(|sent| &*sent.properties);
        sent.filter(|sent| sent.has_secrets() && !self.has_parameters(&sent.parameter_checksum)).collect()
    }

    /// After an orphan mitigation status no longer records what was sent, so the sources' current values are used.
    pub fn must_guess(&self, record: &Record<Request>) -> bool {
        let sending = record.in_progress_properties();
        sending.is_none() && record.accepted.is_none() && self.parameters.is_empty()
    }

    /// Looks in `current` for the secret values that are not known. Returns whether all are known afterwards.
    pub fn recover(&mut self, record: &Record<Request>, current: &Parameters) -> bool {
        if self.must_guess(record) {
            self.remember_parameters("", &current.secrets);
        }
        let mut knows_all = true;
        for sent in self.unknown(record) {
            match Parameters::rebuild(sent, Some(current), &current.checksum_key) {
                Some(rebuilt) => self.remember_parameters(&sent.parameter_checksum, &rebuilt.secrets),
                None => knows_all = false,
            }
        }
        knows_all
    }

    /// Forgets what the broker no longer has, and credentials that can be read from their Secret again.
    pub fn forget_unneeded(&mut self, record: &Record<Request>, deleting: bool) {
        if record.operation.is_some() || deleting {
            return;
        }
        let accepted = record.accepted.as_ref().map(|sent| &sent.properties.parameter_checksum);
        self.parameters.retain(|(checksum, _)| Some(checksum) == accepted);
        self.credentials.retain(|(id, _)| record.credentials.superseded.iter().any(|retired| retired.id == *id));
    }

    fn has_parameters(&self, checksum: &str) -> bool {
        self.parameters.iter().any(|(known, _)| known == checksum)
    }
}
