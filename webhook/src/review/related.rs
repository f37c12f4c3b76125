//! Reads the objects that a verdict depends on from the API server, where the cache may be stale.

use std::sync::Arc;

use anyhow::Context as _;
use catalog_api::{Instance, Kind, Scope};
use catalog_rules::access::Labels;
use catalog_rules::admission::InstanceSummary;
use catalog_runtime::{low_priority, reads, streaming};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};

use super::{Judgement, Reviewer};

/// The rest of a longer list is read on the low-priority thread, where it may wait behind other namespaces' large reviews.
const MAX_ORDINARY_LIST_BYTES: usize = 1 << 20;

/// The objects that a verdict depends on, apart from the catalog.
#[derive(Clone, PartialEq)]
pub(super) struct RelatedObjects {
    pub namespace_labels: Option<Arc<Labels>>,
    pub instance: Option<InstanceSummary>,
    /// The instances of the namespace, if they were listed from the API server.
    pub instances_in_namespace: Option<Vec<(String, InstanceSummary)>>,
}

impl Reviewer {
    /// `cached` is the judgement on the cache's objects. Only those that could change its verdict are read.
    pub(super) async fn read_related(
        &self,
        namespace: Option<&str>,
        cached: &Judgement,
    ) -> anyhow::Result<RelatedObjects> {
        const UNREADABLE: &str = "cannot read the namespace or instance";
        let (mut live, is_denied) = (cached.related.clone(), !cached.verdict.findings.errors.is_empty());
        // A binding often comes right behind its instance, and then only the instance is missing.
        let is_stale = |name: &&str| is_denied || self.cache.namespace_labels(name) != cached.related.namespace_labels;
        if let Some(name) = namespace.filter(is_stale) {
            let namespaces = Api::<PartialObjectMeta<Namespace>>::all(self.client.clone());
            let found = reads::get(&namespaces, name).await.context(UNREADABLE)?;
            live.namespace_labels = Some(Arc::new(found.and_then(|it| it.object.metadata.labels).unwrap_or_default()));
        }
        if let Some(key) = &cached.instance {
            live.instance = self.fetch(key).await.context(UNREADABLE)?.as_ref().map(InstanceSummary::of);
        }
        // A list is costly, so while one is being read, the namespace's other denials rest on the cache.
        if let Some(namespace) = namespace.filter(|_| is_denied && cached.has_counted)
            && let Some(_list) = self.lists.try_reserve(namespace, 1)
        {
            let instances = low_priority::switchable(list_instances(self.client.clone(), namespace.into())).await;
            live.instances_in_namespace = Some(instances.context("cannot list the namespace's instances")?);
        }
        Ok(live)
    }
}

async fn list_instances(client: Client, namespace: String) -> anyhow::Result<Vec<(String, InstanceSummary)>> {
    let api = Instance::api(&client, Scope::Namespaced, Some(&namespace));
    let (collection, mut summaries) = (kube::core::Request::new(api.resource_url()), Vec::new());
    let mut bytes = 0;
    let add = |text: &str| {
        bytes += text.len();
        if bytes > MAX_ORDINARY_LIST_BYTES {
            low_priority::switch_at_next_wait();
        }
        let instance = reads::parse::<Instance>(text).ok().map(|parsed| parsed.object);
        summaries.extend(instance.map(|it| (it.name().to_owned(), InstanceSummary::of(&it).abridged())));
        Ok(())
    };
    streaming::list(&client, &collection, ListParams::default().limit(streaming::PAGE_SIZE), false, add).await?;
    Ok(summaries)
}
