use anyhow::Result;
use catalog_api::{Binding, Instance};
use clap::ValueEnum;

use crate::{
    catalog::Catalog,
    cluster::Cluster,
    flags::Selection,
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
    ("Export the whole cluster's usage to a spreadsheet", "usage -A -o csv > usage.csv"),
]))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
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
        let (query, unfiltered) = (self.selection.query(cluster), self.selection.unfiltered(cluster));
        let (instances, bindings) =
            futures::try_join!(cluster.list::<Instance>(&query), cluster.list::<Binding>(&unfiltered))?;
        let usage = Usage::of(&instances, &bindings, &Catalog::for_instances(cluster, &instances).await?);
        match self.output {
            Format::Table if instances.is_empty() => {
                terminal::info(format!("No instances found {}.", query.location()));
                Ok(())
            }
            Format::Table => terminal::print(&views::usage::page(&usage)),
            Format::Json => terminal::print_raw(&to_json(&usage)?),
            Format::Yaml => terminal::print_raw(&to_yaml(&usage)?),
            Format::Csv => terminal::print_raw(&views::usage::csv(&usage)?),
        }
    }
}
