//! Creating, changing and deleting the catalog's objects, for real or as a dry run.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{CatalogKind, Cluster, errors};
use crate::{terminal, unreadable::ensure_readable};

pub const FIELD_MANAGER: &str = catalog_api::keys::PLUGIN_FIELD_MANAGER;
const ATTEMPTS_ON_CONFLICT: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}

impl DryRun {
    /// What kubectl appends to a result.
    pub fn remark(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Client => " (dry run)",
            Self::Server => " (server dry run)",
        }
    }
}

impl Cluster {
    pub fn with_dry_run(&self, dry_run: DryRun) -> Self {
        Self { dry_run, ..self.clone() }
    }

    /// The same cluster, for finding out whether a write would be refused.
    pub fn rehearsal(&self) -> Self {
        self.with_dry_run(if self.is_dry_run() { self.dry_run } else { DryRun::Server })
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run != DryRun::None
    }

    /// Prints the result of a write, and says so if it was a dry run.
    pub fn report(&self, result: impl AsRef<str>) -> Result<()> {
        terminal::print_line(format!("{}{}", result.as_ref(), self.dry_run.remark()))
    }

    /// With `dry_run` the object only goes through admission, whatever [`Self::dry_run`] is.
    pub async fn create<K: CatalogKind>(&self, object: &K, dry_run: bool) -> Result<K> {
        if self.dry_run == DryRun::Client && !dry_run {
            return Ok(object.clone());
        }
        let params = PostParams { dry_run: dry_run || self.is_dry_run(), field_manager: Some(FIELD_MANAGER.into()) };
        self.api_of(object).create(&params, object).await.map_err(|error| errors::on_collection(error.into()))
    }

    /// Patches the fields that `edit` changes. On a conflict it reads the object again and reapplies `edit`.
    pub async fn change<K: CatalogKind>(&self, object: &K, edit: impl Fn(&mut K)) -> Result<K> {
        let edit = |object: &mut K| {
            edit(object);
            Ok(())
        };
        self.try_change(object, edit).await
    }

    pub async fn try_change<K: CatalogKind>(&self, object: &K, edit: impl Fn(&mut K) -> Result<()>) -> Result<K> {
        let params = PatchParams {
            dry_run: self.is_dry_run(),
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let (api, name, mut current) = (self.api_of(object), object.name_any(), object.clone());
        for _ in 0..ATTEMPTS_ON_CONFLICT {
            let mut edited = current.clone();
            edit(&mut edited)?;
            let mut patch = merge_patch(&json!(current), &json!(edited));
            // A field is not rewritten from a partial reading, but it may be removed.
            let written = patch["spec"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            for (field, _) in written {
                ensure_readable(&current, &["spec", field])?;
            }
            if self.dry_run == DryRun::Client {
                return Ok(edited);
            }
            patch["metadata"]["resourceVersion"] = json!(current.resource_version());
            match api.patch(&name, &params, &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => current = api.get(&name).await?,
                result => return Ok(result?),
            }
            ensure!(
                current.uid() == object.uid(),
                "{} was recreated meanwhile: check it and try again",
                object.title()
            );
        }
        bail!("{} was changed by someone else on every attempt: try again", object.title())
    }

    /// Sets a boolean annotation such as `paused`, or removes it.
    pub async fn annotate<K: CatalogKind>(&self, object: &K, key: &str, on: bool) -> Result<K> {
        self.change(object, |object| set_marker(object.annotations_mut(), key, on)).await
    }

    /// Deletes the object with a uid precondition. Returns the object if finalizers still keep it.
    pub async fn delete<K: CatalogKind>(&self, object: &K) -> Result<Option<K>> {
        if self.dry_run == DryRun::Client {
            return Ok(None);
        }
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { dry_run: self.is_dry_run(), preconditions, ..DeleteParams::default() };
        match self.api_of(object).delete(&object.name_any(), &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            result => Ok(result?.filter(|_| !self.is_dry_run())),
        }
    }
}

/// Sets a label or annotation to `true`, or removes it.
pub fn set_marker(entries: &mut BTreeMap<String, String>, key: &str, on: bool) {
    match on {
        true => entries.insert(key.into(), "true".into()),
        false => entries.remove(key),
    };
}

/// The JSON merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    removed.chain(changed.map(|(key, value)| (key, merge_patch(old.get(key).unwrap_or(&Value::Null), value)))).collect()
}
