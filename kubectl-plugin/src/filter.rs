//! Selects instances, or bindings by their instance. With [`Selection`], it is the one way to name many objects.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use catalog_api::{Binding, Instance, Scope};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ListParams};

use crate::{
    catalog::Catalog,
    cluster::{CatalogKind, Cluster, Query, instance_key},
    completion,
    flags::Selection,
    terminal::{self, text::counted},
};

/// The ids of the flags of [`Filter`] and [`Selection`].
pub const FLAGS: [&str; 6] = ["class", "plan", "broker", "namespace_selector", "all_namespaces", "selector"];

#[derive(clap::Args)]
pub struct Filter {
    /// Only those of this class
    #[arg(short, long, add = completion::classes())]
    pub class: Option<String>,
    /// Only those on this plan
    #[arg(short, long, add = completion::plans())]
    pub plan: Option<String>,
    /// Only those from this broker
    #[arg(short, long, value_name = "NAME", add = completion::brokers())]
    broker: Option<String>,
    /// Look in every namespace that has these labels, as in env=dev
    #[arg(long, value_name = "SELECTOR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace_selector: Option<String>,
    /// `plan` also selects an instance whose spec names another plan, while its broker has not moved it.
    #[arg(skip)]
    pub includes_leaving: bool,
}

impl Filter {
    /// Widens a query to every namespace, if namespaces are selected by label.
    pub fn widen(&self, query: Query) -> Query {
        if self.namespace_selector.is_some() { Query { namespace: None, ..query } } else { query }
    }

    pub async fn instances(&self, cluster: &Cluster, selection: &Selection) -> Result<(Vec<Instance>, Catalog)> {
        let mut instances = cluster.list(&self.widen(selection.query(cluster))).await?;
        let catalog = self.retain_instances(cluster, &mut instances).await?;
        Ok((instances, catalog))
    }

    pub async fn bindings(&self, cluster: &Cluster, selection: &Selection) -> Result<Vec<Binding>> {
        let mut bindings = cluster.list(&self.widen(selection.query(cluster))).await?;
        self.retain_bindings(cluster, &mut bindings).await?;
        Ok(bindings)
    }

    /// Returns the classes and plans of the instances.
    pub async fn retain_instances(&self, cluster: &Cluster, instances: &mut Vec<Instance>) -> Result<Catalog> {
        self.retain_namespaces(cluster, instances).await?;
        let catalog = Catalog::for_instances(cluster, instances).await?;
        instances.retain(|instance| self.admits(instance, &catalog));
        Ok(catalog)
    }

    pub async fn retain_bindings(&self, cluster: &Cluster, bindings: &mut Vec<Binding>) -> Result<()> {
        self.retain_namespaces(cluster, bindings).await?;
        if [&self.class, &self.plan, &self.broker].iter().all(|flag| flag.is_none()) {
            return Ok(());
        }
        let mut instances = Vec::new();
        for namespace in BTreeSet::from_iter(bindings.iter().map(Binding::instance_namespace)) {
            let query = Query { scope: Some(Scope::Namespaced), namespace: Some(namespace.into()), labels: None };
            instances.extend(cluster.list_visible::<Instance>(&query).await?);
        }
        let known: HashSet<_> = instances.iter().map(Instance::key).collect();
        let unknown = bindings.iter().filter(|binding| !known.contains(&instance_key(binding))).count();
        if unknown > 0 {
            terminal::warn(format!("left out: {} whose instance you cannot see", counted(unknown, "binding")));
        }
        let catalog = Catalog::for_instances(cluster, &instances).await?;
        let admitted: HashSet<_> = instances.iter().filter(|it| self.admits(it, &catalog)).map(Instance::key).collect();
        bindings.retain(|binding| admitted.contains(&instance_key(binding)));
        Ok(())
    }

    /// The values of the flags.
    pub fn values(&self) -> [Option<&str>; 4] {
        [&self.class, &self.plan, &self.broker, &self.namespace_selector].map(Option::as_deref)
    }

    /// `no instance of class "mysql" matches in namespace shop`
    pub fn nothing_matches<K: CatalogKind>(&self, cluster: &Cluster, selection: &Selection) -> String {
        let class = self.class.as_ref().map(|class| format!(" of class {class:?}")).unwrap_or_default();
        format!("no {}{class} matches {}", K::SINGULAR, self.widen(selection.query(cluster)).location())
    }

    async fn retain_namespaces<K: CatalogKind>(&self, cluster: &Cluster, objects: &mut Vec<K>) -> Result<()> {
        let Some(selector) = &self.namespace_selector else { return Ok(()) };
        let listed = cluster.api_everywhere::<Namespace>().list(&ListParams::default().labels(selector)).await;
        let names: HashSet<_> =
            listed.context("cannot apply --namespace-selector")?.iter().map(Namespace::name_any).collect();
        objects.retain(|object| names.contains(object.key().0));
        Ok(())
    }

    fn admits(&self, instance: &Instance, catalog: &Catalog) -> bool {
        let fits = |wanted: &Option<String>, name: &str, ids: Option<[&str; 2]>| {
            wanted.as_deref().is_none_or(|wanted| wanted == name || ids.is_some_and(|ids| ids.contains(&wanted)))
        };
        let (class, plan) = (catalog.class_of(instance), catalog.plan_of(instance));
        let class_ids = class.map(|class| [class.name(), &class.spec.external_id]);
        let plan_ids = plan.map(|plan| [plan.name(), &plan.spec.external_id]);
        let at_broker = instance.status.progress.external_properties.as_ref().filter(|_| self.includes_leaving);
        fits(&self.class, catalog.class_name(instance), class_ids)
            && fits(&self.broker, catalog.broker_name(instance), None)
            && (fits(&self.plan, catalog.plan_name(instance), plan_ids)
                || at_broker.is_some_and(|accepted| fits(&self.plan, accepted.plan_name(), None)))
    }
}
