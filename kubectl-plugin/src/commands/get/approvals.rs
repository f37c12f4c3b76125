use anyhow::Result;

use crate::{cluster::Cluster, filter::Filter, flags::Selection, help::examples, output::Output, terminal, views};

/// List the instances whose request waits for approval, or was denied
#[derive(clap::Args)]
#[command(after_help = examples(&[("See what waits in every namespace", "get approvals -A")]))]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// Leave out the header of the table
    #[arg(long)]
    no_headers: bool,
}

impl Args {
    pub async fn run(&self, cluster: &Cluster) -> Result<()> {
        let (mut instances, catalog) = self.filter.instances(cluster, &self.selection).await?;
        instances.retain(|it| it.status.approval.as_ref().is_some_and(|approval| !approval.is_approved()));
        if instances.is_empty() && self.output.is_table() {
            let location = self.filter.widen(self.selection.query(cluster)).location();
            terminal::info(format!("Nothing waits for approval {location}."));
        }
        self.output.list(&instances, || views::approval::list(&instances, &catalog).with_header(!self.no_headers))
    }
}
