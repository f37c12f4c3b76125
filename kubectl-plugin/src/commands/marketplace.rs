use anyhow::Result;
use catalog_api::{Class, Plan};
use catalog_rules::cost::price;
use catalog_rules::wording::{did_you_mean, nearest};
use serde_json::{Value, json};

use crate::{
    access::Access,
    catalog::{Catalog, is_live},
    cluster::Cluster,
    flags::{Naming, Selection},
    help::examples,
    output::{Output, manifest, qualified_name},
    policies, svcat,
    terminal::{self, Color, text::counted},
    views::{self, Layout, marketplace::Offer},
};

/// The table marks every deprecated plan, and this many are explained below it.
const MAX_DEPRECATIONS: usize = 20;

/// List the services that this namespace can order
#[derive(clap::Args)]
#[command(visible_alias = "mp", after_help = examples(&[
    ("See every class with its plans", "marketplace"),
    ("Find a database, and see each plan's cost", "marketplace --search sql -o wide"),
]))]
pub struct Args {
    /// Only what has all of these words in its name, description or tags
    #[arg(short, long, value_name = "WORDS")]
    search: Option<String>,
    /// Also list the plans that this namespace may not order
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// Leave out the header of the table
    #[arg(long)]
    no_headers: bool,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let classes = self.naming.classes(cluster, &self.selection.query(cluster)).await?;
        let detail = self.output.detail();
        let catalog = Catalog::of_classes(cluster, classes, &self.selection.unfiltered(cluster), detail).await?;
        let unlimited = self.all || self.selection.all_namespaces;
        let access = if unlimited { Access::default() } else { Access::load(cluster, &catalog).await? };

        let deprecations = policies::Deprecations::load(cluster).await?;

        let words: Vec<_> =
            self.search.iter().flat_map(|search| search.split_whitespace()).map(str::to_lowercase).collect();
        let (mut offers, mut closed) = (Vec::new(), 0);
        for class in &catalog.classes {
            let remaining = words_not_in_class(&words, class);
            let found = catalog.plans_of(class).filter(|plan| has_words(plan, &remaining));
            let (plans, others): (Vec<_>, Vec<_>) = found.partition(|plan| access.is_open(class, plan));
            closed += others.into_iter().filter(|plan| is_live(plan)).count();
            if !plans.is_empty() {
                offers.push(Offer { class, deprecations: deprecations.of(class, &plans), plans });
            }
        }

        let namespaces = offers.iter().any(|offer| offer.class.namespace().is_some());
        let layout = Layout { wide: self.output.is_wide(), namespaces, ..Layout::default() };
        let data = |offer: &Offer| {
            let plans = Value::from_iter(offer.plans.iter().copied().map(manifest));
            let prices = Value::from_iter(offer.plans.iter().map(|plan| (&*plan.spec.external_name, price(plan))));
            let mut data = json!({"class": manifest(offer.class), "plans": plans, "prices": prices});
            if !offer.deprecations.is_empty() {
                data["deprecations"] = json!(offer.deprecations);
            }
            data
        };
        self.output.print(
            || Value::from_iter(offers.iter().map(data)),
            offers.iter().map(|offer| qualified_name(offer.class)),
            || match layout.wide {
                false if svcat::is_active() && !self.no_headers => {
                    svcat::views::marketplace(offers.iter().map(|offer| (offer.class, offer.plans.clone())))
                }
                true => views::marketplace::by_plan(&offers, layout).with_header(!self.no_headers),
                false => views::marketplace::by_class(&offers, layout, terminal::width()).with_header(!self.no_headers),
            },
        )?;
        if self.output.is_table() {
            offers.iter().flat_map(|offer| offer.deprecations.values()).take(MAX_DEPRECATIONS).for_each(terminal::warn);
            self.add_hints(cluster, &catalog, offers.is_empty(), closed);
        }
        Ok(())
    }

    fn add_hints(&self, cluster: &Cluster, catalog: &Catalog, is_empty: bool, closed: usize) {
        match &self.search {
            _ if !is_empty && terminal::width().is_some() => {
                terminal::info("");
                cluster.suggest("Compare plans and see their parameters", "explain CLASS");
            }
            _ if !is_empty || closed > 0 => {}
            Some(search) => {
                let hint =
                    did_you_mean(nearest(search, catalog.classes.iter().map(|class| &*class.spec.external_name)));
                terminal::info(format!("Nothing matches {search:?}{hint}."));
            }
            None => {
                terminal::info("No services are available.");
                terminal::info("To offer one with no broker, apply a ClusterServiceTemplate.");
                terminal::suggest("Add a broker", terminal::command("register --help"));
            }
        }
        if closed > 0 {
            let closed = counted(closed, "plan");
            terminal::info(
                Color::Dim.of(format!("Not shown: {closed} that namespace {} may not order.", cluster.namespace)),
            );
        }
    }
}

fn words_not_in_class<'a>(words: &'a [String], class: &Class) -> Vec<&'a str> {
    let metadata = class.spec.external_metadata.as_ref().map(catalog_api::RawObject::parse);
    let display_name = metadata.as_ref().and_then(|metadata| metadata.get("displayName")?.as_str());
    let spec = &class.spec;
    let text =
        [&spec.external_name, &spec.description, &spec.tags.join(" "), display_name.unwrap_or_default()].join(" ");
    let text = text.to_lowercase();
    words.iter().map(String::as_str).filter(|word| !text.contains(word)).collect()
}

fn has_words(plan: &Plan, words: &[&str]) -> bool {
    words.iter().all(|word| {
        [&plan.spec.external_name, &plan.spec.description].iter().any(|text| text.to_lowercase().contains(word))
    })
}
