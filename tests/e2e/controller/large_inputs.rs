//! Large objects and catalogs work, up to limits that are refused with a reason. The benchmark measures their memory.

use catalog_api::Scope;

use super::*;

/// A list of small objects, which takes eighty times its size when parsed.
fn small_objects(count: usize, value: usize) -> Value {
    json!({"list": vec![json!({"a": value}); count]})
}

#[tokio::test]
async fn an_object_that_is_too_large_to_cache_goes_through_its_whole_life() {
    let world = World::new().await;
    world.provision(json!({"parameters": small_objects(3000, 0)})).await;
    assert_eq!(world.broker.wait_for_call(Op::Provision, 1).await.body["parameters"], small_objects(3000, 0));
    let id = world.bind(json!({"parameters": small_objects(3000, 1)})).await;
    world.assert_delivered("app", &id).await;

    let before = world.get(INSTANCE).await;
    let labelled = world.patch(INSTANCE, json!({"metadata": {"labels": {"team": "a"}}})).await;
    assert_eq!(
        (&labelled["spec"], &labelled["metadata"]["generation"]),
        (&before["spec"], &before["metadata"]["generation"])
    );
    world.update(json!({"parameters": small_objects(3000, 2)})).await;
    assert_eq!(world.broker.wait_for_call(Op::Update, 1).await.body["parameters"], small_objects(3000, 2));

    world.delete(INSTANCE).await;
    world.saying(INSTANCE, "once its bindings are gone: app").await;
    world.remove(BINDING).await;
    world.wait_gone(INSTANCE).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Update, Op::Unbind, Op::Deprovision]);
}

#[tokio::test]
async fn instances_that_share_a_large_source_take_turns_without_an_error() {
    let (world, answers) = (World::new().await, Gate::new());
    world.put_secret("bundle", json!({"pem": "x".repeat(300_000)})).await;
    world.broker.always(Op::Provision, Script::normal().hold_answer(&answers));
    let spec = json!({"parametersFrom": [{"secretKeyRef": {"name": "bundle", "key": "pem"}, "path": "ca"}]});
    for name in ["a", "b", "c"] {
        world.create(world.instance(name, spec.clone())).await;
    }
    world.broker.wait_for_call(Op::Provision, 1).await;
    // A small object of the same namespace does not wait for them.
    world.order(json!({})).await;
    assert!(world.broker.wait_for_call(Op::Provision, 2).await.body["parameters"].is_null());
    answers.open();
    for name in ["a", "b", "c"] {
        world.ready(&format!("serviceinstance/{name}")).await;
    }
    assert!(world.list("events").await.iter().all(|event| event["type"] == "Normal"));
}

#[tokio::test]
async fn large_objects_that_wait_for_their_turn_hold_no_permit_of_a_shared_broker() {
    const PERMITS: usize = 10;
    let (neighbour, team, answers) = (World::unregistered(Scope::Cluster).await, Sandbox::new().await, Gate::new());
    neighbour.register(json!({})).await;
    neighbour.broker.always(Op::Provision, Script::normal().hold_answer(&answers));
    let names = || (0..PERMITS).map(|number| format!("db-{number}"));
    for name in names() {
        neighbour.create(neighbour.instance(&name, json!({}))).await;
    }
    neighbour.broker.wait_for_call(Op::Provision, PERMITS).await;
    for name in names() {
        team.create(neighbour.instance(&name, json!({"parameters": {"pem": "x".repeat(20_000)}}))).await;
    }
    let is_queued = |instance: &Value| instance["status"]["conditions"].to_string().contains("is queued");
    for name in names() {
        team.wait_for(&format!("serviceinstance/{name}"), "waits for a permit", is_queued).await;
    }

    let hung = HungOrder::place(&team).await;
    answers.open();
    neighbour.provision(json!({})).await;
    assert_eq!(neighbour.broker.calls_of(Op::Provision).len(), PERMITS + 1);

    hung.finish().await;
    for name in names() {
        team.wait_ready(&format!("serviceinstance/{name}")).await;
    }
}

/// An order at a namespace's own broker, which keeps that namespace's whole share for large inputs until it finishes.
pub struct HungOrder<'a> {
    ns: &'a Sandbox,
    answer: Gate,
    _broker: ScriptedBroker,
}

