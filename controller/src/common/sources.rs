//! Reads the Secrets and ConfigMaps that parameters and added keys come from, on behalf of the recorded user.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use catalog_api::{JsonObject, Object, ParametersFrom, Properties, REDACTED, Reason, SigningKey, checksum};
use catalog_rules::admission::Access;
use catalog_rules::credentials;
use catalog_rules::parameters::{Parameters, ParametersError, Source, SourceKind};
use catalog_rules::wording::quoted;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde_json::Value;

use super::{Halt, Managed, Obstacle, Subject, Whole};
use crate::admission;
use crate::queue::Run;
use crate::topic::Topic;
use crate::writes::plain;

type Data = BTreeMap<String, ByteString>;

/// A Secret or ConfigMap that is read for an instance or binding.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct SourceRef {
    kind: SourceKind,
    namespace: String,
    name: String,
}

impl SourceRef {
    pub fn of_parameters(namespace: &str, from: &[ParametersFrom]) -> impl Iterator<Item = Self> {
        let sources = from.iter().filter_map(Source::of);
        sources.map(|source| Self { kind: source.kind, namespace: namespace.into(), name: source.name.into() })
    }

    /// Its key in `status.admission.sources`.
    pub fn status_key(&self) -> String {
        format!("{:?}/{}/{}", self.kind, self.namespace, self.name)
    }

    async fn get(&self, client: &Client) -> kube::Result<Option<(ObjectMeta, Data)>> {
        if self.kind == SourceKind::Secret {
            let secret = Api::<Secret>::namespaced(client.clone(), &self.namespace).get_opt(&self.name).await?;
            return Ok(secret.map(|secret| (secret.metadata, secret.data.unwrap_or_default())));
        }
        let config_map = Api::<ConfigMap>::namespaced(client.clone(), &self.namespace).get_opt(&self.name).await?;
        Ok(config_map.map(|ConfigMap { metadata, data, binary_data, .. }| {
            let text = data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into())));
            (metadata, text.chain(binary_data.into_iter().flatten()).collect())
        }))
    }
}

impl From<credentials::Source> for SourceRef {
    fn from(credentials::Source { namespace, name }: credentials::Source) -> Self {
        Self { kind: SourceKind::Secret, namespace, name }
    }
}

pub fn hope_for(run: &Run, namespace: &str, from: &[ParametersFrom]) {
    for source in from.iter().filter_map(Source::of) {
        run.hope_for(match source.kind {
            SourceKind::Secret => Topic::Secret(namespace, source.name),
            SourceKind::ConfigMap => Topic::ConfigMap(namespace, source.name),
        });
    }
}

