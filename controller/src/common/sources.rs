//! Reads the Secrets and ConfigMaps that parameters and added keys come from, on behalf of the recorded user.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use catalog_api::{JsonObject, Object, Reason};
use catalog_rules::admission::Access;
use catalog_rules::parameters::{Parameters, ParametersError, Source, SourceKind};
use catalog_rules::wording::quoted;
use catalog_runtime::writes::api_error;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::kinds::{ManagedKind, ManagedStatus, SourceRef};
use super::object::ManagedObject;
use crate::admission;
use crate::blocker::{Blocked, Blocker};

type Data = BTreeMap<String, ByteString>;

impl<Spec: Clone, Status: ManagedStatus> ManagedObject<'_, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    /// Merges `defaults`, `inline` and the object's `parametersFrom`. Each Secret or ConfigMap is read once.
    pub async fn merge_parameters(
        &mut self,
        defaults: &JsonObject,
        inline: Option<&JsonObject>,
    ) -> Result<Parameters, Blocked> {
        let mut read = HashMap::new();
        for source in self.object.parameter_sources() {
            if let Entry::Vacant(unread) = read.entry((source.kind, source.name.clone())) {
                unread.insert(self.read_source(&source, Reason::ErrorWithParameters).await?.unwrap_or_default());
            }
        }
        let content =
            |source: Source| Some(read.get(&(source.kind, source.name.into()))?.get(source.key)?.0.as_slice());
        let mut parameters =
            Parameters::merge(defaults, inline, self.object.parameters_from(), content).map_err(|error| {
                let needs_user_action = !matches!(error, ParametersError::Missing(_));
                Blocker { reason: Reason::ErrorWithParameters, message: error.to_string(), needs_user_action }
            })?;
        parameters.checksum_key = self.checksum_key();
        Ok(parameters)
    }

    /// `None` if the source does not exist. A denial has the given `reason`.
    ///
    /// The webhook checked the user's permission once. Content that the user may never have been able to read needs
    /// that permission again, whereas an unchanged source stays usable after the user has left.
    pub async fn read_source(&mut self, source: &SourceRef, reason: Reason) -> Result<Option<Data>, Blocked> {
        if !self.is_checked {
            return Err(Blocker::stalled(reason, admission::explanation(&*self.object)).into());
        }
        let (client, failed) = (self.context.client(), |error| Blocked::ApiError(api_error(error)));
        let Some((metadata, data)) = get(client, source).await.map_err(failed)? else { return Ok(None) };
        let user = self.object.user_info().filter(|user| !user.username.is_empty());
        if let Some(user) = user.filter(|_| self.has_changed(source, &metadata)) {
            let review = Access::to_read(source.kind, &source.namespace, &source.name).review(user);
            let review = Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(failed)?;
            if !review.status.is_some_and(|status| status.allowed) {
                let message = format!(
                    "{:?} {} in namespace {} has changed, and user {} may not read it, so nothing new is taken from it. \
                     Someone who may read it can take this {} over with: {}",
                    source.kind,
                    quoted(&source.name),
                    quoted(&source.namespace),
                    quoted(&user.username),
                    Object::NOUN,
                    admission::authorize_command(&*self.object),
                );
                self.access_denied = true;
                return Err(Blocker::stalled(reason, message).into());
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

async fn get(client: &Client, source: &SourceRef) -> kube::Result<Option<(ObjectMeta, Data)>> {
    if source.kind == SourceKind::Secret {
        let secret = Api::<Secret>::namespaced(client.clone(), &source.namespace).get_opt(&source.name).await?;
        return Ok(secret.map(|secret| (secret.metadata, secret.data.unwrap_or_default())));
    }
    let config_map = Api::<ConfigMap>::namespaced(client.clone(), &source.namespace).get_opt(&source.name).await?;
    Ok(config_map.map(|ConfigMap { metadata, data, binary_data, .. }| {
        let text = data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into())));
        (metadata, text.chain(binary_data.into_iter().flatten()).collect())
    }))
}
