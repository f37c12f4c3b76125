//! Finds the API resource that a word such as `serviceinstance` or `secrets` names.

use std::collections::HashMap;

use anyhow::{Context, Result};
use kube::{
    Api, Client, Discovery,
    api::{ApiResource, DynamicObject},
    discovery::Scope,
};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Kinds(Mutex<HashMap<String, (ApiResource, Scope)>>);

impl Kinds {
    /// The kind's API and its `apiVersion`.
    pub async fn api(&self, client: &Client, namespace: &str, word: &str) -> Result<(Api<DynamicObject>, String)> {
        let word = word.to_lowercase();
        if !self.0.lock().contains_key(&word) {
            self.discover(client).await?;
        }
        let (resource, scope) =
            self.0.lock().get(&word).cloned().with_context(|| format!("the cluster has no kind `{word}`"))?;
        let api = match scope {
            Scope::Cluster => Api::all_with(client.clone(), &resource),
            Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
        };
        Ok((api, resource.api_version))
    }

    async fn discover(&self, client: &Client) -> Result<()> {
        let discovery = Discovery::new(client.clone()).run().await?;
        let mut known = self.0.lock();
        // The core group comes first, so `event` means the core Event.
        for (resource, capabilities) in
            discovery.groups_alphabetical().iter().flat_map(|group| group.resources_by_stability())
        {
            for word in [resource.kind.to_lowercase(), resource.plural.clone()] {
                known.entry(word).or_insert((resource.clone(), capabilities.scope.clone()));
            }
        }
        Ok(())
    }
}
