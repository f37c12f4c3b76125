//! Catalog fields of the wrong type, and error bodies of other shapes than the specification's.

use super::*;

#[tokio::test]
async fn a_catalog_field_of_the_wrong_type_is_reported() {
    let world = World::offering(|service| {
        service["tags"] = json!("sql");
        let plan = &mut service["plans"][0];
        plan["schemas"] = json!({"service_instance": {"create": {"parameters": r#"{"type": "object"}"#}}});
        plan["maximum_polling_duration"] = json!("60");
    })
    .await;
    let skipped = world.get(&world.broker_object()).await["status"]["skippedEntries"].to_string();
    for field in ["`tags`", "`schemas.service_instance.create.parameters`", "`maximum_polling_duration`"] {
        assert!(skipped.contains(field), "{field} in {skipped}");
    }
    world.event("`tags`").await;
    let is_flagged = |plan: &Value| plan["status"]["schemaErrors"].to_string().contains("is a string");
    world.wait_for(&world.plan_object("small"), "names its schema", is_flagged).await;

    let order = merged(world.instance("db", json!({})), json!({"apiVersion": catalog_api::API_VERSION}));
    let warns = async || {
        let applied = world.apply(&order).args("--dry-run=server").await;
        applied.stderr.contains("not checked") && applied.stderr.contains("is a string")
    };
    eventually("admission warns of the schema", warns).await;
    world.provision(json!({"parameters": {"size": 1}})).await;

    world.broker.set_catalog(json!({"services": [catalog_tests::broker::service(&world.name, &["small"])]}));
    assert!(world.relist().await["status"]["skippedEntries"].is_null());
    world.wait_for(&world.plan_object("small"), "has no schema error", |plan| !is_flagged(plan)).await;
}

#[tokio::test]
async fn a_refusal_keeps_its_text_and_hides_secrets_whatever_its_shape() {
    let bodies = [
        r#"{"error": {"code": 7, "message": "s3cr&t-pä is too weak"}}"#,
        r#"{"status": 400, "error": "Bad Request", "errors": [{"defaultMessage": "s3cr&t-pä is too weak"}]}"#,
        r#"["s3cr&t-pä is too weak"]"#,
        "<html><style>p {}</style><body><p>s3cr&amp;t-p&auml; is\n <b>too weak</b></p></body></html>",
        "[ERROR] s3cr&t-pä is too weak",
    ];
    for_each(bodies, async |body| {
        let world = World::new().await;
        world.put_secret("source", json!({"all": json!({"password": "s3cr&t-pä"}).to_string()})).await;
        world.broker.always(Op::Provision, Script::raw(400, body));
        world.order(json!({"parametersFrom": [{"secretKeyRef": {"name": "source", "key": "all"}}]})).await;
        let refused = world.stalled(INSTANCE, "answered 400").await;
        assert!(says(&refused, "<redacted> is too weak"), "{body} {refused:#}");
    })
    .await;
}
