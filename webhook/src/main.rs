//! `catalog-webhook`: the admission webhook server. The rules that it applies are in `catalog_rules::admission`.

mod cache;
mod certificate;
mod metrics;
mod review;
mod server;
mod shutdown;
mod validation;

use std::process::ExitCode;
use std::time::Duration;

use catalog_rules::admission::{Settings, UrlPrefix};
use catalog_runtime::{Daemon, parse_duration};
use clap::{ArgAction, Parser};

use crate::cache::Cache;
use crate::certificate::CertRotator;
use crate::metrics::ReviewMetrics;
use crate::review::Reviewer;

/// The admission webhook of the service catalog
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Port for AdmissionReviews, over TLS
    #[arg(long, value_name = "PORT", default_value_t = 8443)]
    secure_port: u16,

    /// After SIGTERM, stop once no request has come for this long, or at the latest after four times as long
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    shutdown_delay: Duration,

    /// The controller's user name, system:serviceaccount:NAMESPACE:NAME. Its writes are never refused
    #[arg(long, value_name = "USER")]
    controller_user: String,

    /// Refuse new brokers, instances and bindings outside these namespaces [default: serve all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    watch_namespaces: Vec<String>,

    /// Whether ServiceBrokers, and instances of their classes, may be created
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    namespaced_brokers: bool,

    /// A URL that ServiceBrokers may point at or below, such as https://*.example.com. Repeat it [default: any]
    #[arg(long, value_name = "URL")]
    namespaced_broker_url: Vec<UrlPrefix>,

    /// Whether any externalID that a user supplies needs the RBAC verb "adopt"
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set)]
    require_adopt_for_supplied_ids: bool,

    #[command(flatten)]
    certificate: certificate::Flags,

    #[command(flatten)]
    daemon: catalog_runtime::Flags,
}

fn main() -> ExitCode {
    let args = Args::parse();
    catalog_runtime::run("service-catalog-webhook", &args.daemon, async |daemon| {
        let starting = start(&args, &daemon);
        let Some((reviewer, tls)) = daemon.shutdown.run_until_cancelled(starting).await else { return Ok(()) };
        server::serve((args.daemon.bind_address, args.secure_port).into(), tls, reviewer, &daemon, args.shutdown_delay)
            .await
    })
}

/// Returns when the caches have synced and the `caBundle`s include the certificate's CA.
async fn start(args: &Args, daemon: &Daemon) -> (Reviewer, axum_server::tls_rustls::RustlsConfig) {
    let settings = Settings {
        controller_user: args.controller_user.clone(),
        require_adopt_for_supplied_ids: args.require_adopt_for_supplied_ids,
        namespaced_brokers_disabled: !args.namespaced_brokers,
        namespaced_broker_urls: args.namespaced_broker_url.clone(),
        watch_namespaces: args.watch_namespaces.iter().filter(|name| !name.is_empty()).cloned().collect(),
    };
    let metrics = ReviewMetrics::register(&daemon.metrics);
    let (cache, tls) = tokio::join!(Cache::start(daemon), CertRotator::start(daemon, &args.certificate));
    cache.signing_key.follow(daemon.secrets(), catalog_api::SIGNING_KEY_SECRET).await;
    (Reviewer::new(daemon.client.clone(), cache, settings, metrics), tls)
}
