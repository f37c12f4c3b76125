//! Reads, writes and deletes a binding's Secret. A Secret that the binding does not own is never written or deleted.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail, ensure};
use catalog_api::{JsonObject, Reason, keys};
use catalog_lifecycle::{SecretState, WriteResult};
use catalog_planning::Blocker;
use catalog_rules::credentials::{self, Data, SecretFormat, Source};
use catalog_rules::wording::quoted;
use catalog_runtime::{low_priority, reads, writes};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::secret_metadata::{
    annotate, checksum, credentials_id, is_intact, is_owned_by, set_format, state, with_owner_and_template,
    written_format,
};
use super::{BindingEnvironment, calls};
use crate::blocker::Blocked;
use crate::cache::MAX_CACHED_BYTES;
use crate::common::MAX_KEPT_BYTES;
use crate::legacy;
use crate::queue::Dependency;

impl BindingEnvironment<'_> {
    /// The cache has only each Secret's resourceVersion. The Secret is read unless that is the version at which status
    /// last found it correct for this spec.
    pub(super) async fn observe_secret(&mut self) -> anyhow::Result<SecretState> {
        let binding = self.common.object.clone();
        let (namespace, name) = (self.common.namespace(), binding.secret_name());
        // During a deletion the controller deletes the Secret itself, which must not cut the unbind's backoff short.
        if binding.is_deleting() {
            self.common.item.watch(Dependency::Secret(namespace, name));
        } else {
            self.common.item.watch_for_retry(Dependency::Secret(namespace, name));
        }
        let cached = self.common.context.cache.read().secret_version(namespace, name).map(str::to_owned);
        let namespace = Some(namespace.to_owned());
        (self.secret, self.repaired_secret, self.has_stale_format) = (None, None, false);
        if cached.is_none() && binding.status.progress.conditions.0.is_empty() {
            return Ok(SecretState::Absent);
        }
        let is_same_spec =
            binding.is_deleting() || binding.status.progress.observed_generation == binding.metadata.generation;
        if is_same_spec && cached.as_ref() == Some(&binding.status.credentials.secret_version) {
            self.secret = Some(ObjectMeta {
                namespace,
                name: Some(name.into()),
                resource_version: cached,
                ..ObjectMeta::default()
            });
            let credentials = self.record().credentials;
            return Ok(SecretState::Owned { id: credentials.id, intact: true, expiry: credentials.expiry });
        }

        let Some(secret) = self.get_secret().await? else { return Ok(SecretState::Absent) };
        if !is_owned_by(&secret, &binding) {
            return Ok(SecretState::NotOwned);
        }
        // A finalizer can keep a deleted Secret for ever, which must not hold up the revocation of its credentials.
        if binding.is_deleting() && secret.metadata.deletion_timestamp.is_some() {
            return Ok(SecretState::Absent);
        }
        let mut repaired = with_owner_and_template(&secret.metadata, &binding);
        if legacy::is_secret_from_go(&secret, &binding) {
            annotate(&mut repaired, &binding, binding.credentials_id(), secret.data.as_ref());
        }
        self.repaired_secret = Some(repaired).filter(|repaired| *repaired != secret.metadata && !binding.is_deleting());
        Ok(self.set_secret(secret))
    }

    pub(super) async fn repair_secret_metadata(&mut self) -> anyhow::Result<WriteResult> {
        let Some(repaired) = self.repaired_secret.take() else { return Ok(WriteResult::Unchanged) };
        let ObjectMeta { labels, annotations, owner_references, .. } = &repaired;
        let values = vec![
            ("/metadata/labels", to_raw_value(labels)?),
            ("/metadata/annotations", to_raw_value(annotations)?),
            ("/metadata/ownerReferences", to_raw_value(owner_references)?),
        ];
        let Some(written) = writes::replace(&self.secrets(), &repaired, values).await? else {
            return Ok(WriteResult::Conflict);
        };
        self.common.context.cache.write_through_secret(&written.metadata);
        Ok(WriteResult::Written)
    }

    /// Replaces all of the data in one write, so that no reader sees a mix. Labels and annotations of others stay.
    pub(super) async fn put_secret(&mut self, id: &str) -> anyhow::Result<SecretState> {
        let (binding, api) = (self.common.object.clone(), self.secrets());
        let details = self.pending_credentials.clone().context("the broker's credentials are no longer in memory")?;
        let copied = self.read_copied_secrets().await.map_err(|blocked| match blocked {
            Blocked::By(blocker) => blocker.into(),
            Blocked::ApiError(error) => error,
        })?;
        if details.credentials.text().len() > MAX_CACHED_BYTES {
            low_priority::switch().await;
        }
        let is_empty = calls::is_empty(&details);
        let content =
            credentials::render(&binding, details.credentials.parse(), &copied).map_err(anyhow::Error::msg)?;
        let secret = |earlier: &ObjectMeta| {
            let mut metadata = with_owner_and_template(earlier, &binding);
            annotate(&mut metadata, &binding, id, Some(&content.data));
            set_format(&mut metadata, &SecretFormat::of(&binding.spec));
            let annotations = metadata.annotations.get_or_insert_default();
            for (key, limit) in
                [(keys::SECRET_RENEW_BEFORE, details.renew_before), (keys::SECRET_EXPIRES_AT, details.expires_at)]
            {
                annotations.remove(key);
                annotations.extend(limit.map(|limit| (key.into(), limit.to_string())));
            }
            Secret {
                metadata,
                data: Some(content.data.clone()),
                type_: Some(content.type_.clone()),
                ..Secret::default()
            }
        };
        let blank = ObjectMeta { name: Some(binding.secret_name().into()), ..ObjectMeta::default() };
        let existing = if self.secret.is_some() { self.get_secret().await? } else { None };
        let earlier = match existing {
            None => blank,
            Some(existing) if !is_owned_by(&existing, &binding) => bail!(self.secret_not_owned().message),
            // Kubernetes allows neither to be updated, so the Secret is created anew.
            Some(existing) if existing.immutable == Some(true) || existing.type_.as_ref() != Some(&content.type_) => {
                writes::delete(&api, &existing.metadata).await?;
                let ObjectMeta { labels, annotations, .. } = existing.metadata;
                ObjectMeta { labels, annotations, ..blank }
            }
            Some(existing) => existing.metadata,
        };
        let written = self.accept_mutation(writes::put(&api, &secret(&earlier)).await?).await?;
        self.common.context.cache.write_through_secret(&written.metadata);
        self.has_empty_credentials = Some(is_empty);
        if self.has_stale_format && id == binding.credentials_id() {
            self.common
                .normal_event(Reason::SecretUpdated, "The Secret follows the edited spec, with the same credentials");
        } else if binding.status.binding.is_some() && id == binding.credentials_id() {
            self.common.normal_event(Reason::SecretRestored, "The Secret was deleted or edited, and is written again");
        }
        Ok(self.set_secret(written))
    }

    /// A mutating admission policy may change the data as it is written. The checksum is then updated to match, because
    /// treating that change as an edit would rewrite the Secret for ever.
    async fn accept_mutation(&self, written: Secret) -> anyhow::Result<Secret> {
        if is_intact(&written) {
            return Ok(written);
        }
        let changes =
            json!({ "metadata": { "annotations": { keys::SECRET_CHECKSUM: checksum(written.data.as_ref()) } } });
        let updated = writes::merge(&self.secrets(), &written.metadata, changes).await?;
        updated.filter(is_intact).context("something else changes the Secret at each write")
    }

    pub(super) async fn delete_own_secret(&mut self) -> anyhow::Result<()> {
        self.remember_credentials().await?;
        let Some(metadata) = self.secret.take() else { return Ok(()) };
        // Edits in a loop must not hold up a revocation, so the uid alone is the precondition if it is known.
        let resource_version =
            metadata.resource_version.clone().filter(|_| metadata.uid.is_none() || !self.binding().is_deleting());
        let precondition = ObjectMeta { resource_version, ..metadata.clone() };
        ensure!(
            writes::delete(&self.secrets(), &precondition).await?,
            "the Secret was changed just before its deletion"
        );
        self.common.context.cache.write_through_secret_deletion(&metadata);
        Ok(())
    }

    /// Reads the credentials while the Secret still has them, so that they can be redacted from the broker's messages.
    pub(super) async fn remember_credentials(&mut self) -> anyhow::Result<()> {
        let binding = self.common.object.clone();
        if self.secret.is_none() || self.common.memory.secret_values.has_credentials(binding.credentials_id()) {
            return Ok(());
        }
        let secret = self.get_secret().await?.unwrap_or_default();
        if is_intact(&secret) && secret.data.as_ref().is_none_or(Data::is_empty) {
            self.has_empty_credentials = Some(true);
        }
        // A nested credential is stored as JSON, and the broker may quote just one of its members.
        let whole_and_parsed = |(key, bytes): (&String, &ByteString)| {
            let whole = String::from_utf8_lossy(&bytes.0);
            (key.clone(), json!([whole, serde_json::from_str::<Value>(&whole).ok()]))
        };
        let data = secret.data.iter().flatten();
        let is_small = data.clone().map(|(key, bytes)| key.len() + bytes.0.len()).sum::<usize>() <= MAX_KEPT_BYTES;
        let values = is_small.then(|| data.map(whole_and_parsed).collect::<JsonObject>().into());
        self.common.memory.secret_values.remember_credentials(credentials_id(&secret, &binding), values);
        Ok(())
    }

    /// Reads the Secrets that `addKeysFrom` names.
    pub(super) async fn read_copied_secrets(&mut self) -> Result<BTreeMap<Source, Data>, Blocked> {
        let (mut read, mut held) = (BTreeMap::new(), 0);
        for source in credentials::sources(self.binding()) {
            self.common.item.watch_for_retry(Dependency::Secret(&source.namespace, &source.name));
            let Some(data) = self.common.read_source(&source.clone().into(), Reason::ErrorInjectingBindResult).await?
            else {
                let (name, namespace) = (quoted(&source.name), quoted(&source.namespace));
                let message = format!("Secret {name} of addKeysFrom does not exist in namespace {namespace}");
                return Err(Blocker::waiting(Reason::ErrorInjectingBindResult, message).into());
            };
            self.common.hold(&data, &mut held, Reason::ErrorInjectingBindResult).await?;
            read.insert(source, data);
        }
        Ok(read)
    }

    pub(super) fn secret_not_owned(&self) -> Blocker {
        let message =
            format!("Secret {} belongs to something else, and is left alone", quoted(self.binding().secret_name()));
        Blocker::stalled(Reason::ErrorInjectingBindResult, message)
    }

    fn set_secret(&mut self, secret: Secret) -> SecretState {
        let state = state(&secret, self.binding());
        self.has_stale_format =
            written_format(&secret.metadata, self.binding()).data != SecretFormat::of(&self.binding().spec).data;
        let ObjectMeta { namespace, name, uid, resource_version, .. } = secret.metadata;
        self.secret = Some(ObjectMeta { namespace, name, uid, resource_version, ..ObjectMeta::default() });
        state
    }

    async fn get_secret(&self) -> anyhow::Result<Option<Secret>> {
        Ok(reads::get(&self.secrets(), self.binding().secret_name()).await?.map(|read| read.object))
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.common.context.client().clone(), self.common.namespace())
    }
}
