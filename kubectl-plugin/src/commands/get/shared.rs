use anyhow::Result;
use catalog_api::{DIRECTORY_NAME, Directory};

use crate::{cluster::Cluster, help::examples, output::Output, terminal, views};

/// List the instances that other namespaces share with this one
#[derive(clap::Args)]
#[command(after_help = examples(&[("See what this namespace may bind to", "get shared")]))]
pub struct Args {
    #[command(flatten)]
    output: Output,
    /// Leave out the header of the table
    #[arg(long)]
    no_headers: bool,
}

impl Args {
    pub async fn run(&self, cluster: &Cluster) -> Result<()> {
        let directory = cluster.api_in::<Directory>(&cluster.namespace).get_opt(DIRECTORY_NAME).await?;
        let spec = directory.unwrap_or_default().spec;
        let names = spec.instances.iter().map(|shared| format!("{}/{}", shared.namespace, shared.name));
        let table = || views::directory::list(&spec.instances).with_header(!self.no_headers);
        self.output.print(|| &spec.instances, names, table)?;
        if spec.omitted > 0 {
            terminal::warn(format!("{} more are shared with this namespace, and are not listed", spec.omitted));
        }
        match spec.instances.first().filter(|_| self.output.is_table()) {
            Some(first) => cluster.suggest("Bind to one", format!("bind {}/{}", first.namespace, first.name)),
            None if self.output.is_table() => {
                terminal::info(format!("Nothing is shared with namespace {}.", cluster.namespace))
            }
            None => {}
        }
        Ok(())
    }
}
