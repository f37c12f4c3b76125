//! Brokers behind a redirect.

use super::*;

#[tokio::test]
async fn a_307_or_308_within_the_origin_is_followed_with_method_body_and_credentials() {
    for_each([307, 308], async |status| {
        let world = World::unregistered(Scope::Namespaced).await;
        world.broker.require(catalog_osb::Auth::bearer("hunter2"));
        world.put_secret("auth", json!({"token": "hunter2"})).await;
        let auth = json!({"bearer": {"secretRef": {"name": "auth"}}});
        world.register(json!({"url": world.broker.redirecting_url(status), "authInfo": auth})).await;
        world.provision(json!({"parameters": {"size": 1}})).await;
        assert_eq!(world.broker.calls_of(Op::Provision)[0].body["parameters"], json!({"size": 1}));
        world.remove(INSTANCE).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Deprovision]);
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn any_other_redirect_is_reported_and_is_neither_success_nor_cause_for_mitigation() {
    for_each([301, 302, 303, 307], async |status| {
        let (world, other) = (World::new().await, ScriptedBroker::start("other"));
        let shown = format!("{}/v2/catalog", if status == 307 { other.url() } else { world.broker.url() });
        let location = format!("{}?ticket=hunter3", shown.replace("://", "://ann:hunter2@"));
        let redirect = Script::raw(status, "{}").header("location", &location);

        world.broker.always(Op::Provision, redirect.clone());
        world.order(json!({})).await;
        world.saying(INSTANCE, &shown).await;
        world.broker.behave();
        world.ready(INSTANCE).await;
        assert!(!world.changes().contains(&Op::Deprovision), "{status}");

        world.broker.always(Op::Deprovision, redirect.clone());
        world.delete(INSTANCE).await;
        world.saying(INSTANCE, &shown).await;
        world.broker.always(Op::Catalog, redirect);
        assert!(says(&world.relist().await, &shown));
        let all = world.all_that_shows().await;
        assert!(!all.contains("ann:hunter2") && !all.contains("ticket=hunter3"));
        assert_eq!(other.calls().len(), 0);
        world.broker.behave();
        world.wait_gone(INSTANCE).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_namespaced_broker_is_not_redirected_past_the_allow_list() {
    let broker = ScriptedBroker::start("moved");
    let (inside, outside) = (broker.redirecting_url(307), broker.url());
    let allowed = ScriptedBroker::start("allowed");
    let allow_list = format!("namespacedBrokerURLAllowList={{{inside},{}}}", allowed.url());
    let ns = Cluster::builder().set(allow_list).start().await.namespace("shop").await;
    let register = async |kind: &str, name: &str, url: &str| {
        ns.create(json!({"kind": kind, "metadata": {"name": name}, "spec": {"url": url}})).await;
    };
    register("ServiceBroker", "moved", &inside).await;
    let refused = |found: &Value| says(found, "namespacedBrokerURLAllowList") && says(found, outside);
    ns.wait_for("servicebroker/moved", "names the allow list", refused).await;
    assert_eq!(broker.calls().len(), 0);

    register("ServiceBroker", "allowed", &allowed.redirecting_url(307)).await;
    ns.wait_ready("servicebroker/allowed").await;
    register("ClusterServiceBroker", "moved", &inside).await;
    ns.wait_ready("clusterservicebroker/moved").await;
}
