use std::{process::ExitCode, time::Duration};

use catalog_operator::{
    catalog::{MANAGER, Release},
    engine::{self, Reconciler},
};
use catalog_runtime::{Flags, parse_positive_duration};
use clap::Parser;

const LEASE: &str = "service-catalog-operator";

/// Installs, upgrades and repairs the service catalog that a ServiceCatalog object declares
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The image of webhook and controller, where the ServiceCatalog names none
    #[arg(long, default_value = concat!("service-catalog:", env!("CARGO_PKG_VERSION")))]
    image: String,

    /// Installed objects are named as the chart names them for a release of this name
    #[arg(long, value_name = "NAME", default_value = "catalog")]
    release_name: String,

    /// The version that this operator installs
    #[arg(long, value_name = "VERSION", default_value = env!("CARGO_PKG_VERSION"), value_parser = engine::parse_version)]
    operator_version: semver::Version,

    /// How often the webhook's certificate is checked
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_positive_duration)]
    certificate_check_interval: Duration,

    #[command(flatten)]
    daemon: Flags,
}

fn main() -> ExitCode {
    let args = Args::parse();
    catalog_runtime::run(MANAGER, &args.daemon, async |daemon| {
        let release = Release {
            name: args.release_name,
            namespace: daemon.namespace.clone(),
            version: args.operator_version.to_string(),
            image: args.image,
        };
        let reconciler = Reconciler::new(&daemon, release, args.certificate_check_interval)?;
        daemon.set_ready(true);
        daemon.lead(LEASE, reconciler.run(&daemon)).await
    })
}
