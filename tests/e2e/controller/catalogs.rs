//! From a broker's catalog to classes and plans.

use catalog_api::{Kind, Plan, Scope, names};
use catalog_osb::Auth;
use catalog_tests::broker::{Certificate, service};

use super::*;

pub async fn wait_for_names(world: &World, expected: &[&str]) {
    eventually(&format!("exactly {expected:?} are listed"), || async {
        world.offerings().await.iter().map(|offering| &offering["spec"]["externalName"]).eq(expected)
    })
    .await;
}

#[tokio::test]
async fn plans_have_owners_and_can_be_selected_by_class_and_broker() {
    for_each(Scope::BOTH, async |scope| {
        let world = World::unregistered(scope).await;
        let other = service(&format!("{}-b", world.name), &["other"]);
        world.broker.edit_catalog(|catalog| catalog["services"].as_array_mut().unwrap().push(other));
        let broker = world.register(json!({})).await;
        for offering in world.offerings().await {
            assert_eq!(offering["metadata"]["ownerReferences"][0]["uid"], broker["metadata"]["uid"]);
        }
        let (class, hash) = (names::object_name(&world.name), names::label_value);
        let labels = format!(
            "{}={},{}={}",
            names::class_label(scope),
            hash(&class),
            names::broker_label(scope),
            hash(&world.name)
        );
        let fields =
            format!("spec.{}.name={class},spec.{}={}", world.field("ClassRef"), world.field("BrokerName"), world.name);
        for selector in [format!("--selector={labels}"), format!("--field-selector={fields}")] {
            let get = format!("get {} {selector} -o jsonpath={{.items[*].spec.externalName}}", Plan::plural_in(scope));
            assert_eq!(world.kubectl(get).await.ok(), "large small");
        }
    })
    .await;
}

#[tokio::test]
async fn an_unchanged_catalog_writes_nothing_and_a_garbled_one_changes_nothing() {
    let world = World::offering(|service| {
        service["metadata"] =
            json!({"price": 10.0, "huge": 1e21, "tiny": 1e-9, "none": null, "empty": {}, "text": "<é>"});
        service["plans"][0]["schemas"] = json!({"service_instance": {"create": {"parameters": {"required": null}}}});
    })
    .await;
    let before = world.offerings().await;
    assert_eq!(before[0]["spec"]["externalMetadata"].get("none"), Some(&Value::Null));
    assert!(holds(&world.relist().await, "Ready"));
    assert_eq!(world.offerings().await, before);
    for (script, words) in [
        (Script::answer(200, json!({})), "`services` is missing"),
        (Script::raw(200, "<html>"), "not JSON"),
        (Script::error(500, "down for repairs"), "down for repairs"),
    ] {
        world.broker.always(Op::Catalog, script);
        world.relist().await;
        assert_eq!(
            condition(&world.saying(&world.broker_object(), words).await, "Ready")["reason"],
            "ErrorFetchingCatalog"
        );
        assert_eq!(world.offerings().await, before);
    }
    world.broker.behave();
    world.ready(&world.broker_object()).await;
}

#[tokio::test]
async fn a_rename_updates_in_place_and_keeps_what_an_admin_set() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let admins =
        json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"defaultProvisionParameters": {"zone": "a"}}});
    let objects = [world.class_object(), world.plan_object("small")];
    let before = futures::future::join_all(objects.iter().map(|object| world.patch(object, admins.clone()))).await;
    world.broker.edit_service(|service| (service["name"], service["plans"][0]["name"]) = (json!("new"), json!("new")));
    world.relist().await;
    for (object, before) in objects.iter().zip(before) {
        let renamed = json!({"spec": {"externalName": "new"}, "metadata": {"labels": {names::EXTERNAL_NAME_LABEL: names::label_value("new")}}});
        let (expected, found) = (merged(before, renamed), world.get(object).await);
        for path in ["/spec", "/metadata/uid", "/metadata/labels"] {
            assert_eq!(found.pointer(path), expected.pointer(path));
        }
    }
    world.update(json!({"parameters": {"size": 2}})).await;
    world.bind(json!({})).await;
}

#[tokio::test]
async fn the_catalog_is_fetched_on_its_interval_unless_that_is_manual() {
    let (timed, manual) = tokio::join!(World::unregistered(Scope::Namespaced), World::unregistered(Scope::Namespaced));
    manual.register(json!({"relistBehavior": "Manual", "relistDuration": "1s"})).await;
    timed.register(json!({"relistDuration": "2s"})).await;
    timed.broker.set_catalog(json!({"services": [service(&timed.name, &["tiny"])]}));
    wait_for_names(&timed, &[&timed.name, "tiny"]).await;
    assert_eq!(manual.broker.calls().len(), 1);
    timed.remove(&timed.broker_object()).await;
}

#[tokio::test]
async fn credentials_come_from_the_auth_secret_and_a_change_to_it_relists() {
    let basic: fn(&str) -> _ = |word| (Auth::basic("ann", word), json!({"username": "ann", "password": word}));
    let bearer: fn(&str) -> _ = |word| (Auth::bearer(word), json!({"token": format!("{word}\n")}));
    for_each(
        [(Scope::Cluster, "basic", basic), (Scope::Namespaced, "bearer", bearer)],
        async |(scope, scheme, login)| {
            let world = World::unregistered(scope).await;
            let secret = json!({"name": "login", "namespace": scope.pick(Some(&world.name), None)});
            world.create_broker(&world.broker, json!({"authInfo": {scheme: {"secretRef": secret}}})).await;
            world.saying(&world.broker_object(), "login").await;
            world.broker.require(login("first-secret-word").0);
            world.put_secret("login", login("first-secret-word").1).await;
            world.ready(&world.broker_object()).await;

            world.broker.require(login("second-secret-word").0);
            world.broker.set_catalog(json!({"services": [service(&world.name, &["small"])]}));
            world.patch("secret/login", json!({"stringData": login("second-secret-word").1})).await;
            wait_for_names(&world, &[&world.name, "small"]).await;
            world.provision(json!({})).await;
            assert!(!world.all_that_shows().await.contains("-secret-word"));
        },
    )
    .await;
}

