use anyhow::Result;
use catalog_api::{Binding, Instance};
use clap::ValueEnum;

use crate::{
    catalog::Catalog,
    cluster::Cluster,
    flags::Reach,
    help::examples,
    output::{to_json, to_yaml},
    terminal,
    usage::Usage,
    views,
};

/// Count instances and their monthly cost, and find those with no binding
///
/// Costs are the catalog's list prices. Hourly, daily, weekly and yearly ones are converted at 730 hours a month; one-off
/// and metered ones, and any that cannot be read, are listed beside the sum. Currencies are not converted.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("See what this namespace has", "usage"),
    ("Take the whole cluster's into a spreadsheet", "usage -A -o csv > usage.csv"),
]))]
pub struct Args {
    #[command(flatten)]
    reach: Reach,
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "wide")]
    Table,
    Json,
    Yaml,
    Csv,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let (query, everything) = (self.reach.query(cluster), self.reach.everything(cluster));
        let (instances, bindings) =
            futures::try_join!(cluster.list::<Instance>(&query), cluster.list::<Binding>(&everything))?;
        let usage = Usage::of(&instances, &bindings, &Catalog::behind(cluster, &instances).await?);
        match self.output {
            Format::Table if instances.is_empty() => {
                terminal::say(format!("No instances found {}.", query.place()));
                Ok(())
            }
            Format::Table => terminal::show(&views::usage::page(&usage)),
            Format::Json => terminal::emit(&to_json(&usage)?),
            Format::Yaml => terminal::emit(&to_yaml(&usage)?),
            Format::Csv => terminal::emit(&views::usage::csv(&usage)?),
        }
    }
}
