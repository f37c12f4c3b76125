//! Brokers that answer 412 to some API versions.

use super::*;

fn accept_only(broker: &ScriptedBroker, versions: &'static [&str]) {
    broker.decide(move |call| match versions.contains(&call.header("x-broker-api-version").unwrap_or_default()) {
        true => Script::normal(),
        false => Script::error(412, "unsupported version"),
    });
}

async fn wait_for_version(world: &World, version: &str) {
    let shows = |broker: &Value| broker["status"]["apiVersion"] == version;
    world.wait_for(&world.broker_object(), &format!("has the API version {version}"), shows).await;
}

#[tokio::test]
async fn a_broker_that_accepts_one_version_works_with_no_edit() {
    for_each([&["2.14"], &["2.11"], &["2.17"]], async |version| {
        let world = World::unregistered(Scope::Namespaced).await;
        accept_only(&world.broker, version);
        assert_eq!(world.register(json!({})).await["status"]["apiVersion"], version[0]);
        let described = world.catalog(format!("describe broker {}", world.name)).await.ok();
        assert!(described.lines().any(|line| line.contains("API version") && line.contains(version[0])), "{described}");
        world.provision(json!({})).await;
        world.bind(json!({})).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Bind]);
    })
    .await;
}

#[tokio::test]
async fn the_version_is_negotiated_again_when_a_provision_a_poll_or_a_delete_gets_412() {
    let (world, done) = (World::new().await, Gate::new());
    accept_only(&world.broker, &["2.14"]);
    world.provision(json!({})).await;
    wait_for_version(&world, "2.14").await;

    world.broker.once(Op::Update, Script::deferred(&done));
    world.edit(INSTANCE, json!({"parameters": {"size": 2}})).await;
    world.broker.wait_for_call(Op::Update, 1).await;
    accept_only(&world.broker, &["2.16"]);
    done.open();
    world.ready(INSTANCE).await;
    wait_for_version(&world, "2.16").await;

    accept_only(&world.broker, &["2.15"]);
    world.remove(INSTANCE).await;
    world.assert_broker_is_empty();

    accept_only(&world.broker, &["2.15", "2.16"]);
    assert_eq!(world.relist().await["status"]["apiVersion"], "2.16", "an upgraded broker gets the newer version");
}

#[tokio::test]
async fn the_version_is_negotiated_for_a_broker_that_is_being_deleted() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.delete(&world.broker_object()).await;
    accept_only(&world.broker, &["2.14"]);
    world.remove(INSTANCE).await;
    world.assert_broker_is_empty();
    world.wait_gone(&world.broker_object()).await;
}

#[tokio::test]
async fn a_version_that_an_earlier_controller_negotiated_is_checked_again() {
    let world = World::new().await;
    // Before this controller started, and within the relist interval.
    let earlier = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(23 * 3600);
    let status = json!({"apiVersion": "2.14", "lastCatalogRetrievalTime": catalog_api::whole_seconds(earlier)});
    world.patch_status(&world.broker_object(), status).await;
    wait_for_version(&world, "2.17").await;
}

#[tokio::test]
async fn a_pinned_version_is_never_negotiated() {
    let world = World::unregistered(Scope::Namespaced).await;
    accept_only(&world.broker, &["2.14"]);
    world.create_broker(&world.broker, json!({"apiVersion": "2.15"})).await;
    world.saying(&world.broker_object(), "remove spec.apiVersion").await;
    assert!(world.broker.calls().iter().all(|call| call.header("x-broker-api-version") == Some("2.15")));

    accept_only(&world.broker, &[]);
    world.edit(&world.broker_object(), json!({"apiVersion": null})).await;
    world.saying(&world.broker_object(), "every API version from 2.11 to 2.17").await;
}

#[tokio::test]
async fn a_412_that_is_not_about_the_version_is_a_refusal() {
    let world = World::new().await;
    world.broker.always(Op::Provision, Script::error(412, "accept the terms first"));
    world.order(json!({})).await;
    world.stalled(INSTANCE, "accept the terms first").await;
    assert_eq!(world.get(&world.broker_object()).await["status"]["apiVersion"], "2.17");
}
