use anyhow::Result;
use catalog_api::Broker;
use clap::builder::StyledStr;

use crate::{cluster::Cluster, completion, flags::ScopeFlag, help::examples, terminal, wait::WaitFlags};

/// Fetch a broker's catalog now
#[derive(clap::Args)]
#[command(visible_alias = "relist", after_help = example())]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Fetch a broker's catalog now
    #[command(aliases = ["brokers", "brk"], after_help = example())]
    Broker {
        /// The broker; this namespace's comes before the cluster's
        #[arg(add = completion::brokers())]
        name: String,
        #[command(flatten)]
        scope: ScopeFlag,
        #[command(flatten)]
        wait: WaitFlags,
    },
}

fn example() -> StyledStr {
    examples(&[("List what the broker has added", "sync broker acme --wait")])
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let What::Broker { name, scope, wait } = self.what;
        let broker: Broker = cluster.get_in(scope.only(), &name).await?;
        let broker = cluster.change(&broker, |broker| broker.spec.relist_requests += 1).await?;
        terminal::show_line(format!("Synchronization requested for broker: {name}"))?;
        if let Some(waiter) = wait.waiter(cluster) {
            waiter.ready(&broker).await?;
            terminal::done(format!("The catalog of broker {name} is listed."));
        }
        Ok(())
    }
}
