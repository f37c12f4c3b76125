//! A binding's Secret. One that is not the binding's own is never written or deleted.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail, ensure};
use catalog_api::{Binding, Origin, Reason, keys};
use catalog_lifecycle::{Expiry, Secret as Found};
use catalog_rules::credentials::{self, Data, Source};
use catalog_rules::wording::quoted;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Pass;
use crate::managed::{Halt, Obstacle, time};
use crate::topic::Topic;
use crate::writes::{self, plain};

impl Pass<'_> {
    /// Reads the Secret only if its version is not the one that status knows to be right.
    pub(super) async fn observe_secret(&mut self) -> anyhow::Result<Found> {
        let binding = self.subject.object.clone();
        let (namespace, name, stored) = (self.subject.namespace(), binding.secret_name(), &binding.status.credentials);
        if binding.is_deleting() {
            self.subject.run.depend_on(Topic::Secret(namespace, name));
        } else {
            self.subject.run.hope_for(Topic::Secret(namespace, name));
        }
        let cached = self.subject.context.cache.read().secret_version(namespace, name).map(str::to_owned);
        self.secret = None;
        if cached.is_none() && binding.status.progress.conditions.0.is_empty() {
            return Ok(Found::Absent);
        }
        self.deleted_secret.take_if(|version| *version != stored.secret_version);
        if cached.as_ref() == Some(&stored.secret_version) && self.deleted_secret.is_none() {
            self.secret =
                Some(ObjectMeta { name: Some(name.into()), resource_version: cached, ..ObjectMeta::default() });
            let credentials = self.record().credentials;
            return Ok(Found::Ours { id: credentials.id, intact: true, expiry: credentials.expiry });
        }

        let Some(mut secret) = self.secrets().get_opt(name).await.map_err(plain)? else { return Ok(Found::Absent) };
        if !is_own(&secret, &binding) {
            return Ok(Found::Foreign);
        }
        let mut metadata = labelled(&secret.metadata, &binding);
        // The Go release put no marks on a Secret, so it is taken to be as it was written.
        if binding.status.binding.is_none() && !secret.annotations().contains_key(keys::SECRET_CHECKSUM) {
            mark(&mut metadata, &binding, binding.credentials_id(), secret.data.as_ref());
        }
        if metadata != secret.metadata && !binding.is_deleting() {
            let ObjectMeta { labels, annotations, owner_references, .. } = metadata;
            let changes = json!({ "metadata": { "labels": labels, "annotations": annotations, "ownerReferences": owner_references } });
            let written = writes::merge(&self.secrets(), &secret.metadata, changes).await?;
            secret = written.context("the Secret was changed meanwhile")?;
        }
        Ok(self.note_own(secret))
    }

    /// Swaps all of the data in one write. What others have put in the metadata stays.
    pub(super) async fn write_secret(&mut self, id: &str) -> anyhow::Result<Found> {
        let (binding, api) = (self.subject.object.clone(), self.secrets());
        let details = self.held.clone().context("the credentials are no longer at hand")?;
        let added = match self.keys_to_add().await {
            Ok(added) => added,
            Err(Halt::Blocked(obstacle)) => bail!(obstacle),
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Changed) => bail!("the binding was changed meanwhile"),
        };
        let is_empty = super::calls::is_empty(&details);
        let content = credentials::render(&binding, details.credentials, &added).map_err(anyhow::Error::msg)?;
        let secret = |earlier: &ObjectMeta| {
            let mut metadata = labelled(earlier, &binding);
            mark(&mut metadata, &binding, id, Some(&content.data));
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
        let (name, options) = (binding.secret_name(), PostParams::default());
        let blank = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        let existing = if self.secret.is_some() { api.get_opt(name).await.map_err(plain)? } else { None };
        let written = match existing {
            None => api.create(&options, &secret(&blank)).await,
            Some(existing) if !is_own(&existing, &binding) => bail!(self.secret_is_taken().message),
            Some(existing) if existing.immutable == Some(true) || existing.type_.as_ref() != Some(&content.type_) => {
                writes::delete(&api, &existing.metadata).await?;
                let ObjectMeta { labels, annotations, .. } = existing.metadata;
                api.create(&options, &secret(&ObjectMeta { labels, annotations, ..blank })).await
            }
            Some(existing) => api.replace(name, &options, &secret(&existing.metadata)).await,
        };
        let written = self.accept_mutation(written.map_err(plain)?).await?;
        self.has_empty_credentials = Some(is_empty);
        if binding.status.binding.is_some() && id == binding.credentials_id() {
            self.subject.publish(
                false,
                Reason::SecretRestored,
                "The Secret was deleted or edited, and is written again",
            );
        }
        Ok(self.note_own(written))
    }

    /// What an admission policy has made of the data is no edit: to undo it would never end.
    async fn accept_mutation(&self, written: Secret) -> anyhow::Result<Secret> {
        if is_intact(&written) {
            return Ok(written);
        }
        let changes =
            json!({ "metadata": { "annotations": { keys::SECRET_CHECKSUM: checksum(written.data.as_ref()) } } });
        let marked = writes::merge(&self.secrets(), &written.metadata, changes).await?;
        marked.filter(is_intact).context("something else changes the Secret at each write")
    }

    /// Reads the credentials while the Secret still has them, so that they can be taken out of the broker's words.
    pub(super) async fn note_credentials(&mut self) -> anyhow::Result<()> {
        let binding = self.subject.object.clone();
        if self.secret.is_none() || self.subject.patience.confidential.has_credentials(binding.credentials_id()) {
            return Ok(());
        }
        let secret = self.secrets().get_opt(binding.secret_name()).await.map_err(plain)?.unwrap_or_default();
        let id = secret.annotations().get(keys::SECRET_CREDENTIALS).map_or(binding.credentials_id(), |id| id);
        // A nested credential is stored as JSON, and the broker would repeat just a part of it.
        let parts = |bytes: &ByteString| {
            let whole = json!(String::from_utf8_lossy(&bytes.0));
            json!([whole, serde_json::from_slice::<Value>(&bytes.0).unwrap_or_default()])
        };
        if is_intact(&secret) && secret.data.as_ref().is_none_or(Data::is_empty) {
            self.has_empty_credentials = Some(true);
        }
        let values = secret.data.iter().flat_map(|data| data.values().map(parts));
        self.subject.patience.confidential.note_credentials(id, values.collect());
        Ok(())
    }

    pub(super) async fn delete_secret(&mut self) -> anyhow::Result<()> {
        self.note_credentials().await?;
        let Some(seen) = self.secret.take() else { return Ok(()) };
        ensure!(writes::delete(&self.secrets(), &seen).await?, "the Secret was changed just before its deletion");
        self.deleted_secret = seen.resource_version;
        Ok(())
    }

    /// The Secrets that `addKeysFrom` names.
    pub(super) async fn keys_to_add(&mut self) -> Result<BTreeMap<Source, Data>, Halt> {
        let mut read = BTreeMap::new();
        for source in credentials::sources(self.binding()) {
            self.subject.run.hope_for(Topic::Secret(&source.namespace, &source.name));
            let data = self.subject.read_source(&source.clone().into(), Reason::ErrorInjectingBindResult).await?;
            let Some(data) = data else {
                let message = format!(
                    "Secret {} of addKeysFrom does not exist in namespace {}",
                    quoted(&source.name),
                    quoted(&source.namespace)
                );
                return Err(Obstacle::waiting(Reason::ErrorInjectingBindResult, message).into());
            };
            read.insert(source, data);
        }
        Ok(read)
    }

    fn note_own(&mut self, secret: Secret) -> Found {
        let marked = |key| secret.annotations().get(key);
        let limit = |key| marked(key).and_then(|text| text.parse::<Timestamp>().ok()).map(time);
        let found = Found::Ours {
            id: marked(keys::SECRET_CREDENTIALS).map_or(self.binding().credentials_id(), |id| id).into(),
            intact: is_intact(&secret),
            expiry: Expiry {
                renew_before: limit(keys::SECRET_RENEW_BEFORE),
                expires_at: limit(keys::SECRET_EXPIRES_AT),
            },
        };
        self.secret = Some(secret.metadata);
        found
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.subject.context.client().clone(), self.subject.namespace())
    }
}

