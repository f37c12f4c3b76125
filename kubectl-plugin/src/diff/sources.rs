//! The Secrets and ConfigMaps of `parametersFrom`, as they are and as the manifests would leave them.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use catalog_api::{JsonObject, ParametersFrom, RawObject, Reason};
use catalog_planning::Blocker;
use catalog_rules::{
    parameters::{Parameters, ParametersError, Source, SourceKind},
    syntax::is_dns_subdomain,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::apply;
use crate::cluster::{Cluster, unless_forbidden};

/// A kind, a namespace and a name.
type Key = (SourceKind, String, String);
type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy)]
pub enum When {
    Now,
    AfterApply,
}

#[derive(Default)]
pub struct Sources {
    manifests: HashMap<Key, Value>,
    /// `None` for one that the user may not read.
    loaded: HashMap<Key, Option<Loaded>>,
}

struct Loaded {
    version: Option<String>,
    now: Data,
    after_apply: Data,
}

impl Sources {
    pub fn new(manifests: &[Value]) -> Self {
        let entry = |manifest: &Value| {
            let kind = [SourceKind::Secret, SourceKind::ConfigMap]
                .into_iter()
                .find(|it| manifest["kind"] == format!("{it:?}"))?;
            let [namespace, name] = ["namespace", "name"].map(|field| manifest["metadata"][field].as_str());
            Some(((kind, namespace?.into(), name?.into()), manifest.clone()))
        };
        Self { manifests: manifests.iter().filter_map(entry).collect(), loaded: HashMap::new() }
    }

    pub fn has_manifest_for(&self, namespace: &str, from: &[ParametersFrom]) -> bool {
        keys(namespace, from).any(|key| self.manifests.contains_key(&key))
    }

    /// Whether the apply changes the data of a source that has been loaded.
    pub fn are_changed(&self, namespace: &str, from: &[ParametersFrom]) -> bool {
        keys(namespace, from).filter_map(|key| self.loaded.get(&key)?.as_ref()).any(|it| it.now != it.after_apply)
    }

    /// Reads the sources. Returns the name of one that the user may not read, if there is one.
    pub async fn load(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
        from: &[ParametersFrom],
    ) -> Result<Option<String>> {
        for key in keys(namespace, from).filter(|(_, _, name)| is_dns_subdomain(name)) {
            let (kind, _, name) = &key;
            if !self.loaded.contains_key(&key) {
                let live = match kind {
                    SourceKind::Secret => {
                        cluster.api_in::<Secret>(namespace).get_opt(name).await.map(|it| it.map(|it| json!(it)))
                    }
                    SourceKind::ConfigMap => {
                        cluster.api_in::<ConfigMap>(namespace).get_opt(name).await.map(|it| it.map(|it| json!(it)))
                    }
                };
                let loaded = unless_forbidden(live)?.map(|live| Loaded::new(*kind, live, self.manifests.get(&key)));
                self.loaded.insert(key.clone(), loaded);
            }
            if self.loaded[&key].is_none() {
                return Ok(Some(format!("{kind:?} {name}")));
            }
        }
        Ok(None)
    }

    pub fn merge(
        &self,
        when: When,
        namespace: &str,
        defaults: &JsonObject,
        inline: Option<&RawObject>,
        from: &[ParametersFrom],
    ) -> Result<Parameters, Blocker> {
        let read = |source: Source| {
            let loaded = self.loaded.get(&(source.kind, namespace.into(), source.name.into()))?.as_ref()?;
            match when {
                When::Now => loaded.now.get(source.key),
                When::AfterApply => loaded.after_apply.get(source.key),
            }
        };
        let blocker = |error: ParametersError| Blocker::stalled(Reason::ErrorWithParameters, error.to_string());
        Parameters::merge(defaults, inline, from, read).map_err(blocker)
    }

    /// Whether no Secret has been written since the controller read it. `read` is `status.admission.sources`.
    pub fn are_as_read(&self, namespace: &str, from: &[ParametersFrom], read: &BTreeMap<String, String>) -> bool {
        keys(namespace, from).filter(|(kind, ..)| *kind == SourceKind::Secret).all(|key| {
            let version = self.loaded.get(&key).and_then(|loaded| loaded.as_ref()?.version.as_ref());
            version.is_some() && version == read.get(&key.0.status_key(&key.1, &key.2))
        })
    }
}

impl Loaded {
    fn new(kind: SourceKind, live: Option<Value>, manifest: Option<&Value>) -> Self {
        let version = live.as_ref().and_then(|live| live["metadata"]["resourceVersion"].as_str()).map(Into::into);
        let now = live.as_ref().map(|live| data(kind, live)).unwrap_or_default();
        let after_apply =
            manifest.map_or_else(|| now.clone(), |manifest| data(kind, &apply::client_side(live, manifest)));
        Self { version, now, after_apply }
    }
}

fn keys<'a>(namespace: &'a str, from: &'a [ParametersFrom]) -> impl Iterator<Item = Key> + 'a {
    from.iter().filter_map(Source::of).map(move |source| (source.kind, namespace.into(), source.name.into()))
}

fn data(kind: SourceKind, object: &Value) -> Data {
    let (encoded, plain) = if kind == SourceKind::Secret { ("data", "stringData") } else { ("binaryData", "data") };
    let texts = |field: &str| {
        object[field].as_object().into_iter().flatten().filter_map(|(key, it)| Some((key.clone(), it.as_str()?)))
    };
    let decoded = texts(encoded)
        .filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?)));
    decoded.chain(texts(plain).map(|(key, text)| (key, text.into()))).collect()
}