impl<'a> HungOrder<'a> {
    pub async fn place(ns: &'a Sandbox) -> Self {
        let (broker, answer) = (ScriptedBroker::start(&format!("{}-slow", ns.name)), Gate::new());
        broker.set_catalog(json!({"services": [scripted_broker::service("slow", &["small"])]}));
        broker.always(Op::Provision, Script::normal().hold_answer(&answer));
        let spec = json!({"url": broker.url(), "requestTimeout": "1h"});
        ns.create(json!({"kind": "ServiceBroker", "metadata": {"name": "slow"}, "spec": spec})).await;
        ns.wait_ready("servicebroker/slow").await;

        let bundle = json!({"pem": "x".repeat(600_000)});
        ns.create(json!({"kind": "Secret", "metadata": {"name": "bundle"}, "stringData": bundle})).await;
        let source = json!({"secretKeyRef": {"name": "bundle", "key": "pem"}, "path": "ca"});
        let spec = json!({"serviceClassExternalName": "slow", "parametersFrom": [source]});
        ns.create(json!({"kind": "ServiceInstance", "metadata": {"name": "large"}, "spec": spec})).await;
        broker.wait_for_call(Op::Provision, 1).await;
        Self { ns, answer, _broker: broker }
    }

    pub async fn finish(self) {
        self.answer.open();
        self.ns.wait_ready("serviceinstance/large").await;
    }
}

#[tokio::test]
async fn a_catalog_past_a_limit_is_refused_and_what_is_listed_stays() {
    let world = World::new().await;
    let (broker, listed) = (world.broker_object(), world.list("serviceplans").await);
    world.broker.always(Op::Catalog, Script::raw(200, &format!(r#"{{"services": [{}0]}}"#, "0,".repeat(100_000))));
    world.relist().await;
    world.stalled(&broker, "more than 100000 services and plans").await;

    world.broker.behave();
    let more = (0..2000).map(|number| json!({"id": format!("p{number}"), "name": format!("p{number}")}));
    world.broker.edit_service(|service| service["plans"].as_array_mut().unwrap().extend(more));
    world.relist().await;
    let refused = world.stalled(&broker, "may list 2000 classes and plans of 8 MiB").await;
    assert_eq!(condition(&refused, "Ready")["reason"], "CatalogTooLarge");
    assert_eq!(world.list("serviceplans").await, listed);
    world.provision(json!({})).await;

    world.edit(&broker, json!({"catalogRestrictions": {"servicePlan": ["spec.externalName in (small, p7)"]}})).await;
    world.ready(&broker).await;
    world.get("serviceplan/p7").await;
}

#[tokio::test]
async fn large_catalogs_that_arrive_together_are_all_listed_without_an_error() {
    let (ns, answers) = (Sandbox::new().await, Gate::new());
    let brokers = ["a", "b", "c"].map(|name| (name, ScriptedBroker::start(&format!("{}-{name}", ns.name))));
    for (name, broker) in &brokers {
        // No two of these fit in a namespace's share of 40 MiB.
        let catalog = json!({"services": [scripted_broker::service(name, &["small"])]}).to_string();
        broker.always(Op::Catalog, Script::raw(200, &(catalog + &" ".repeat(22 << 20))).hold_answer(&answers));
        ns.create(json!({"kind": "ServiceBroker", "metadata": {"name": name}, "spec": {"url": broker.url()}})).await;
        broker.wait_for_call(Op::Catalog, 1).await;
    }
    answers.open();
    for (name, _) in &brokers {
        ns.wait_ready(&format!("servicebroker/{name}")).await;
    }
    assert_eq!(ns.list("serviceplans").await.len(), 3);
    let events = ns.list("events").await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:#?}");
}

#[tokio::test]
async fn a_namespace_has_at_most_twenty_brokers() {
    let ns = Sandbox::new().await;
    let metadata =
        |number| json!({"name": format!("b{number}"), "annotations": {"servicecatalog.k8s.io/paused": "true"}});
    let broker = |number| json!({"apiVersion": catalog_api::API_VERSION, "kind": "ServiceBroker", "metadata": metadata(number), "spec": {"url": "http://127.0.0.1:1"}});
    for number in 0..20 {
        ns.create(broker(number)).await;
    }
    eventually("one more is refused", || async {
        ns.apply(broker(20)).args("--dry-run=server").await.stderr.contains("a namespace may have 20 ServiceBrokers")
    })
    .await;
    ns.patch("servicebroker/b0", json!({"spec": {"relistDuration": "1h"}})).await;
}

#[tokio::test]
async fn too_many_transforms_are_refused_but_a_binding_that_is_stored_with_them_works() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let transforms = json!({"secretTransforms": vec![json!({"renameKey": {"from": "a", "to": "b"}}); 6000]});
    let refusal = format!("{:#}", world.try_create(binding("app", "db", transforms.clone())).await.unwrap_err());
    assert!(refusal.contains("spec.secretTransforms: is too large: an object may have 20000 JSON values"), "{refusal}");

    world.bind(json!({})).await;
    world.patch_unchecked(BINDING, &json!({"spec": transforms}).to_string()).await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let rotated =
        world.wait_for(BINDING, "is rotated", |found| found["status"]["credentials"]["rotateRequests"] == 1).await;
    assert_eq!(rotated["spec"]["secretTransforms"], transforms["secretTransforms"]);
    world.remove(BINDING).await;
    assert!(world.broker.bindings().is_empty());
}
