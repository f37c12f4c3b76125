mod approvals;
mod shared;
mod watch;

use anyhow::{Result, ensure};
use catalog_api::{Binding, Broker, Class, Instance, Plan};
use catalog_rules::offerings::class_name;
use kube::ResourceExt;
use watch::Watch;

use crate::{
    catalog::{Catalog, only_class, only_plan},
    cluster::{CatalogKind, Cluster, Query},
    completion,
    filter::Filter,
    flags::{Naming, ScopeFlag, Selection},
    help::examples,
    output::{Format, Output},
    svcat,
    terminal::{self, Page, text::plural},
    views::{self, Layout},
};

/// List brokers, classes, plans, instances, bindings, approvals or what is shared
#[derive(clap::Subcommand)]
#[command(after_help = examples(&[
    ("List this namespace's instances", "get instances"),
    ("List every binding in the cluster, with more columns", "get bindings -A -o wide"),
    ("Follow the instances as they change", "get instances --watch"),
    ("Print one field", "get instance/orders-db -o jsonpath='{.spec.externalID}'"),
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
        filter: Filter,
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
        filter: Filter,
        #[command(flatten)]
        listing: Listing,
    },
    #[command(visible_alias = "approval")]
    Approvals(approvals::Args),
    #[command(visible_alias = "shares")]
    Shared(shared::Args),
}

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// Leave out the header of the table
    #[arg(long)]
    no_headers: bool,
    /// After the list, print each object again whenever it changes or is deleted
    #[arg(short, long)]
    watch: bool,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        match &self {
            Self::Brokers { name, scope, listing } => listing.request(cluster, name, Some(scope)).brokers().await,
            Self::Classes { name, naming, listing } => {
                listing.request(cluster, name, Some(&naming.scope)).classes(naming).await
            }
            Self::Plans { name, class, naming, listing } => {
                listing.request(cluster, name, Some(&naming.scope)).plans(naming, class.as_deref()).await
            }
            Self::Instances { name, filter, listing } => listing.request(cluster, name, None).instances(filter).await,
            Self::Bindings { name, filter, listing } => listing.request(cluster, name, None).bindings(filter).await,
            Self::Approvals(args) => args.run(cluster).await,
            Self::Shared(args) => args.run(cluster).await,
        }
    }
}

impl Listing {
    fn request<'a>(&'a self, cluster: &'a Cluster, name: &'a Option<String>, scope: Option<&ScopeFlag>) -> Request<'a> {
        let is_go_format = matches!(self.output.format, Format::Json | Format::Yaml)
            || matches!(self.output.format, Format::Table) && !self.no_headers;
        Request {
            cluster,
            listing: self,
            query: self.selection.query(cluster).in_scope(scope.and_then(|scope| scope.only)),
            name: name.as_deref(),
            layout: Layout { wide: self.output.is_wide(), namespaces: true, all_columns: self.watch },
            as_svcat: svcat::is_active() && is_go_format,
        }
    }
}

/// One run of `get`. With `--watch` it also begins with a plain look-up, so that a wrong name is an error.
struct Request<'a> {
    cluster: &'a Cluster,
    listing: &'a Listing,
    query: Query,
    name: Option<&'a str>,
    layout: Layout,
    as_svcat: bool,
}