#[tokio::test]
async fn a_broker_over_tls_needs_its_ca_bundle() {
    let world = World::unregistered(Scope::Namespaced).await;
    let broker = ScriptedBroker::start_tls("tls", Certificate::SignedByCa);
    world.create_broker(&broker, json!({"caBundle": null})).await;
    assert!(!holds(&world.saying("servicebroker/tls", "certificate").await, "Ready"));
    for spec in [
        json!({"insecureSkipTLSVerify": true}),
        merged(json!(broker.object(None).spec), json!({"insecureSkipTLSVerify": false})),
    ] {
        let calls = broker.calls().len();
        world.edit("servicebroker/tls", spec).await;
        world.ready("servicebroker/tls").await;
        assert!(broker.calls().len() > calls);
    }
}

#[tokio::test]
async fn a_bad_entry_is_named_and_the_rest_are_listed() {
    let world = World::new().await;
    world.broker.edit_catalog(|catalog| {
        catalog["services"] = json!([service("planless", &[]), catalog["services"][0], service("zz", &["tiny"])]);
        catalog["services"][1]["plans"][1]["free"] = json!("maybe");
    });
    let broker = world.relist().await;
    let skipped = broker["status"]["skippedEntries"].to_string();
    assert!(holds(&broker, "Ready") && skipped.contains("planless") && skipped.contains("large"), "{broker:#}");
    // A plan that is still offered, though garbled, is not taken for removed.
    wait_for_names(&world, &[&world.name, "zz", "large", "small", "tiny"]).await;
}

#[tokio::test]
async fn restrictions_filter_the_catalog_and_a_change_to_them_takes_effect() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.broker.edit_catalog(|catalog| {
        catalog["services"] = json!([service("a", &["free", "paid"]), service("b", &["other"])]);
        catalog["services"][0]["plans"][1]["free"] = json!(false);
    });
    world.register(json!({"catalogRestrictions": {"servicePlan": ["spec.free=true"]}})).await;
    wait_for_names(&world, &["a", "b", "free", "other"]).await;
    let restrictions = json!({"serviceClass": ["spec.externalName notin (b)"], "servicePlan": null});
    world.edit(&world.broker_object(), json!({"catalogRestrictions": restrictions})).await;
    wait_for_names(&world, &["a", "free", "paid"]).await;
}

#[tokio::test]
async fn what_leaves_the_catalog_serves_its_instances_and_goes_with_the_last() {
    for_each(Scope::BOTH, async |scope| {
        let world = World::unregistered(scope).await;
        world.register(json!({})).await;
        world.provision(json!({})).await;
        let marked = async |removed: bool| {
            for object in [world.class_object(), world.plan_object("small")] {
                let is_so = |found: &Value| (found["status"]["removedFromBrokerCatalog"] == true) == removed;
                world.wait_for(&object, "is marked as it should be", is_so).await;
            }
        };
        for services in [json!([]), json!([service(&world.name, &["small"])]), json!([])] {
            world.broker.set_catalog(json!({"services": services}));
            world.relist().await;
            marked(services == json!([])).await;
            world.wait_gone(&world.plan_object("large")).await;
        }
        // Admission refuses it, unless its cache trails; then the controller has to.
        if world.try_create(world.instance("late", json!({}))).await.is_ok() {
            world.stalled("serviceinstance/late", "").await;
            world.remove("serviceinstance/late").await;
        }
        world.update(json!({"parameters": {"size": 2}})).await;
        world.bind(json!({})).await;
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        wait_for_names(&world, &[]).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Update, Op::Bind, Op::Unbind, Op::Deprovision]);
    })
    .await;
}

#[tokio::test]
async fn a_class_that_a_person_made_is_left_alone() {
    let world = World::new().await;
    let spec = merged(
        world.get(&world.class_object()).await["spec"].take(),
        json!({"externalName": "mine", "externalID": "my-own-id"}),
    );
    let made = world.create(json!({"kind": "ServiceClass", "metadata": {"name": "mine"}, "spec": spec})).await;
    world.relist().await;
    assert_eq!(world.get("serviceclass/mine").await, made);
}

#[tokio::test]
async fn a_limit_outlasts_a_plans_absence_from_the_catalog() {
    let world = World::unregistered(Scope::Cluster).await;
    world.register(json!({})).await;
    let (large, limit) = (world.plan_object("large"), json!({"matchLabels": {"tier": "gold"}}));
    world.edit(&large, json!({"namespaceSelector": limit})).await;
    world.broker.set_catalog(json!({"services": []}));
    world.relist().await;
    world.wait_gone(&world.plan_object("small")).await;

    world.broker.set_catalog(json!({"services": [service(&world.name, &["small", "large"])]}));
    world.relist().await;
    let plan =
        world.wait_for(&large, "is offered again", |plan| plan["status"]["removedFromBrokerCatalog"] != true).await;
    assert_eq!(plan["spec"]["namespaceSelector"], limit);
}
