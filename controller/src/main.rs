//! The controller of the service catalog. This file wires the informers, the work queue and the reconcilers together.

mod admission;
mod binding;
mod blocker;
mod broker;
mod broker_client;
mod cache;
mod common;
mod context;
mod directories;
mod informers;
mod instance;
mod legacy;
mod metrics;
mod queue;
mod reconciler;
mod reservations;
mod settings;
mod undeletions;
mod workloads;

use std::process::ExitCode;
use std::sync::Arc;

use catalog_runtime::{Daemon, ObjectKey, Requeue};
use clap::Parser;

use broker_client::BrokerClients;
use context::Context;
use queue::{Controller, WorkItem};
use reconciler::Reconciler;
use settings::Settings;

/// The name of the Lease and the source of Events. It is the same as in the Go release.
const COMPONENT: &str = "service-catalog-controller-manager";

fn main() -> ExitCode {
    let settings = Settings::parse();
    catalog_runtime::run(COMPONENT, &settings.daemon.clone(), async |daemon: Daemon| {
        let context = Arc::new(Context::new(daemon.clone(), settings));
        metrics::register(&context);
        let reconcilers = Arc::new(Reconcilers::new(&context));
        // A standby reports ready. Otherwise a rollout would wait for the Lease, which the old pod holds.
        daemon.set_ready(true);
        // The future is boxed, because each layer of the election would copy it on the stack.
        daemon.lead_pausably(COMPONENT, Box::pin(lead(context, reconcilers))).await
    })
}

/// The informers start only once this process is the leader, so the cache has all that the previous leader wrote.
async fn lead(context: Arc<Context>, reconcilers: Arc<Reconcilers>) -> anyhow::Result<()> {
    let Context { daemon, settings, .. } = &*context;
    daemon.set_ready(false);
    let informers = informers::start(&context);
    daemon.report_informers(&informers);
    let id_namespace = settings.cluster_id_configmap_namespace.as_ref().unwrap_or(&daemon.namespace);
    let cluster_id = context
        .cluster_id
        .follow(kube::Api::namespaced(daemon.client.clone(), id_namespace), &settings.cluster_id_configmap_name);
    let signing_key = context.signing_key.follow(daemon.secrets(), catalog_api::SIGNING_KEY_SECRET);
    let (start, shutdown) = (async { tokio::join!(cluster_id, signing_key, informers.wait()) }, &daemon.shutdown);
    if shutdown.run_until_cancelled(start).await.is_some() {
        tracing::info!("caches are filled");
        daemon.set_ready(true);
        daemon.report_queue(&context.queue);
        context.queue.enqueue(Controller::Directory, ObjectKey::new(None, catalog_api::DIRECTORY_NAME));
        let reconcile = |item| {
            let (context, reconcilers) = (context.clone(), reconcilers.clone());
            async move { context.daemon.while_leading(reconcilers.reconcile(item)).await }
        };
        context.queue.run(shutdown, reconcile).await;
    }
    Ok(())
}

struct Reconcilers {
    brokers: Reconciler<broker::Backoff>,
    drift: Reconciler<instance::drift::Sweep>,
    instances: Reconciler<instance::Memory>,
    bindings: Reconciler<binding::Memory>,
}

impl Reconcilers {
    fn new(context: &Arc<Context>) -> Self {
        let clients = &Arc::new(BrokerClients::new(context.clone()));
        Self {
            brokers: Reconciler::new(context, clients),
            drift: Reconciler::new(context, clients),
            instances: Reconciler::new(context, clients),
            bindings: Reconciler::new(context, clients),
        }
    }

    async fn reconcile(self: Arc<Self>, item: WorkItem) -> anyhow::Result<Requeue> {
        // Each future is boxed, so that a task is only as large as its own reconciler needs.
        match item.request.kind {
            Controller::Broker => Box::pin(self.brokers.reconcile(&item)).await,
            Controller::AuthSecret => Box::pin(broker::auth_secret::reconcile(&self.brokers.context, &item)).await,
            Controller::Drift => Box::pin(self.drift.reconcile(&item)).await,
            Controller::Instance => Box::pin(self.instances.reconcile(&item)).await,
            Controller::Binding => Box::pin(self.bindings.reconcile(&item)).await,
            Controller::Undeletion => Box::pin(undeletions::reconcile(&self.instances.context, &item)).await,
            Controller::Directory => Box::pin(directories::reconcile(&self.instances.context, &item)).await,
        }
    }
}
