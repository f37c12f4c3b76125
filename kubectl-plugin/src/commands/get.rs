use anyhow::{Result, ensure};
use catalog_api::{Binding, Broker, Instance};
use kube::ResourceExt;

use crate::{
    catalog::Catalog,
    cluster::{CatalogKind, Cluster, Query},
    completion,
    flags::{Naming, ScopeFlag, Selection},
    help::examples,
    output::Output,
    terminal::{self, Page, text::plural},
    views::{self, Layout},
};

/// List brokers, classes, plans, instances or bindings
#[derive(clap::Subcommand)]
#[command(after_help = examples(&[
    ("List this namespace's instances", "get instances"),
    ("List every binding in the cluster, with more columns", "get bindings -A -o wide"),
]))]
pub enum Args {
    /// List brokers
    #[command(visible_aliases = ["broker", "brk"], after_help = examples(&[("See why one is not ready", "get brokers -o wide")]))]
    Brokers {
        /// Only this one
        #[arg(add = completion::brokers())]
        name: Option<String>,
        #[command(flatten)]
        scope: ScopeFlag,
        #[command(flatten)]
        listing: Listing,
    },
    /// List classes, whether or not this namespace may order them
    #[command(visible_aliases = ["class", "cl"], after_help = examples(&[("List one broker's classes", "get classes --broker acme")]))]
    Classes {
        /// Only this one
        #[arg(add = completion::classes())]
        name: Option<String>,
        #[command(flatten)]
        naming: Naming,
        #[command(flatten)]
        listing: Listing,
    },
    /// List plans, whether or not this namespace may order them
    #[command(visible_aliases = ["plan", "pl"], after_help = examples(&[
        ("List one class's plans", "get plans --class postgresql"),
        ("Print one with its schemas", "get plan postgresql/instant -o yaml"),
    ]))]
    Plans {
        /// Only this one, as PLAN or CLASS/PLAN
        #[arg(add = completion::plans())]
        name: Option<String>,
        /// Only those of this class
        #[arg(short, long, add = completion::classes())]
        class: Option<String>,
        #[command(flatten)]
        naming: Naming,
        #[command(flatten)]
        listing: Listing,
    },
    /// List instances, with the upgrades that are available
    #[command(visible_aliases = ["instance", "inst"], after_help = examples(&[
        ("Find the instances of a plan, in every namespace", "get instances -A --class postgresql --plan instant"),
    ]))]
    Instances {
        /// Only this one
        #[arg(add = completion::instances())]
        name: Option<String>,
        #[command(flatten)]
        filter: InstanceFilter,
        #[command(flatten)]
        listing: Listing,
    },
    /// List bindings
    #[command(visible_aliases = ["binding", "bnd"], after_help = examples(&[("Name each, for a script", "get bindings -o name")]))]
    Bindings {
        /// Only this one
        #[arg(add = completion::bindings())]
        name: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
}

#[derive(clap::Args)]
pub struct InstanceFilter {
    /// Only instances of this class
    #[arg(short, long, add = completion::classes())]
    pub class: Option<String>,
    /// Only instances on this plan
    #[arg(short, long, add = completion::plans())]
    plan: Option<String>,
    /// Only instances from this broker
    #[arg(short, long, value_name = "NAME", add = completion::brokers())]
    broker: Option<String>,
}

impl InstanceFilter {
    pub fn admits(&self, instance: &Instance, catalog: &Catalog) -> bool {
        let fits = |wanted: &Option<String>, name: &str, object: Option<&str>| {
            wanted.as_deref().is_none_or(|wanted| wanted == name || Some(wanted) == object)
        };
        fits(&self.class, catalog.class_name(instance), catalog.class_of(instance).map(|class| class.name()))
            && fits(&self.plan, catalog.plan_name(instance), catalog.plan_of(instance).map(|plan| plan.name()))
            && fits(&self.broker, catalog.broker_name(instance), None)
    }
}

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        match self {
            Self::Brokers { name, scope, listing } => {
                let query = listing.selection.query(cluster).in_scope(scope.only);
                let brokers: Vec<Broker> = listing.fetch(cluster, &query, &name).await?;
                listing.print(&brokers, &query, &name, views::broker::list)
            }
            Self::Classes { name, naming, listing } => {
                let query = listing.selection.query(cluster).in_scope(naming.scope.only);
                let classes = naming.classes_named(cluster, &query, name.as_deref()).await?;
                listing.print(&Catalog::new(classes, Vec::new()).classes, &query, &name, views::offering::class_list)
            }
            Self::Plans { name, class, naming, listing } => {
                let query = listing.selection.query(cluster).in_scope(naming.scope.only);
                let unfiltered = listing.selection.unfiltered(cluster);
                let classes = naming.classes_named(cluster, &unfiltered, class.as_deref()).await?;
                let (detail, style) = (listing.output.detail(), naming.style());
                let catalog = match &name {
                    Some(name) => Catalog::of_plans_named(cluster, classes, &query, detail, name, style).await?,
                    None => Catalog::of_classes(cluster, classes, &query, detail).await?,
                };
                listing.print(&catalog.plans, &query, &name, |_, layout| views::offering::plan_list(&catalog, layout))
            }
            Self::Instances { name, filter, listing } => {
                let query = listing.selection.query(cluster);
                let mut instances: Vec<Instance> = listing.fetch(cluster, &query, &name).await?;
                let catalog = Catalog::for_instances(cluster, &instances).await?;
                instances.retain(|instance| filter.admits(instance, &catalog));
                listing.print(&instances, &query, &name, |instances, layout| {
                    views::instance::list(instances, &catalog, layout)
                })
            }
            Self::Bindings { name, listing } => {
                let query = listing.selection.query(cluster);
                let bindings: Vec<Binding> = listing.fetch(cluster, &query, &name).await?;
                listing.print(&bindings, &query, &name, views::binding::list)
            }
        }
    }
}

impl Listing {
    async fn fetch<K: CatalogKind>(&self, cluster: &Cluster, query: &Query, name: &Option<String>) -> Result<Vec<K>> {
        let Some(name) = name else { return cluster.list(query).await };
        if !self.selection.all_namespaces && self.selection.selector.is_none() {
            return Ok(vec![cluster.get_in(query.scope, name).await?]);
        }
        let mut objects = cluster.list::<K>(query).await?;
        objects.retain(|object| object.name_any() == *name);
        ensure!(!objects.is_empty(), "no {} {name:?} {}", K::SINGULAR, query.location());
        Ok(objects)
    }

    fn print<K: CatalogKind>(
        &self,
        objects: &[K],
        query: &Query,
        name: &Option<String>,
        view: impl FnOnce(&[K], Layout) -> Page,
    ) -> Result<()> {
        let page = || view(objects, Layout { wide: self.output.is_wide(), namespaces: true });
        match objects {
            [only] if name.is_some() => self.output.one(only, page),
            [] if self.output.is_table() => {
                terminal::info(format!("No {} found {}.", plural(K::SINGULAR), query.location()));
                Ok(())
            }
            _ => self.output.list(objects, page),
        }
    }
}
