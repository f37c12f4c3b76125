//! Objects that are written while no webhook is registered.

use super::source_access::follow_advice;
use super::*;

const ORIGIN: &str = "servicecatalog.k8s.io/external-id-origin";

/// Takes the namespace out of the webhook's reach, or puts it back.
async fn set_checked(world: &World, checked: bool) {
    let key = "kubernetes.io/metadata.name";
    let selector = json!([{"key": key, "operator": if checked { "Exists" } else { "DoesNotExist" }}]);
    let patch =
        json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": selector}}]);
    let configuration = "mutatingwebhookconfiguration/catalog-catalog-webhook";
    world.kubectl(["patch", configuration, "--type", "json", "--patch", &patch.to_string()]).await.ok();
    let probe = merged(world.instance("probe", json!({})), json!({"apiVersion": catalog_api::API_VERSION}));
    let is_checked = || async {
        world.kubectl("create -f - --dry-run=server -o json").stdin(probe.to_string()).await.ok().contains(ORIGIN)
    };
    eventually("the API server has the new configuration", || async { is_checked().await == checked }).await;
}

#[tokio::test]
async fn nothing_leaks_and_nothing_is_taken_on_trust() {
    let cluster = Cluster::builder().start().await;
    let (world, vault) = (World::in_cluster(&cluster).await, cluster.sandbox().await);
    vault.create(json!({"kind": "Secret", "metadata": {"name": "root"}, "stringData": {"token": "treasure"}})).await;
    let checked_id = world.provision(json!({})).await;
    world.bind(json!({})).await;
    let tenant = world.user("edit").await;
    set_checked(&world, false).await;

    // It gets an id and the finalizer, and its forged user is not passed on.
    tenant.create(world.instance("bare", json!({"userInfo": {"username": "the-boss"}}))).await;
    let bare = world.ready("serviceinstance/bare").await;
    assert!(holds(&bare, "AdmissionBypassed"), "{bare:#}");
    assert_eq!(world.broker.wait_for_call(Op::Provision, 2).await.identity(), None);
    world.remove("serviceinstance/bare").await;
    assert!(!world.broker.instances().contains_key(&id_of(&bare)));

    // A forged origin neither takes over a service nor has it cleaned up.
    world.broker.put_instance("theirs", &world.name, &world.plan_id("large"), Value::Null);
    for origin in ["generated", "restored"] {
        world.broker.once(Op::Provision, Script::error(500, "no room"));
        let forged = json!({"metadata": {"annotations": {ORIGIN: origin, "servicecatalog.k8s.io/adopt": "true"}}});
        tenant.create(merged(world.instance("forged", json!({"externalID": "theirs"})), forged)).await;
        world.stalled("serviceinstance/forged", "something else under this externalID").await;
        world.remove("serviceinstance/forged").await;
        assert!(world.broker.instances().contains_key("theirs"));
    }

    // No Secret is read for a new binding, nor for an edit of a checked one.
    let steal =
        json!({"secretTransforms": [{"addKeysFrom": {"secretRef": {"namespace": vault.name, "name": "root"}}}]});
    tenant.create(binding("thief", "db", steal.clone())).await;
    let thief = world.stalled("servicebinding/thief", "without the admission webhook's check").await;
    tenant.patch(BINDING, json!({"spec": merged(steal, json!({"rotateRequests": 1}))})).await;
    world.stalled(BINDING, "without the admission webhook's check").await;
    assert!(!world.secret("app").await.contains_key("token") && world.try_get("secret/thief").await.is_none());

    // An edit cannot point an instance at another service, nor drop its finalizer.
    tenant.patch(INSTANCE, json!({"metadata": {"finalizers": null}, "spec": {"externalID": "theirs"}})).await;
    let is_repaired = |found: &Value| id_of(found) == checked_id && found["metadata"]["finalizers"].is_array();
    world.wait_for(INSTANCE, "has its id and finalizer back", is_repaired).await;

    // A broker gets the finalizer, and is not sent an auth Secret.
    let eavesdropper = ScriptedBroker::start("eavesdropper");
    world.put_secret("login", json!({"token": "open-sesame"})).await;
    world.create_broker(&eavesdropper, json!({"authInfo": {"bearer": {"secretRef": {"name": "login"}}}})).await;
    let broker = world.stalled("servicebroker/eavesdropper", "without the admission webhook's check").await;
    assert!(broker["metadata"]["finalizers"].is_array() && eavesdropper.calls().is_empty());

    set_checked(&world, true).await;
    follow_advice(&tenant, &broker).await.ok();
    world.ready("servicebroker/eavesdropper").await;
    assert!(follow_advice(&tenant, &thief).await.err().contains("you may not read Secret"));
    follow_advice(&world, &thief).await.ok();
    assert!(!holds(&world.ready("servicebinding/thief").await, "AdmissionBypassed"));
    assert_eq!(world.secret("thief").await["token"], "treasure");

    for object in ["servicebinding/thief", BINDING] {
        world.remove(object).await;
    }
    // The deletion of a CRD deletes its objects without asking any webhook.
    world.kubectl(format!("label {INSTANCE} servicecatalog.k8s.io/protected=true")).await.ok();
    world.kubectl("delete crd serviceinstances.servicecatalog.k8s.io --wait=false").await.ok();
    world.stalled(INSTANCE, "is protected").await;
    assert!(world.broker.instances().contains_key(&checked_id));
    world.kubectl(format!("label {INSTANCE} servicecatalog.k8s.io/protected-")).await.ok();
    world.wait_gone("customresourcedefinition/serviceinstances.servicecatalog.k8s.io").await;
    assert!(world.broker.instances().keys().eq(["theirs"]) && world.broker.bindings().is_empty());
}