impl Request<'_> {
    async fn brokers(&self) -> Result<()> {
        let brokers: Vec<Broker> = self.fetch().await?;
        if let Some(watch) = self.watch(self.name) {
            return watch.run(async |brokers: &mut Vec<Broker>| Ok(views::broker::list(brokers, self.layout))).await;
        }
        self.print(&brokers, || views::broker::list(&brokers, self.layout), svcat::views::brokers)
    }

    async fn classes(&self, naming: &Naming) -> Result<()> {
        let is_wanted = |class: &Class| {
            naming.broker.as_ref().is_none_or(|broker| class.broker_name() == broker)
                && self.name.is_none_or(|name| class_name(class, naming.style()) == name)
        };
        let classes = match self.name {
            // For svcat a broker without classes is no mistake.
            None if self.as_svcat => self.cluster.list(&self.query).await?.into_iter().filter(is_wanted).collect(),
            name => naming.classes_named(self.cluster, &self.query, name).await?,
        };
        if let Some(watch) = self.watch(None) {
            let view = async |classes: &mut Vec<Class>| {
                classes.retain(is_wanted);
                Ok(views::offering::class_list(classes, self.layout))
            };
            return watch.run(view).await;
        }
        if self.as_svcat && self.name.is_some() {
            return svcat::print_one(&self.listing.output, only_class(&classes)?, svcat::views::classes);
        }
        let classes = Catalog::new(classes, Vec::new()).classes;
        self.print(&classes, || views::offering::class_list(&classes, self.layout), svcat::views::classes)
    }

    async fn plans(&self, naming: &Naming, class: Option<&str>) -> Result<()> {
        let (cluster, query, style) = (self.cluster, &self.query, naming.style());
        let unfiltered = self.listing.selection.unfiltered(cluster);
        let (classes, detail) =
            (naming.classes_named(cluster, &unfiltered, class).await?, self.listing.output.detail());
        // Only a list of all plans has those whose class is missing.
        let wants_all = self.name.is_none() && class.is_none() && naming.broker.is_none();
        let catalog = match self.name {
            None if wants_all => Catalog::new(classes, cluster.list_plans(query, detail).await?),
            Some(name) => Catalog::of_plans_named(cluster, classes, query, detail, name, style).await?,
            None => Catalog::of_classes(cluster, classes, query, detail).await?,
        };
        if let Some(watch) = self.watch(None) {
            let view = async |plans: &mut Vec<Plan>| {
                // The plans of a class that is gone are still shown, as they are deleted.
                let mut classes = catalog.classes.clone();
                classes.extend(naming.classes_named(cluster, &unfiltered, class).await.unwrap_or_default());
                let catalog = Catalog::new(classes, Vec::new());
                plans.retain(|plan| {
                    (wants_all || catalog.class_of_plan(plan).is_some())
                        && self.name.is_none_or(|name| catalog.is_named(plan, name, style))
                });
                Ok(views::offering::plan_list(plans, &catalog, self.layout))
            };
            return watch.run(view).await;
        }
        let go_table = |plans: &[&Plan]| svcat::views::plans(plans, &catalog);
        if self.as_svcat && self.name.is_some() {
            return svcat::print_one(&self.listing.output, only_plan(&catalog)?, go_table);
        }
        self.print(&catalog.plans, || views::offering::plan_list(&catalog.plans, &catalog, self.layout), go_table)
    }

    async fn instances(mut self, filter: &Filter) -> Result<()> {
        self.query = filter.widen(self.query);
        let view = async |instances: &mut Vec<Instance>| {
            let catalog = filter.retain_instances(self.cluster, instances).await?;
            Ok(views::instance::list(instances, &catalog, self.layout))
        };
        let mut instances = self.fetch().await?;
        if let Some(watch) = self.watch(self.name) {
            return watch.run(view).await;
        }
        let table = view(&mut instances).await?;
        self.print(&instances, || table, svcat::views::instances)
    }

    async fn bindings(mut self, filter: &Filter) -> Result<()> {
        self.query = filter.widen(self.query);
        let view = async |bindings: &mut Vec<Binding>| {
            filter.retain_bindings(self.cluster, bindings).await?;
            Ok(views::binding::list(bindings, self.layout))
        };
        let mut bindings = self.fetch().await?;
        if let Some(watch) = self.watch(self.name) {
            return watch.run(view).await;
        }
        let table = view(&mut bindings).await?;
        self.print(&bindings, || table, svcat::views::bindings)
    }

    async fn fetch<K: CatalogKind>(&self) -> Result<Vec<K>> {
        let Self { cluster, query, .. } = self;
        let Some(name) = self.name else { return cluster.list(query).await };
        if query.namespace.is_some() && query.labels.is_none() {
            return Ok(vec![cluster.get_in(query.scope, name).await?]);
        }
        let mut objects = cluster.list::<K>(query).await?;
        objects.retain(|object| object.name_any() == name);
        ensure!(!objects.is_empty(), "no {} {name:?} {}", K::SINGULAR, query.location());
        Ok(objects)
    }

    fn watch<'a>(&'a self, name: Option<&'a str>) -> Option<Watch<'a>> {
        let Self { cluster, query, listing, .. } = self;
        listing.watch.then_some(Watch { cluster, query, name, output: &listing.output, headers: !listing.no_headers })
    }

    fn print<K: CatalogKind>(
        &self,
        objects: &[K],
        table: impl FnOnce() -> Page,
        go_table: impl FnOnce(&[&K]) -> Page,
    ) -> Result<()> {
        let (output, table) = (&self.listing.output, || table().with_header(!self.listing.no_headers));
        match (objects, self.name) {
            ([only], Some(_)) if self.as_svcat => svcat::print_one(output, only, go_table),
            _ if self.as_svcat => svcat::print_list(output, objects, go_table),
            ([only], Some(_)) => output.one(only, table),
            ([], _) if output.is_table() => {
                terminal::info(format!("No {} found {}.", plural(K::SINGULAR), self.query.location()));
                Ok(())
            }
            _ => output.list(objects, table),
        }
    }
}
