use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cluster::Cluster,
    health_checks::{self, Check, Health, brokers::ConnectTo},
    help::examples,
    output::Output,
    terminal::{Color, Page},
};

/// Check the installation, and find what is down or stuck
///
/// It stores nothing, skips what you may not see, and exits 1 if a check fails. Brokers, instances and bindings are looked
/// for in every namespace unless you name one.
#[derive(clap::Args)]
#[command(after_help = examples(&[("Check everything", "doctor"), ("Look only at one team's objects", "doctor -n shop"), ("Before a takeover, check the brokers' certificates", "doctor --brokers")]))]
pub struct Args {
    /// Look in every namespace, even with -n
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
    /// Only connect to each broker from here, without its auth Secret, to check its TLS and redirects
    #[arg(long)]
    brokers: bool,
    /// Reach a broker's host at another address, such as a port-forward (repeatable)
    #[arg(long, value_name = "HOST=IP:PORT", requires = "brokers")]
    connect_to: Vec<ConnectTo>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<ExitCode> {
        let namespace = cluster.connection.namespace.as_deref().filter(|_| !self.all_namespaces);
        let checks = match self.brokers {
            true => health_checks::brokers::run(cluster, namespace, &self.connect_to).await?,
            false => health_checks::run(cluster, namespace).await,
        };
        let failed = Vec::from_iter(
            checks.iter().filter(|check| check.finding.health == Health::Failed).map(|check| check.name.clone()),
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
            Health::Ok => Color::Green.of("✓ "),
            Health::Warning => Color::Yellow.of("! "),
            Health::Failed => Color::Red.of("✗ "),
            Health::Skipped => Color::Dim.of("- "),
        };
        page.row([mark + name.as_str(), (&finding.summary).into()]);
        finding.details.iter().for_each(|detail| page.row(["".into(), detail.into()]));
    }
    page
}
