//! Reads, applies and deletes the installed objects, whatever their kind.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use catalog_runtime::writes::{self, api_error};
use kube::{
    Api, Client, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PartialObjectMeta, Patch, PatchParams,
        Preconditions,
    },
};
use serde_json::json;

use super::{
    managed_fields::{self, Takeover},
    object::{Id, applied_digest},
};
use crate::catalog::{MANAGER, Rendering, annotations};

/// Matches every object that any version of the chart creates.
pub const SELECTOR: &str = "app.kubernetes.io/name=service-catalog";

/// Group, kind, and whether it is confined to the release's namespace, in the order of applying within a stage. These
/// kinds are pruned even when the chart no longer has them. Any other kind in the rendering is applied after them.
const KINDS: [(&str, &str, bool); 12] = [
    ("apiextensions.k8s.io", "CustomResourceDefinition", false),
    ("", "ServiceAccount", true),
    ("rbac.authorization.k8s.io", "ClusterRole", false),
    ("rbac.authorization.k8s.io", "Role", false),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", false),
    ("rbac.authorization.k8s.io", "RoleBinding", false),
    ("", "ConfigMap", true),
    ("", "Service", true),
    ("policy", "PodDisruptionBudget", true),
    ("apps", "Deployment", true),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", false),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", false),
];

pub struct ObjectClient {
    client: Client,
    /// Each kind, with the namespace in which it is listed and watched.
    kinds: Vec<(ApiResource, Option<String>)>,
}

impl ObjectClient {
    pub fn new(client: Client, namespace: &str, rendering: Rendering) -> Result<Self> {
        let mut kinds = Vec::from(KINDS.map(|(group, kind, confined)| {
            (ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)), confined.then(|| namespace.to_owned()))
        }));
        for object in serde_json::from_value::<BTreeMap<String, DynamicObject>>(rendering.objects)?.into_values() {
            let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
            if kinds.iter().all(|(known, _)| known.kind != kind.kind) {
                kinds.push((ApiResource::from_gvk(&kind), object.namespace()));
            }
        }
        Ok(Self { client, kinds })
    }

    pub fn collections(&self) -> Vec<Api<PartialObjectMeta<DynamicObject>>> {
        let collection = |(resource, namespace): &(ApiResource, Option<String>)| match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        };
        self.kinds.iter().map(collection).collect()
    }

    /// A sort key: first the stage, then the kind.
    pub fn apply_order(&self, object: &DynamicObject) -> (u32, Option<usize>) {
        (annotations::stage(object), self.kind_index(&Id::of(object)))
    }

    fn kind_index(&self, id: &Id) -> Option<usize> {
        self.kinds.iter().position(|(resource, _)| resource.kind == id.kind)
    }

    fn api(&self, id: &Id) -> Result<Api<DynamicObject>> {
        let (resource, _) = &self.kinds[self.kind_index(id).context("the operator does not manage this kind")?];
        Ok(match &id.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        })
    }

    /// The metadata of every object that matches [`SELECTOR`], whoever created it.
    pub async fn list(&self) -> Result<Vec<DynamicObject>> {
        let mut found = Vec::new();
        for ((resource, _), api) in self.kinds.iter().zip(self.collections()) {
            let listed = api.list(&ListParams::default().labels(SELECTOR)).await.map_err(api_error);
            for item in listed.with_context(|| format!("cannot list {}", resource.plural))? {
                found.push(DynamicObject { metadata: item.metadata, ..DynamicObject::new("", resource) });
            }
        }
        Ok(found)
    }

    /// Like [`Self::list`], without the CRDs, which are never deleted.
    pub async fn list_in_deletion_order(&self) -> Result<Vec<DynamicObject>> {
        let mut objects = self.list().await?;
        objects.retain(|object| !Id::of(object).is_crd());
        objects.sort_by_key(|object| std::cmp::Reverse(self.apply_order(object)));
        Ok(objects)
    }

    pub async fn get(&self, id: &Id) -> Result<Option<DynamicObject>> {
        self.api(id)?.get_opt(&id.name).await.map_err(api_error)
    }

    /// Applies the manifest server-side. Fields that others have added stay, unless they conflict with it.
    pub async fn apply(&self, manifest: &DynamicObject, live: Option<&DynamicObject>) -> Result<DynamicObject> {
        let id = Id::of(manifest);
        let (api, params, patch) = (self.api(&id)?, PatchParams::apply(MANAGER).force(), Patch::Apply(manifest));
        let apply = || api.patch(&id.name, &params, &patch);
        let Some(live) = live else { return apply().await.map_err(api_error) };
        if applied_digest(live).is_none() {
            take_over(&api, live, Takeover::FromInstallers).await?;
        }
        let mut result = apply().await;
        // This manifest was accepted before, so it conflicts with an addition, such as a renumbered port of a Service.
        if validation_error(&result).is_some() && applied_digest(live) == applied_digest(manifest) {
            take_over(&api, live, Takeover::AllButMetadataAndStatus).await?;
            result = apply().await;
        }
        if validation_error(&result).is_some_and(is_immutable_field) && annotations::may_recreate(manifest) {
            self.delete(live).await?;
            result = apply().await;
        }
        result.map_err(api_error)
    }

    /// A Deployment is deleted in the foreground, so that it exists until its pods are gone.
    pub async fn delete(&self, live: &DynamicObject) -> Result<()> {
        let id = Id::of(live);
        anyhow::ensure!(!id.is_crd(), "{id} holds users' objects, and is never deleted");
        let params = if id.is_deployment() { DeleteParams::foreground() } else { DeleteParams::background() };
        let params = params.preconditions(Preconditions { uid: live.uid(), resource_version: None });
        match self.api(&id)?.delete(&id.name, &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop).map_err(api_error).with_context(|| format!("cannot delete {id}")),
        }
    }
}

async fn take_over(api: &Api<DynamicObject>, live: &DynamicObject, takeover: Takeover) -> Result<()> {
    if let Some(entries) = managed_fields::take_over(live, takeover) {
        let patch = json!({"metadata": {"managedFields": entries}});
        writes::merge(api, &live.metadata, patch).await?.context("the object has changed since it was read")?;
    }
    Ok(())
}

fn validation_error<T>(result: &kube::Result<T>) -> Option<&str> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 422 => Some(&status.message),
        _ => None,
    }
}

fn is_immutable_field(message: &str) -> bool {
    message.contains("field is immutable") || message.contains("cannot change roleRef")
}
