use anyhow::{Context, Result};
use catalog_api::Binding;
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::{
    cluster::Cluster,
    filter::Filter,
    flags::Selection,
    help::examples,
    output::{to_json, to_yaml},
    terminal,
    usage::{Grouping, Usage},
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
    ("See what each team spends on one class", "usage -A --class postgresql --by-label team"),
]))]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    /// Add the namespaces up by their value of this label, such as team
    #[arg(long, visible_alias = "group-by", value_name = "LABEL")]
    by_label: Option<String>,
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
        let query = self.filter.widen(self.selection.unfiltered(cluster));
        let ((instances, catalog), bindings, grouping) = futures::try_join!(
            self.filter.instances(cluster, &self.selection),
            cluster.list::<Binding>(&query),
            self.grouping(cluster)
        )?;
        let usage = Usage::of(&instances, &bindings, &catalog, grouping.as_ref());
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

    async fn grouping(&self, cluster: &Cluster) -> Result<Option<Grouping>> {
        let Some(label) = self.by_label.clone() else { return Ok(None) };
        let namespaces = match self.filter.widen(self.selection.query(cluster)).namespace {
            Some(_) => vec![cluster.own_namespace().await?],
            None => {
                cluster
                    .api_everywhere::<Namespace>()
                    .list(&Default::default())
                    .await
                    .context("cannot apply --by-label")?
                    .items
            }
        };
        let values =
            namespaces.iter().filter_map(|it| Some((it.name_any(), it.labels().get(&label)?.clone()))).collect();
        Ok(Some(Grouping { label, values }))
    }
}
