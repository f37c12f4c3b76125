//! The controller with a cache that trails the API server, as on a busy cluster.

use std::time::Duration;

use catalog_tests::broker::service;
use catalog_tests::measure::Writes;

use super::catalogs::wait_for_names;
use super::*;

/// Each watch trails by a chance amount, so each step is taken often enough to meet the bad order.
const ROUNDS: usize = 8;

#[tokio::test]
async fn a_cache_that_trails_loses_no_change_and_repeats_no_write() {
    let cluster = Cluster::builder().watch_lag(Duration::from_millis(600)).start().await;
    tokio::join!(
        a_relist_retires_what_the_one_before_it_made(&cluster),
        a_relist_meets_an_admins_edit(&cluster),
        a_foreground_deletion_is_not_undone(&cluster),
        a_secret_is_deleted_once(&cluster),
    );
}

async fn a_relist_retires_what_the_one_before_it_made(cluster: &Cluster) {
    let world = World::in_cluster(cluster).await;
    for round in 0..ROUNDS {
        for plan in [&format!("passing{round}"), "lasting"] {
            world.broker.set_catalog(json!({"services": [service(&world.name, &[plan])]}));
            assert!(holds(&world.relist().await, "Ready"));
        }
        wait_for_names(&world, &[&world.name, "lasting"]).await;
    }
}

async fn a_relist_meets_an_admins_edit(cluster: &Cluster) {
    let world = World::in_cluster(cluster).await;
    let plan = world.plan_object("small");
    for round in 0..ROUNDS {
        let description = json!(format!("Round {round}"));
        world.broker.edit_service(|service| service["plans"][0]["description"] = description.clone());
        world.edit(&plan, json!({"defaultProvisionParameters": {"round": round}})).await;
        let broker = world.relist().await;
        assert!(holds(&broker, "Ready"), "{broker:#}");
        let spec = world.get(&plan).await["spec"].take();
        assert_eq!([&spec["description"], &spec["defaultProvisionParameters"]["round"]], [&description, &json!(round)]);
    }
}

async fn a_foreground_deletion_is_not_undone(cluster: &Cluster) {
    for _ in 0..ROUNDS {
        let world = World::in_cluster(cluster).await;
        world.provision(json!({})).await;
        world.delete_broker("foreground").await;
        world.saying(&world.broker_object(), "/db").await;
        wait_for_names(&world, &[]).await;
    }
}

async fn a_secret_is_deleted_once(cluster: &Cluster) {
    let world = World::in_cluster(cluster).await;
    world.provision(json!({})).await;
    for _ in 0..ROUNDS {
        world.bind(json!({})).await;
        // Slow enough for a second pass, and for the garbage collector to learn that the Secret has gone.
        world.broker.once(Op::Unbind, Script::deferred(Duration::ZERO));
        world.remove(BINDING).await;
    }
    assert_eq!(Writes::read(&world.client).await.unwrap().0["DELETE secrets"], ROUNDS as i64);
}