impl<Spec: Clone, Status: Managed> Subject<'_, Spec, Status>
where
    Object<Spec, Status>: Whole,
{
    /// Reads each source once, and merges everything.
    pub async fn merge_parameters(
        &mut self,
        defaults: &JsonObject,
        inline: Option<&JsonObject>,
        from: &[ParametersFrom],
    ) -> Result<Parameters, Halt> {
        let (mut read, namespace) = (HashMap::new(), self.namespace().to_owned());
        for source in SourceRef::of_parameters(&namespace, from) {
            if let Entry::Vacant(unread) = read.entry((source.kind, source.name.clone())) {
                unread.insert(self.read_source(&source, Reason::ErrorWithParameters).await?.unwrap_or_default());
            }
        }
        let content =
            |source: Source| Some(read.get(&(source.kind, source.name.into()))?.get(source.key)?.0.as_slice());
        let mut parameters = Parameters::merge(defaults, inline, from, content).map_err(|error| {
            let needs_a_person = !matches!(error, ParametersError::Missing(_));
            Obstacle { reason: Reason::ErrorWithParameters, message: error.to_string(), needs_a_person }
        })?;
        parameters.checksum_key = self.checksum_key();
        Ok(parameters)
    }

    /// `None` if the source does not exist. A denial has the given `reason`.
    ///
    /// The webhook checked the user's permission once. Content that the user may never have been able to read needs
    /// that permission again, whereas an unchanged source stays usable after the user has left.
    pub async fn read_source(&mut self, source: &SourceRef, reason: Reason) -> Result<Option<Data>, Halt> {
        if !self.is_checked {
            return Err(Obstacle::stalled(reason, admission::explanation(&self.object)).into());
        }
        let (client, api_error) = (self.context.client(), |error| Halt::Error(plain(error)));
        let Some((metadata, data)) = source.get(client).await.map_err(api_error)? else { return Ok(None) };
        let user = self.object.user_info().filter(|user| !user.username.is_empty());
        if let Some(user) = user.filter(|_| self.has_changed(source, &metadata)) {
            let review = Access::to_read(source.kind, &source.namespace, &source.name).review(user);
            let review = Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(api_error)?;
            if !review.status.is_some_and(|status| status.allowed) {
                let message = format!(
                    "{:?} {} in namespace {} has changed, and user {} may not read it, so nothing new is taken from it. \
                     Someone who may read it can take this {} over with: {}",
                    source.kind,
                    quoted(&source.name),
                    quoted(&source.namespace),
                    quoted(&user.username),
                    Status::NOUN,
                    admission::authorize_command(&self.object),
                );
                self.access_denied = true;
                return Err(Obstacle::stalled(reason, message).into());
            }
        }
        self.source_versions.insert(source.status_key(), metadata.resource_version.unwrap_or_default());
        Ok(Some(data))
    }

    fn has_changed(&self, source: &SourceRef, metadata: &ObjectMeta) -> bool {
        let (key, admission) = (source.status_key(), self.object.status.progress().admission.as_ref());
        if let Some(version) = self.source_versions.get(&key).or_else(|| admission?.sources.get(&key)) {
            return Some(version) != metadata.resource_version.as_ref();
        }
        // With no version on record, as after an upgrade, a source is unchanged if nobody has written it since the
        // object was created.
        let writes = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.time.as_ref());
        let last_write = writes.max().map(|time| metadata.creation_timestamp.iter().fold(time, Ord::max));
        last_write
            .zip(self.object.metadata.creation_timestamp.as_ref())
            .is_none_or(|(written, created)| written >= created)
    }
}

/// How status shows these parameters.
pub fn describe(parameters: &Parameters) -> Properties {
    Properties {
        parameters: Some(parameters.redacted.clone()).filter(|shown| !shown.is_empty()),
        parameter_checksum: parameters.checksum().unwrap_or_default(),
        ..Properties::default()
    }
}

/// The parameters of an earlier request, if its secret values are still those in `current`.
pub fn rebuild(sent: &Properties, current: Option<&Parameters>, key: &SigningKey) -> Option<Parameters> {
    fn fill(shown: &mut JsonObject, real: Option<&JsonObject>) {
        for (key, value) in shown {
            match (value, real.and_then(|real| real.get(key))) {
                (Value::Object(inner), real) => fill(inner, real.and_then(Value::as_object)),
                (value, Some(real)) if *value == REDACTED => *value = real.clone(),
                _ => {}
            }
        }
    }
    let mut rebuilt = Parameters::default();
    rebuilt.redacted = sent.parameters.clone().unwrap_or_default();
    rebuilt.values.clone_from(&rebuilt.redacted);
    fill(&mut rebuilt.values, current.map(|current| &current.values));
    rebuilt.secrets = current.map(|current| current.secrets.clone()).unwrap_or_default();
    rebuilt.checksum_key = key.clone();
    checksum::matches(&sent.parameter_checksum, &rebuilt.values, key).then_some(rebuilt)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(size: i64, password: &str) -> Parameters {
        let from = serde_json::from_value::<Vec<_>>(
            json!([{"secretKeyRef": {"name": "s", "key": "k"}, "path": "admin.password"}]),
        );
        Parameters::merge(&JsonObject::new(), json!({"size": size}).as_object(), &from.unwrap(), |_| Some(password))
            .unwrap()
    }

    #[test]
    fn a_request_is_rebuilt_after_an_edit_of_the_spec_but_not_of_the_secret() {
        let key = SigningKey::new("key");
        let sent = crate::managed::record::Sent::new(describe(&merged(1, "first")).into(), &key).0;
        assert_eq!(rebuild(&sent, Some(&merged(2, "first")), &key).unwrap().values, merged(1, "first").values);
        assert!(rebuild(&sent, Some(&merged(1, "second")), &key).is_none());
        assert!(rebuild(&sent, None, &key).is_none());
    }
}
