use std::process::ExitCode;

use anyhow::Result;

use crate::{
    checkup::{self, Check, Health},
    cluster::Cluster,
    help::examples,
    output::Output,
    terminal::{Page, Tone},
};

/// Check the installation, and find what is down or stuck
///
/// It stores nothing, skips what you may not see, and exits 1 if a check fails. Brokers, instances and bindings are looked
/// for in every namespace unless you name one.
#[derive(clap::Args)]
#[command(after_help = examples(&[("Check everything", "doctor"), ("Look only at one team's objects", "doctor -n shop")]))]
pub struct Args {
    /// Look in every namespace, even with -n
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<ExitCode> {
        let namespace = cluster.connection.namespace.as_deref().filter(|_| !self.all_namespaces);
        let checks = checkup::run(cluster, namespace).await;
        let failed = Vec::from_iter(
            checks.iter().filter(|check| check.finding.health == Health::Failed).map(|check| check.name.to_owned()),
        );
        let code = if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        self.output.print(|| &checks, failed, || page(&checks))?;
        Ok(code)
    }
}

fn page(checks: &[Check]) -> Page {
    let mut page = Page::default();
    for Check { name, finding } in checks {
        let mark = match finding.health {
            Health::Ok => Tone::Good.of("✓ "),
            Health::Warning => Tone::Busy.of("! "),
            Health::Failed => Tone::Bad.of("✗ "),
            Health::Skipped => Tone::Faint.of("- "),
        };
        page.row([mark + name, (&finding.summary).into()]);
        finding.details.iter().for_each(|detail| page.row(["".into(), detail.into()]));
    }
    page
}
