//! Upgrading a running release 0.4.0 to the working tree.

use std::{env, fs, path::Path};

use catalog_tests::{Builder, Cluster, chart, programs};
use serde_json::Value;

use super::{
    behaviour::Upgraded,
    brokers::Brokers,
    fixtures,
    interface::{commands, output, schemas},
    loading,
    objects::Namespaces,
    release::{IMAGE, Release},
    scenario,
};

/// The operator upgrades in stages only to a higher version, which the working tree need not have yet.
const NEWER: &str = "99.0.0";

#[tokio::test]
#[ignore = "slow"]
async fn with_helm() {
    let old_chart = Release::built().source.join("charts/catalog");
    let cluster = builder().chart(old_chart).set(format!("image={IMAGE}")).start().await;
    let upgraded = fill(&cluster).await;

    cluster.install(&chart(), &[]).await.ok();
    check(&cluster, &upgraded).await;
}

/// With `CATALOG_RECORD=1` it also writes the fixtures.
#[tokio::test]
#[ignore = "slow"]
async fn with_the_operator() {
    let cluster = builder().bare().start().await;
    let install = format!("install catalog-operator --namespace catalog --create-namespace --set image={IMAGE}");
    cluster.helm(install).args([Release::built().source.join("charts/catalog-operator")]).await.ok();
    cluster.declare_catalog().await.unwrap();
    cluster.wait_until_serving().await;
    let upgraded = fill(&cluster).await;
    if env::var_os("CATALOG_RECORD").is_some() {
        record(&cluster, &upgraded).await;
    }

    cluster.install_operator(&[&format!("version={NEWER}")]).await.ok();
    let is_upgraded = |found: &Value| found["status"]["observedVersion"] == NEWER;
    upgraded.namespaces.catalog.wait_for("servicecatalog/catalog", "is upgraded", is_upgraded).await;
    check(&cluster, &upgraded).await;
}

fn builder() -> Builder {
    Cluster::builder().programs_of_image(IMAGE, &Release::built().programs)
}

async fn fill(cluster: &Cluster) -> Upgraded {
    assert_servers_run_from(cluster, &Release::built().programs).await;
    let (namespaces, mut brokers) = (Namespaces::open(cluster).await, Brokers::start());
    scenario::fill(&namespaces, &brokers).await;
    brokers.ignore_earlier_calls();
    Upgraded { stored: namespaces.objects().await, namespaces, brokers }
}

async fn check(cluster: &Cluster, upgraded: &Upgraded) {
    cluster.wait_until_serving().await;
    assert_servers_run_from(cluster, &programs()).await;
    upgraded.assert_nothing_changes().await;
    upgraded.assert_everything_still_works().await;
}

async fn assert_servers_run_from(cluster: &Cluster, folder: &Path) {
    for server in ["controller", "webhook"] {
        let program = fs::read_link(format!("/proc/{}/exe", cluster.pid(server).await.unwrap())).unwrap();
        assert_eq!(program.parent().unwrap(), folder.canonicalize().unwrap(), "the folder of the {server}");
    }
}

async fn record(cluster: &Cluster, Upgraded { namespaces, brokers, stored }: &Upgraded) {
    let Release { source, programs } = Release::built();
    loading::record(namespaces, stored).await;
    brokers.record();
    fixtures::write("metrics", output::metrics(cluster).await);
    fixtures::write("json-output", output::json(&namespaces.shop, programs).await);
    fixtures::write("commands", commands::of(programs).await);
    fixtures::write("chart-values", schemas::chart_values(source));
}
