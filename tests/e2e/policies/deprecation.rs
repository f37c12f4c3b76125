use super::*;

#[tokio::test]
async fn a_deprecated_plan_shows_everywhere_and_past_its_deadline_takes_no_new_orders() {
    let platform = Platform::open().await;
    let (team, mut transcript) = (&platform.team, platform.transcript());
    platform.provision(json!({})).await;
    platform.provision_as("other", on_plan("large")).await;
    let deprecate = |deadline: &str| {
        let terms = json!({"message": "Moving to v2", "replacement": "large", "deadline": deadline});
        platform.enforce(json!({"plans": [{"class": platform.name, "plan": "small"}], "deprecated": terms}))
    };
    deprecate("2999-06-01").await;
    transcript.create("Before the deadline", team, platform.manifest("new", json!({}))).await;
    assert!(holds(&platform.wait_condition(INSTANCE, "Deprecated", "True").await, "Ready"));
    platform.event("Moving to v2").await;
    assert!(team.kubectl(["get", INSTANCE]).await.ok().contains("PlanDeprecated"));
    assert!(team.catalog("get instance db").await.ok().contains("Ready,Deprecated"));
    let marketplace = team.catalog(["marketplace", "--broker", &platform.name]).await;
    assert!(
        marketplace.stdout.contains("large, small (deprecated)")
            && marketplace.stderr.contains("use \"large\" instead")
    );
    let doctor = team.catalog("doctor").await.stdout;
    assert!(doctor.contains(&format!("(Moving to v2). It has 1 instance: {}/db", platform.name)), "{doctor}");

    let paused = json!({"metadata": {"annotations": {keys::PAUSED: "true"}}});
    platform.create(with(platform.instance("late", json!({})), paused)).await;
    deprecate("2020-06-01").await;
    transcript.create("Past the deadline", team, platform.manifest("new", json!({}))).await;
    transcript.patch("A move to it", team, "ServiceInstance/other", json!({"spec": on_plan("small")})).await;
    insta::assert_snapshot!(transcript);
    platform.annotate(&instance("late"), "paused", Value::Null).await;
    platform.stalled(&instance("late"), "takes no new orders after 2020-06-01").await;

    team.catalog("update db -p size=2 --wait").await.ok();
    team.catalog("update db --plan large --wait").await.ok();
    platform.wait_for(INSTANCE, "is not deprecated", |it| !holds(it, "Deprecated")).await;
    assert_eq!(platform.changes(), [Op::Provision, Op::Provision, Op::Update, Op::Update]);
}
