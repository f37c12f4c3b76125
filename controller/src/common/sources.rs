//! Reads the Secrets and ConfigMaps that parameters and added keys come from, on behalf of the recorded user.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use anyhow::Context as _;
use catalog_api::{JsonObject, Object, RawObject, Reason, UserInfo};
use catalog_planning::Blocker;
use catalog_rules::admission::Access;
use catalog_rules::parameters::{Parameters, ParametersError, Source, SourceKind};
use catalog_rules::wording::quoted;
use catalog_runtime::reads::{self, api_error};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PostParams;
use kube::{Api, Client};
use serde::Deserialize;

use super::kinds::{ManagedKind, ManagedStatus, SourceRef};
use super::object::ManagedObject;
use crate::admission;
use crate::blocker::Blocked;

type Data = BTreeMap<String, ByteString>;

/// What is read from the sources of parameters together, and likewise from the Secrets of `addKeysFrom`.
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Times stay text, because a user can put any into `managedFields`. The API server writes all in one format.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    creation_timestamp: Option<String>,
    #[serde(default)]
    managed_fields: Vec<Write>,
}

#[derive(Deserialize)]
struct Write {
    time: Option<String>,
}

impl<Spec: Clone, Status: ManagedStatus> ManagedObject<'_, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    /// Merges `defaults`, `inline` and the object's `parametersFrom`. Each Secret or ConfigMap is read once.
    pub async fn merge_parameters(
        &mut self,
        defaults: &JsonObject,
        inline: Option<&RawObject>,
    ) -> Result<Parameters, Blocked> {
        let (object, mut read, mut held) = (self.object.clone(), HashMap::new(), 0);
        let wanted: Vec<_> = object.parameters_from().iter().filter_map(Source::of).collect();
        for source in object.parameter_sources() {
            if let Entry::Vacant(unread) = read.entry((source.kind, source.name.clone())) {
                let mut data = self.read_source(&source, Reason::ErrorWithParameters).await?.unwrap_or_default();
                data.retain(|key, _| {
                    wanted.iter().any(|it| (it.kind, it.name, it.key) == (source.kind, &source.name, key))
                });
                self.hold(&data, &mut held, Reason::ErrorWithParameters).await?;
                unread.insert(data);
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

    /// Adds `data` to the bytes that are `held`, and makes room for them in the namespace's budget.
    pub async fn hold(&mut self, data: &Data, held: &mut usize, reason: Reason) -> Result<(), Blocked> {
        *held += data
            .iter()
            .map(|(key, value)| size_of::<(String, ByteString)>() + key.len() + value.0.len())
            .sum::<usize>();
        if *held > MAX_SOURCE_BYTES {
            let message =
                format!("its Secrets and ConfigMaps hold more than {} MiB; name fewer", MAX_SOURCE_BYTES >> 20);
            return Err(Blocker::stalled(reason, message).into());
        }
        self.allowance.hold_sources(self.context, *held).await.map_err(|error| Blocked::ApiError(error.into()))
    }

    /// `None` if the source does not exist. A denial has the given `reason`.
    ///
    /// The webhook checked the user's permission once. Content that the user may never have been able to read needs
    /// that permission again, whereas an unchanged source stays usable after the user has left.
    pub async fn read_source(&mut self, source: &SourceRef, reason: Reason) -> Result<Option<Data>, Blocked> {
        if !self.is_checked {
            return Err(Blocker::stalled(reason, admission::explanation(&*self.object)).into());
        }
        let client = self.context.client();
        let Some((metadata, data)) = get(client, source).await.map_err(Blocked::ApiError)? else { return Ok(None) };
        let user = self.object.user_info().filter(|user| !user.username.is_empty());
        if let Some(user) = user.filter(|_| self.has_changed(source, &metadata)) {
            let access = Access::to_read(source.kind, &source.namespace, &source.name);
            if !self.allows(user, access).await.map_err(Blocked::ApiError)? {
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
        self.source_versions.insert(source.status_key(), metadata.resource_version);
        Ok(Some(data))
    }

    pub async fn allows(&self, user: &UserInfo, access: Access) -> anyhow::Result<bool> {
        let reviews = Api::all(self.context.client().clone());
        let review = reviews.create(&PostParams::default(), &access.review(user)).await.map_err(api_error)?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    fn has_changed(&self, source: &SourceRef, metadata: &Metadata) -> bool {
        let (key, admission) = (source.status_key(), self.object.status.progress().admission.as_ref());
        if let Some(version) = self.source_versions.get(&key).or_else(|| admission?.sources.get(&key)) {
            return *version != metadata.resource_version;
        }
        // With no version on record, as after an upgrade, a source is unchanged if nobody has written it since the
        // object was created.
        let writes = metadata.managed_fields.iter().filter_map(|entry| entry.time.as_ref());
        let last_write = writes.max().map(|time| metadata.creation_timestamp.iter().fold(time, Ord::max));
        last_write
            .zip(self.object.metadata.creation_timestamp.as_ref())
            .is_none_or(|(written, created)| *written >= created.0.to_string())
    }
}

async fn get(client: &Client, source: &SourceRef) -> anyhow::Result<Option<(Metadata, Data)>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stored<Value> {
        metadata: Metadata,
        data: Option<BTreeMap<String, Value>>,
        binary_data: Option<Data>,
    }
    fn parse<Value: serde::de::DeserializeOwned>(
        text: &str,
        bytes: fn(Value) -> ByteString,
    ) -> Option<(Metadata, Data)> {
        let Stored { metadata, data, binary_data } = serde_json::from_str(text).ok()?;
        let data = data.into_iter().flatten().map(|(key, value)| (key, bytes(value)));
        Some((metadata, data.chain(binary_data.into_iter().flatten()).collect()))
    }
    let (client, namespace, name) = (client.clone(), &source.namespace, &source.name);
    let parsed = match source.kind {
        SourceKind::Secret => {
            let text = reads::get_text(&Api::<Secret>::namespaced(client, namespace), name).await?;
            text.map(|text| parse(&text, |bytes| bytes))
        }
        SourceKind::ConfigMap => {
            let text = reads::get_text(&Api::<ConfigMap>::namespaced(client, namespace), name).await?;
            text.map(|text| parse(&text, |value: String| ByteString(value.into())))
        }
    };
    parsed.map(|parsed| parsed.with_context(|| format!("cannot read {}", source.status_key()))).transpose()
}
