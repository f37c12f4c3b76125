//! The current build on a cluster that holds the recorded CRDs and objects.

use catalog_tests::{Cluster, programs};

use super::{
    behaviour::Upgraded,
    brokers::Brokers,
    interface::{assert_kept, output},
    loading,
    objects::Namespaces,
};

/// The operator installs the servers, so that the stored ServiceCatalog is read as well.
#[tokio::test]
async fn objects_need_no_broker_call_keep_their_secrets_and_go_on_working() {
    let cluster = Cluster::builder().bare().start().await;
    loading::load_crds(&cluster).await;
    let (namespaces, brokers) = (Namespaces::open(&cluster).await, Brokers::restore().await);
    let stored = loading::load_objects(&namespaces, &brokers).await;
    cluster.install_operator(&[]).args("--take-ownership").await.ok();
    namespaces.catalog.wait_for("deployment/catalog-catalog-controller-manager", "exists", |_| true).await;
    cluster.wait_until_serving().await;

    let upgraded = Upgraded { namespaces, brokers, stored };
    upgraded.assert_nothing_changes().await;
    assert_kept("metrics", &output::metrics(&cluster).await);
    assert_kept("json-output", &output::json(&upgraded.namespaces.shop, &programs()).await);
    upgraded.assert_everything_still_works().await;
}
