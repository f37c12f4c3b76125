use super::*;

/// A user with just the verbs that the how-to gives an approver.
async fn approver(platform: &Platform) -> Sandbox {
    let rule = json!({"apiGroups": [catalog_api::GROUP], "resources": ["serviceinstances"], "verbs": ["get", "list", "watch", "patch", "approve"]});
    platform.create(json!({"kind": "ClusterRole", "metadata": {"name": platform.name}, "rules": [rule]})).await;
    platform.user(&platform.name).await
}

/// Waits for a request other than `earlier`, and gives its id.
async fn pending(platform: &Platform, object: &str, earlier: &str) -> String {
    let is_new = |it: &Value| {
        is_observed(it)
            && it["status"]["approval"]["state"] == "Pending"
            && it["status"]["approval"]["requestID"] != earlier
    };
    let found = platform.wait_for(object, "has a new request", is_new).await;
    assert_eq!(condition(&found, "Reconciling")["reason"], "WaitingForApproval");
    found["status"]["approval"]["requestID"].as_str().unwrap().into()
}

#[tokio::test]
async fn an_order_and_each_change_wait_for_an_approval_of_exactly_that_request() {
    let platform = Platform::open().await;
    let (team, approver) = (&platform.team, approver(&platform).await);
    platform.enforce(json!({"requireApproval": true})).await;
    platform.put_secret("admin", json!({"password": "first-password"})).await;
    let from = json!([{"secretKeyRef": {"name": "admin", "key": "password"}, "path": "password"}]);
    let manifest = platform.manifest("db", json!({"parameters": {"size": 1}, "parametersFrom": from}));
    assert!(team.apply(&manifest).await.stderr.contains("wait for approval"));
    let first = pending(&platform, INSTANCE, "").await;
    assert!(approver.catalog("get approvals").await.ok().contains(&first));
    for user in [team, &platform.user("admin").await] {
        assert!(user.catalog("approve db").await.err().contains("you lack the verb \"approve\""));
    }

    // A new value in the Secret makes a new request.
    platform.patch("secret/admin", json!({"stringData": {"password": "second-password"}})).await;
    let second = pending(&platform, INSTANCE, &first).await;
    assert!(approver.catalog(format!("approve db --request {first}")).await.err().contains("has changed"));
    assert_eq!(platform.changes(), []);
    let shown = approver.catalog(format!("approve db --request {second} --wait")).await.ok();
    assert!(
        shown.contains("+ parameters.size: 1") && shown.contains("10.00 USD/month") && shown.contains(&team.username),
        "{shown}"
    );
    assert_eq!(
        platform.broker.calls_of(Op::Provision)[0].body["parameters"],
        json!({"size": 1, "password": "second-password"})
    );
    assert_eq!(platform.get(INSTANCE).await["status"]["approval"]["decidedBy"], approver.username);
    platform.event(&format!("approved by \\\"{}", approver.username)).await;
    assert_eq!(team.kubectl("diff -f -").stdin(manifest.to_string()).await.ok(), "");
    assert!(!(shown + &platform.all_that_shows().await).contains("-password"));

    // None of these changes the plan or a parameter.
    team.catalog("touch instance db --wait").await.ok();
    team.catalog("update db --deletion-policy retain --wait").await.ok();
    platform.release("2.0.0").await;
    team.catalog("upgrade db").await.ok();
    let calls = platform.changes().len();

    team.catalog("update db --plan large").await.ok();
    let change = pending(&platform, INSTANCE, &second).await;
    assert!(approver.catalog("deny db").await.err().contains("--reason"));
    approver.catalog(["deny", "db", "--reason", "Not this quarter"]).await.ok();
    platform.stalled(INSTANCE, "Not this quarter").await;
    assert_eq!(platform.changes().len(), calls);
    approver.catalog("approve db --wait").await.ok();

    // An approval is used up, even if the same change is asked for again.
    platform.enforce(json!({"requireApproval": true, "plans": [{"class": platform.name, "plan": "large"}]})).await;
    team.catalog("update db --plan small --wait").await.ok();
    team.catalog("update db --plan large").await.ok();
    pending(&platform, INSTANCE, &change).await;
    team.catalog("update db --plan small --wait").await.ok();
    assert_eq!(platform.changes().len(), calls + 2);
}

#[tokio::test]
async fn an_approval_cannot_be_forged_copied_or_put_in_a_manifest() {
    let platform = Platform::open().await;
    platform.enforce(json!({"requireApproval": true})).await;
    platform.team.create(platform.instance("original", json!({}))).await;
    pending(&platform, &instance("original"), "").await;
    platform.catalog("approve original --wait").await.ok();
    let signed = platform.get(&instance("original")).await["metadata"]["annotations"][keys::DECISION].clone();
    platform.remove(&instance("original")).await;

    let annotated = |key: &str, value: &Value| json!({"metadata": {"annotations": {key: value}}});
    let created =
        platform.team.create(with(platform.instance("original", json!({})), annotated(keys::DECISION, &signed))).await;
    assert!(created["metadata"]["annotations"][keys::DECISION].is_null());
    let (object, id) = (instance("original"), pending(&platform, &instance("original"), "").await);
    let mut forged: Value = serde_json::from_str(signed.as_str().unwrap()).unwrap();
    forged["requestID"] = id.clone().into();
    let patched = platform.team.patch(&object, annotated(keys::DECISION, &forged.to_string().into())).await;
    assert!(patched["metadata"]["annotations"][keys::DECISION].is_null());

    // A GitOps tool has every verb, and applies whatever a team commits.
    let decision = json!({"requestID": id, "approved": true}).to_string();
    let from_git = with(platform.manifest("original", json!({})), annotated(keys::DECIDE, &decision.into()));
    for flags in ["", "--server-side"] {
        assert!(platform.apply(&from_git).args(flags).await.err().contains("only kubectl catalog sets this"));
    }

    // Nor does it help to write the annotation while no webhook looks.
    for (round, value) in [signed, forged.to_string().into()].iter().enumerate() {
        let patch = with(annotated(keys::DECISION, value), json!({"spec": {"updateRequests": round + 1}}));
        platform.patch_unchecked(&object, &patch.to_string()).await;
        assert_eq!(pending(&platform, &object, "").await, id);
    }
    // Adopting an id that the broker lacks would create a service.
    let restored = json!({"metadata": {"annotations": {keys::ORIGIN: "generated"}}, "spec": {"externalID": "made-up"}});
    platform.user("admin").await.create(with(platform.instance("restored", json!({})), restored)).await;
    pending(&platform, &instance("restored"), "").await;
    // Nor does an approval of a new service cover the adoption of an existing one.
    platform
        .patch(&object, json!({"metadata": {"annotations": {keys::ADOPT: "true"}}, "spec": {"externalID": "retained"}}))
        .await;
    pending(&platform, &object, &id).await;
    assert!(platform.catalog("approve original --dry-run").await.ok().contains("retained (takes over"));
    assert_eq!(platform.changes(), [Op::Provision, Op::Deprovision]);
}
