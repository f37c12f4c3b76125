use catalog_api::keys;
use catalog_tests::broker::Op;
use serde_json::{Value, json};

use super::{Shop, annotated, binding, named, order, until_verdict, user_without_secrets, with};

fn small(parameters: Value) -> Value {
    order("db", "small", json!({ "parameters": parameters }))
}

#[tokio::test]
async fn a_new_instance_is_held_against_the_create_schema() {
    let shop = Shop::open().await;
    let (ns, mut log) = (&shop.ns, shop.transcript());
    let valid = json!({"region": "eu-west"});
    let from =
        |entries: Value| with(small(json!({"backup": {"hour": 3}})), json!({"spec": {"parametersFrom": entries}}));
    let secret = json!({"name": "settings", "key": "all"});
    let adopted = with(annotated(keys::ADOPT, "true"), json!({"spec": {"externalID": ns.name}}));
    let deep = (0..70).fold(json!(1), |inner, _| json!({ "a": inner }));
    for (case, object) in [
        ("valid", small(valid.clone())),
        ("a required one is missing", order("db", "small", json!({}))),
        (
            "every fault at once",
            small(json!({"region": "eu-wets", "replicas": "3", "user": "admin", "backup": {"hour": 24, "huor": 1}})),
        ),
        ("a format and a near miss", small(json!({"region": "eu-west", "contact": "nobody", "replica": 3}))),
        ("a broken schema", order("legacy", "", json!({"parameters": {"any": 1}}))),
        ("an adopted service", with(small(json!({})), adopted)),
        ("not an object", small(json!("region=eu-west"))),
        ("too deep", small(with(valid.clone(), deep))),
        ("too large", small(with(valid.clone(), json!({"notes": "x".repeat(300_000)})))),
        ("a source may supply the rest", from(json!([{"secretKeyRef": secret}]))),
        (
            "a source cannot mend an inline fault",
            with(from(json!([{"secretKeyRef": secret}])), json!({"spec": {"parameters": {"replicas": true}}})),
        ),
        ("a path supplies one value", from(json!([{"configMapKeyRef": secret, "path": "region"}]))),
        ("too many sources", from((0..65).map(|n| json!({"secretKeyRef": secret, "path": format!("p{n}")})).collect())),
        ("a path supplies no other", from(json!([{"secretKeyRef": secret, "path": "user"}]))),
        (
            "bad sources",
            from(json!([
                {},
                {"secretKeyRef": {"key": "a b"}},
                {"secretKeyRef": secret, "path": "a..b"},
                {"secretKeyRef": secret, "path": "backup.hour"},
                {"secretKeyRef": secret},
                {"secretKeyRef": secret},
            ])),
        ),
        ("nothing to watch", with(small(valid), json!({"spec": {"watchParametersFromChanges": true}}))),
    ] {
        log.create(case, ns, object).await;
    }
    let sources = from(json!([{"secretKeyRef": secret}, {"configMapKeyRef": secret}]));
    log.create("sources that the user may not read", &user_without_secrets(ns).await, sources.clone()).await;
    log.create("sources that the user may read", &ns.user("edit").await, sources).await;

    let defaults = |values: Value| json!({"spec": {"defaultProvisionParameters": values}});
    log.patch("a default that does not fit", ns, "ServicePlan/db-small", defaults(json!({"replicas": 1.5}))).await;
    ns.patch("serviceclass/db", defaults(json!({"region": "us-east", "backup": {"hour": 99}}))).await;
    ns.patch("serviceplan/db-small", defaults(json!({"backup": {"hour": 3}}))).await;
    until_verdict(ns, order("db", "small", json!({})), "admitted").await;
    insta::assert_snapshot!(log);
}

#[tokio::test]
async fn an_update_and_a_binding_have_schemas_of_their_own() {
    let shop = Shop::open().await;
    let (ns, mut log) = (&shop.ns, shop.transcript());
    shop.provision("db", small(json!({"region": "eu-west"}))).await;
    let change = |parameters: Value| json!({"spec": {"parameters": parameters}});
    for (case, parameters) in [
        ("a create-only parameter stays", json!({"replicas": 2})),
        ("a create-only parameter changes", json!({"region": "us-east"})),
        ("a fault in what changes", json!({"backup": {"hour": 24}})),
    ] {
        log.patch(case, ns, "ServiceInstance/db", change(parameters)).await;
    }
    log.create("a valid binding", ns, binding("db", json!({"parameters": {"role": "reader"}}))).await;
    log.create("a fault in a binding", ns, binding("db", json!({"parameters": {"role": "Reader"}}))).await;

    ns.create(with(named("held", small(json!({"region": "eu-west"}))), annotated(keys::PAUSED, "true"))).await;
    log.patch(
        "before the broker has it, anything may change",
        ns,
        "ServiceInstance/held",
        change(json!({"region": "us-east"})),
    )
    .await;
    insta::assert_snapshot!(log);

    ns.patch("serviceinstance/db", change(json!({"replicas": 2}))).await;
    assert_eq!(shop.broker.wait_for_call(Op::Update, 1).await.body["parameters"], json!({"replicas": 2}));
}

#[tokio::test]
async fn kubectl_lists_the_faults_of_the_manifest_as_it_was_written() {
    let shop = Shop::open().await;
    let manifest = "
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata: {name: orders}
spec:
  serviceClassExternalName: db
  servicePlanExternalName: small
  parameters:
    region: eu-wets
    replicas:
";
    let expected = r#"The ServiceInstance "orders" is invalid: 
* spec.parameters.region: must be one of "eu-west", "us-east", not "eu-wets" (did you mean "eu-west"?)
* spec.parameters.replicas: must be an integer, not null"#;
    assert_eq!(shop.ns.apply(manifest).await.err().trim(), expected);

    let mended = manifest.replace("eu-wets", "eu-west").replace("replicas:", "replicas: 2");
    shop.ns.apply(mended).args("--dry-run=server").await.ok();
    assert!(shop.ns.list("serviceinstance").await.is_empty());
}