/// By its owner; or, where a restore or an edit has taken that, by the binding's id.
fn is_own(secret: &Secret, binding: &Binding) -> bool {
    let owner = secret.owner_references().iter().find(|owner| owner.controller == Some(true));
    // What the Go release stored has no mark, so its restore looks like a supplied id.
    let may_reclaim = binding.origin() != Some(Origin::Generated) || binding.status.binding.is_some();
    let has_our_id = secret.annotations().get(keys::SECRET_BINDING) == Some(&binding.spec.external_id);
    let is_ownerless = owner.is_none_or(|owner| owner.kind == binding.kind_name() && owner.name == binding.name());
    owner.is_some_and(|owner| Some(&owner.uid) == binding.metadata.uid.as_ref())
        || (may_reclaim && has_our_id && is_ownerless)
}

/// `metadata` with the binding as its owner, and with the template's labels and annotations.
fn labelled(metadata: &ObjectMeta, binding: &Binding) -> ObjectMeta {
    let mut metadata = metadata.clone();
    let owner =
        binding.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner });
    let owners = metadata.owner_references.get_or_insert_default();
    if !owners.iter().any(|existing| Some(&existing.uid) == binding.metadata.uid.as_ref()) {
        owners.retain(|existing| existing.controller != Some(true));
        owners.extend(owner);
    }
    if let Some(template) = &binding.spec.secret_template {
        for (stored, wanted) in
            [(&mut metadata.labels, &template.labels), (&mut metadata.annotations, &template.annotations)]
        {
            if !wanted.is_empty() {
                stored.get_or_insert_default().extend(wanted.clone());
            }
        }
    }
    metadata
}

fn mark(metadata: &mut ObjectMeta, binding: &Binding, id: &str, data: Option<&Data>) {
    metadata.annotations.get_or_insert_default().extend([
        (keys::SECRET_BINDING.into(), binding.spec.external_id.clone()),
        (keys::SECRET_CREDENTIALS.into(), id.into()),
        (keys::SECRET_CHECKSUM.into(), checksum(data)),
    ]);
}

fn is_intact(secret: &Secret) -> bool {
    secret.annotations().get(keys::SECRET_CHECKSUM) == Some(&checksum(secret.data.as_ref()))
}

fn checksum(data: Option<&Data>) -> String {
    hex::encode(Sha256::digest(json!(data.unwrap_or(&Data::new())).to_string()))
}
