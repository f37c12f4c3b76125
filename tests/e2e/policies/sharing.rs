use super::*;

#[tokio::test]
async fn a_class_that_is_not_shareable_takes_no_new_shares_unless_an_admin_allows_it() {
    let platform = Platform::open().await;
    let [first, second, third] = [(); 3].map(|()| platform.cluster.sandbox());
    let (first, second, third) = (first.await.name, second.await.name, third.await.name);
    platform.provision(json!({})).await;
    platform.team.catalog(["share", "db", &first, &second]).await.ok();
    let paused = json!({"metadata": {"annotations": {keys::PAUSED: "true"}}, "spec": {"sharedWith": {}}});
    platform.create(with(platform.instance("late", json!({})), paused)).await;

    platform.broker.edit_service(|service| service["metadata"] = json!({"shareable": false}));
    platform.relist().await;
    let shared = platform.manifest("new", json!({"sharedWith": {"matchLabels": {"a": "b"}}}));
    until_verdict(&platform.team, shared.clone(), "is not shareable").await;
    assert!(platform.team.catalog(["share", "db", &third]).await.err().contains("is not shareable"));
    platform.team.catalog(["unshare", "db", &second]).await.ok();
    platform.in_namespace(&first).await.catalog(format!("bind {}/db --wait", platform.name)).await.ok();
    platform.annotate(&instance("late"), "paused", Value::Null).await;
    platform.stalled(&instance("late"), "is not shareable").await;

    platform.annotate(&platform.class_object(), "shareable", json!("true")).await;
    platform.relist().await;
    until_verdict(&platform.team, shared, "admitted").await;
    platform.ready(&instance("late")).await;
    platform.remove(&instance("late")).await;
}

#[tokio::test]
async fn a_directory_has_only_the_start_of_a_long_name() {
    let name = "p".repeat(1000);
    let platform = Platform::offering(|service| service["plans"][1]["name"] = name.clone().into()).await;
    let reports = platform.cluster.sandbox().await;
    platform.provision(on_plan(&name)).await;
    platform.team.catalog(["share", "db", &reports.name]).await.ok();
    let own = |directory: &Value| {
        let mut entries = directory["spec"]["instances"].as_array().into_iter().flatten();
        entries.find(|entry| entry["namespace"] == *platform.name).cloned()
    };
    let directory = reports.wait_for("servicedirectory/shared", "lists it", |it| own(it).is_some()).await;
    assert_eq!(own(&directory).unwrap()["plan"], format!("{}...", &name[..100]));
}

#[tokio::test]
async fn other_namespaces_list_what_is_shared_and_bind_with_the_owners_parameters() {
    let schema = json!({"type": "object", "properties": {"role": {"enum": ["reader", "writer"]}}});
    let platform = Platform::offering(|service| {
        service["plans"][0]["schemas"] = json!({"service_binding": {"create": {"parameters": schema}}});
        service["plans"][0]["binding_rotatable"] = true.into();
    })
    .await;
    let (reports, outsider) = (platform.cluster.sandbox().await.user("edit").await, platform.cluster.sandbox().await);
    let own = format!("{}/db", platform.name);
    let lists = async |user: &Sandbox| user.catalog("get shared -o name").await.ok().lines().any(|line| line == own);
    platform.provision(json!({})).await;
    platform.team.catalog(["share", "db", &reports.name]).await.ok();
    eventually("it is listed", || lists(&reports)).await;
    assert!(!lists(&outsider).await);
    assert!(reports.kubectl("delete servicedirectory shared").await.err().contains("forbidden"));
    reports.catalog(["bind", &own, "--name", "early", "-p", "role=writer", "--wait"]).await.ok();

    assert!(
        platform
            .team
            .catalog("share db --bind-param role=admin")
            .await
            .err()
            .contains("spec.sharedBindingParameters.role")
    );
    platform.team.catalog("share db --bind-param role=reader").await.ok();
    eventually("the directory says so", || async {
        reports.catalog("get shared").await.ok().contains("fixed by the owner")
    })
    .await;
    let writer = crate::admission::binding(
        "db",
        json!({"instanceRef": {"namespace": platform.name}, "parameters": {"role": "writer"}}),
    );
    until_verdict(&reports, writer, "owner has fixed the parameters").await;
    reports.catalog(["bind", &own, "--wait"]).await.ok();
    reports.catalog("rotate early --wait").await.ok();
    platform.team.catalog("bind db -p role=writer --wait").await.ok();
    let binds = platform.broker.calls_of(Op::Bind);
    assert_eq!(
        Vec::from_iter(binds.iter().map(|call| &call.body["parameters"]["role"])),
        ["writer", "reader", "reader", "writer"]
    );
    assert!(binds[2].body["predecessor_binding_id"].is_null());

    platform.team.catalog("unshare db").await.ok();
    eventually("it is no longer listed", || async { !lists(&reports).await }).await;
}
