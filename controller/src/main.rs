//! The controller of the service catalog: catalogs, instances and bindings.

mod admission;
mod binding;
mod cache;
mod catalog;
mod cluster_id;
mod context;
mod instance;
mod links;
mod managed;
mod metrics;
mod queue;
mod settings;
mod topic;
mod watches;
mod writes;

use std::process::ExitCode;
use std::sync::Arc;

use catalog_runtime::Daemon;
use clap::Parser;
use tracing::Instrument;

use context::Context;
use queue::{JobKind, Next, Run};
use settings::Settings;

/// The name of the Lease, and the source of Events, as under the Go release.
const COMPONENT: &str = "service-catalog-controller-manager";

fn main() -> ExitCode {
    let settings = Settings::parse();
    catalog_runtime::run(COMPONENT, &settings.daemon.clone(), async |daemon: Daemon| {
        let context = Context::new(daemon.clone(), settings);
        // A standby counts as ready, or a rollout would wait for a Lease that the old pod holds.
        daemon.set_ready(true);
        daemon.lead(COMPONENT, lead(context)).await
    })
}

/// Caches are filled only now, so that they hold all that the previous leader wrote.
async fn lead(context: Arc<Context>) -> anyhow::Result<()> {
    let shutdown = &context.daemon.shutdown;
    let signing_key = context.signing_key.follow(&context.daemon, catalog_api::SIGNING_KEY_SECRET);
    let start = async { tokio::join!(cluster_id::follow(&context), signing_key, watches::start(&context)) };
    if shutdown.run_until_cancelled(start).await.is_some() {
        tracing::info!("caches are filled");
        context.queue.serve(shutdown, |run| work(context.clone(), run)).await;
    }
    Ok(())
}

async fn work(context: Arc<Context>, run: Run) -> anyhow::Result<Next> {
    let span = tracing::info_span!("reconcile", kind = run.job.kind.name(), object = %run.job.key);
    let pass = async {
        match run.job.kind {
            JobKind::Broker => Box::pin(catalog::reconcile(&context, &run)).await,
            JobKind::AuthSecret => Box::pin(catalog::auth_secret::reconcile(&context, &run)).await,
            JobKind::Drift => Box::pin(instance::drift::check_next(&context, &run)).await,
            JobKind::Instance => Box::pin(instance::reconcile(&context, &run)).await,
            JobKind::Binding => Box::pin(binding::reconcile(&context, &run)).await,
        }
    };
    pass.instrument(span).await
}
