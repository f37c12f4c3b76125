//! The checks of `doctor`.

mod admission;
pub mod brokers;
mod marketplace;
mod objects;
mod pods;
mod policies;
mod servers;
mod templates;

use std::time::Duration;

use anyhow::Result;
use catalog_api::{Binding, Broker, Instance};
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::{
    cluster::{Cluster, describe_error, is_forbidden},
    installation,
};

/// Longer than the API server's webhook timeout, so that the API server's error is the one reported.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
    /// The user lacks a permission that the check needs.
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    pub health: Health,
    pub summary: String,
    pub details: Vec<String>,
}

impl Health {
    fn because(self, summary: impl Into<String>) -> Finding {
        Finding { health: self, summary: summary.into(), details: Vec::new() }
    }
}

impl Finding {
    fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
}

/// Runs one check with a timeout. `probe` returns `None` if the check does not apply.
async fn check(name: &'static str, probe: impl Future<Output = Result<Option<Finding>>>) -> Option<Check> {
    let finding = match tokio::time::timeout(TIMEOUT, probe).await {
        Ok(Ok(finding)) => finding?,
        Ok(Err(error)) if is_forbidden(&error) => Health::Skipped.because("you lack the permissions for this check"),
        Ok(Err(error)) => Health::Failed.because(describe_error(&error).lines().next().unwrap_or_default()),
        Err(_) => Health::Failed.because(format!("no answer within {}s", TIMEOUT.as_secs())),
    };
    Some(Check { name: name.into(), finding })
}

/// Checks the installation, and the objects in `namespace` or in all namespaces.
pub async fn run(cluster: &Cluster, namespace: Option<&str>) -> Vec<Check> {
    let has_failed = |checks: &[Check]| checks.iter().any(|check| check.finding.health == Health::Failed);
    let mut checks = Vec::from_iter(check("Kubernetes", servers::kubernetes(cluster)).await);
    if has_failed(&checks) {
        return checks;
    }
    checks.extend(check("API", servers::api(cluster)).await);
    let is_installed = !has_failed(&checks);
    checks.extend(check("Operator", servers::operator(cluster)).await);
    if !is_installed {
        return checks;
    }
    let deployments = OnceCell::new();
    let own_deployments = || deployments.get_or_try_init(|| installation::deployments(cluster));
    let rest = tokio::join!(
        check("Controller", async { servers::controller(cluster, own_deployments().await?).await }),
        check("Go release", servers::go_release(cluster)),
        check("Webhook", async { Ok(Some(servers::replicas(cluster, own_deployments().await?, "webhook").await)) }),
        check("Admission", async {
            admission::responds(cluster, own_deployments().await.map_or(&[], Vec::as_slice)).await
        }),
        check("Certificate", async { admission::certificate(cluster, own_deployments().await?).await }),
        check("Marketplace", marketplace::readers(cluster)),
        check("Templates", async { templates::health(cluster, own_deployments()).await }),
        check("Brokers", objects::health::<Broker>(cluster, namespace)),
        check("Instances", objects::health::<Instance>(cluster, namespace)),
        check("Bindings", objects::health::<Binding>(cluster, namespace)),
    );
    checks.extend(<[_; 10]>::from(rest).into_iter().flatten());
    checks.extend(check("Catalog", objects::unreadable_offerings(cluster, namespace)).await);
    checks.extend(check("Policies", policies::health(cluster, namespace)).await);
    checks.extend(check("Undeletions", policies::undeletions(cluster, namespace)).await);
    checks
}
