use catalog_tests::Sandbox;
use serde_json::json;

/// `resource` is `PLURAL` or `PLURAL/SUBRESOURCE`; of the catalog's group unless it is a Secret or ConfigMap.
pub async fn may(admin: &Sandbox, username: &str, verb: &str, resource: &str, namespace: &str) -> bool {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let group = if resource.contains("service") { "servicecatalog.k8s.io" } else { "" };
    let namespace = if resource.starts_with("cluster") { "" } else { namespace };
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
    let spec = json!({"user": username, "groups": ["system:authenticated"], "resourceAttributes": attributes});
    admin.create(json!({"kind": "SubjectAccessReview", "spec": spec})).await["status"]["allowed"] == true
}

#[tokio::test]
async fn each_built_in_role_gains_only_its_share() {
    let ns = Sandbox::new().await;
    let roles = ["view", "edit", "admin"];
    let users = futures::future::join_all(roles.map(|role| ns.user(role))).await;
    for (verb, resource, allowed) in [
        ("list", "clusterserviceplans", "view edit admin"),
        ("watch", "serviceinstances", "view edit admin"),
        ("create", "serviceinstances", "edit admin"),
        ("delete", "servicebindings", "edit admin"),
        ("create", "servicebrokers", "edit admin"),
        ("adopt", "serviceinstances", "admin"),
        ("adopt", "servicebindings", "admin"),
        ("create", "clusterservicebrokers", ""),
        ("patch", "clusterserviceclasses", ""),
        ("patch", "clusterserviceplans", ""),
        ("create", "serviceclasses", ""),
        ("update", "serviceplans", ""),
        ("patch", "serviceinstances/status", ""),
        ("update", "servicebindings/status", ""),
        ("patch", "servicebrokers/status", ""),
    ] {
        for (role, user) in roles.iter().zip(&users) {
            let granted = may(&ns, &user.username, verb, resource, &ns.name).await;
            assert_eq!(granted, allowed.contains(role), "{role}: {verb} {resource}");
        }
    }
}

#[tokio::test]
async fn any_user_may_browse_the_marketplace_and_no_more() {
    let ns = Sandbox::new().await;
    assert!(may(&ns, "newcomer", "list", "clusterserviceclasses", "").await);
    assert!(!may(&ns, "newcomer", "list", "serviceinstances", &ns.name).await);
}

#[tokio::test]
async fn the_servers_hold_no_right_that_they_do_not_need() {
    let ns = Sandbox::new().await;
    for (account, verb, resource) in [
        ("webhook", "get", "secrets"),
        ("webhook", "patch", "serviceinstances"),
        ("controller-manager", "delete", "serviceinstances"),
        ("controller-manager", "create", "servicebindings"),
        ("controller-manager", "create", "configmaps"),
    ] {
        let username = format!("system:serviceaccount:catalog:service-catalog-{account}");
        assert!(may(&ns, &username, "list", "serviceinstances", &ns.name).await, "{username} is not the chart's");
        assert!(!may(&ns, &username, verb, resource, &ns.name).await, "{account} may {verb} {resource}");
    }
}
