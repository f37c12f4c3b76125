//! Reads and writes the objects of an install.

use anyhow::{Context, Result, anyhow};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams, Preconditions},
};
use serde_json::json;

use super::{
    Id, Kind, MANAGER, Reach,
    object::applied_digest,
    ownership::{self, Claim},
};

pub struct Store {
    client: Client,
    namespace: String,
    kinds: Vec<Kind>,
    selector: &'static str,
}

impl Store {
    pub(super) fn new(client: Client, namespace: &str, kinds: Vec<Kind>, selector: &'static str) -> Self {
        Self { client, namespace: namespace.into(), kinds, selector }
    }

    /// Where objects of each kind are looked for.
    pub(super) fn collections(&self) -> impl Iterator<Item = Api<PartialObjectMeta<DynamicObject>>> {
        self.kinds.iter().map(|Kind { resource, reach }| match reach {
            Reach::WholeCluster => Api::all_with(self.client.clone(), resource),
            Reach::OwnNamespace => Api::namespaced_with(self.client.clone(), &self.namespace, resource),
        })
    }

    /// The place of an object's kind in the order of applying.
    pub(super) fn rank(&self, id: &Id) -> Option<usize> {
        self.kinds.iter().position(|kind| kind.resource.kind == id.kind)
    }

    fn api(&self, id: &Id) -> Result<Api<DynamicObject>> {
        let resource = &self.kinds[self.rank(id).context("this kind is not among the product's")?].resource;
        Ok(match &id.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        })
    }

    /// The metadata of everything that matches the product's selector, whoever made it.
    pub async fn inventory(&self) -> Result<Vec<(Id, DynamicObject)>> {
        let mut found = Vec::new();
        for (Kind { resource, .. }, api) in self.kinds.iter().zip(self.collections()) {
            let listed = api.list(&ListParams::default().labels(self.selector)).await.map_err(plain);
            for item in listed.with_context(|| format!("cannot list {}", resource.plural))? {
                let object = DynamicObject { metadata: item.metadata, ..DynamicObject::new("", resource) };
                found.push((Id::of(&object), object));
            }
        }
        Ok(found)
    }

    pub(super) async fn get(&self, id: &Id) -> Result<Option<DynamicObject>> {
        self.api(id)?.get_opt(&id.name).await.map_err(plain)
    }

    /// Makes the object as the manifest says, and leaves what others have added where the two can stand together.
    pub(super) async fn apply(
        &self,
        manifest: &DynamicObject,
        live: Option<&DynamicObject>,
        predecessors: &[&str],
    ) -> Result<DynamicObject> {
        let id = Id::of(manifest);
        let api = self.api(&id)?;
        let apply = async || api.patch(&id.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await;
        let Some(live) = live else { return apply().await.map_err(plain) };
        if applied_digest(live).is_none() {
            take_over(&api, live, &Claim::AllOf(predecessors)).await?;
        }
        let mut outcome = apply().await;
        // This manifest was valid before, so someone's addition clashes with it: a Service's port renumbered, say.
        if refusal(&outcome).is_some() && applied_digest(live) == applied_digest(manifest) {
            take_over(&api, live, &Claim::Body).await?;
            outcome = apply().await;
        }
        let is_immutable =
            |cause: &str| cause.contains("field is immutable") || cause.contains("cannot change roleRef");
        if refusal(&outcome).is_some_and(is_immutable) && !id.is_definition() {
            self.delete(&id, live).await?;
            outcome = apply().await;
        }
        outcome.map_err(plain)
    }

    /// A Deployment lingers until its pods are gone.
    pub async fn delete(&self, id: &Id, live: &DynamicObject) -> Result<()> {
        anyhow::ensure!(!id.is_definition(), "{id} holds users' objects, and is never deleted");
        let params = if id.is_deployment() { DeleteParams::foreground() } else { DeleteParams::background() };
        let params = params.preconditions(Preconditions { uid: live.uid(), resource_version: None });
        match self.api(id)?.delete(&id.name, &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => outcome.map(drop).map_err(plain).with_context(|| format!("cannot delete {id}")),
        }
    }
}

async fn take_over(api: &Api<DynamicObject>, live: &DynamicObject, claim: &Claim<'_>) -> Result<()> {
    if let Some(record) = ownership::take_over(live, claim) {
        let patch = json!({"metadata": {"resourceVersion": live.meta().resource_version, "managedFields": record}});
        api.patch(&live.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map_err(plain)?;
    }
    Ok(())
}

/// Why the server found an object invalid, if it did.
fn refusal<T>(outcome: &kube::Result<T>) -> Option<&str> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 422 => Some(&status.message),
        _ => None,
    }
}

/// The server's own words, fit for a condition.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => anyhow!(other.to_string()),
    }
}
