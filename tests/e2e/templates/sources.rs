//! Where a chart comes from, and what happens when that source fails.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{
    charts::{spec, update},
    repository::{Repository, digest, package},
    *,
};

/// Applies the template, and does not wait for it.
async fn applied(chart: Value) -> Sandbox {
    let ns = sandbox().await;
    ns.grant_template_account().await;
    ns.create(ns.template(spec(chart))).await;
    ns
}

async fn stored_archives(ns: &Sandbox) -> usize {
    let selector = format!("servicecatalog.k8s.io/chart-of-template={}", ns.name);
    ns.cluster.kubectl(format!("get secrets -n catalog -l {selector} -o name")).await.ok().lines().count()
}

#[tokio::test]
async fn a_repository_and_a_registry_take_a_login_from_a_secret() {
    let repository = Repository::start().await;
    repository.served.lock().login = Some("reader:hunter2hunter2");
    let docker = json!({"auths": {&repository.address: {"auth": BASE64_STANDARD.encode("reader:hunter2hunter2")}}});
    let (basic, oci) =
        (json!({"username": "reader", "password": "hunter2hunter2\n"}), format!("oci://{}/charts", repository.address));
    let sources = [
        (repository.url(), basic.clone()),
        (oci.clone(), basic),
        (oci, json!({".dockerconfigjson": docker.to_string()})),
    ];
    let order = async |(url, login): (String, Value)| {
        let mut chart = repository.chart(json!({}));
        json_patch::merge(&mut chart, &json!({"repository": url, "plainHTTP": true, "loginSecret": {"name": "wrong"}}));
        let ns = sandbox().await;
        ns.grant_template_account().await;
        let wrong = json!({"username": "reader", "password": "wrong-password"});
        ns.create(json!({"kind": "Secret", "metadata": {"name": "wrong"}, "stringData": wrong})).await;
        ns.create(ns.template(spec(chart.clone()))).await;
        let refused = wait_until_it_says(&ns, &template_of(&ns), "401").await;
        assert!(!refused["status"].to_string().contains("wrong-password"));
        ns.create(json!({"kind": "Secret", "metadata": {"name": "login"}, "stringData": login})).await;
        // The template keeps its version.
        chart["loginSecret"]["name"] = json!("login");
        ns.patch(&template_of(&ns), json!({"spec": {"resources": spec(chart)["resources"]}})).await;
        ns.wait_ready(&template_of(&ns)).await;
        provision(&ns, json!({})).await;
    };
    futures::future::join_all(sources.map(order)).await;
}

#[tokio::test]
async fn a_chart_in_a_config_map_is_checked_and_stored_until_its_template_is_deleted() {
    let ns = applied(json!({"configMap": {"name": "charts"}, "name": "careless", "version": "1.0.0"})).await;
    let (archive, other) = (package("1.0.0", "first").await, package("2.0.0", "first").await);
    let data = |archive: &[u8]| json!({"careless-1.0.0.tgz": BASE64_STANDARD.encode(archive)});
    ns.create(json!({"kind": "ConfigMap", "metadata": {"name": "charts"}, "binaryData": data(&other)})).await;
    wait_until_it_says(&ns, &template_of(&ns), r#"its archive holds chart "careless" "2.0.0""#).await;
    ns.patch("configmap/charts", json!({"binaryData": data(&archive)})).await;
    assert_eq!(ns.wait_ready(&template_of(&ns)).await["status"]["charts"][0]["digest"], digest(&archive));
    remove(&ns, "configmap/charts").await;
    provision(&ns, json!({})).await;
    remove(&ns, DB).await;
    assert_eq!(stored_archives(&ns).await, 1);
    remove(&ns, &template_of(&ns)).await;
    assert_eq!(stored_archives(&ns).await, 0);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_repository_that_is_down_harms_no_instance_and_an_upgrade_waits_for_it() {
    let repository = Repository::start().await;
    let ns = offering(spec(repository.chart(json!({})))).await;
    provision(&ns, json!({})).await;
    let secret = ns.secret("db").await;
    repository.served.lock().is_down = true;
    update(&ns, json!({"note": "changed"})).await;

    let mut next = spec(repository.chart(json!({})));
    (next["version"], next["resources"][0]["chart"]["version"]) = (json!("2.0.0"), json!("1.1.0"));
    ns.patch(&template_of(&ns), json!({"spec": next})).await;
    let reason =
        format!("cannot get chart careless 1.1.0 from {0}: failed to fetch {0}/index.yaml : 503", repository.url());
    wait_until_it_says(&ns, &template_of(&ns), &reason).await;
    ns.delete("secret/db").await;
    ns.wait_for("secret/db", "is put back", |_| true).await;
    assert_eq!(ns.secret("db").await, secret);

    eventually("the upgrade is on offer", || async {
        ns.catalog("upgrade db").await.stdout.contains("db").then_some(())
    })
    .await;
    wait_until_it_says(&ns, DB, &reason).await;
    repository.served.lock().is_down = false;
    wait_until_it_says(&ns, &template_of(&ns), "the repository's index has no such chart and version").await;
    repository.publish("1.1.0", "second").await;
    ns.wait_ready(DB).await;
    assert_eq!(ns.secret("db").await, secret);
    drop(repository);
    remove(&ns, DB).await;
    assert_eq!(made(&ns).await, [""; 0]);
}

#[tokio::test]
async fn other_bytes_under_the_same_version_are_reported_and_not_used() {
    let repository = Repository::start().await;
    let ns = offering(spec(repository.chart(json!({})))).await;
    provision(&ns, json!({})).await;
    let (recorded, secret) =
        (ns.get(&template_of(&ns)).await["status"]["charts"][0]["digest"].take(), ns.secret("db").await);
    let changed = repository.publish("1.0.0", "replaced").await;
    // An update has the source compared again, at most every few seconds.
    let warning = eventually("the template warns", || async {
        ns.catalog("touch instance db").await.ok();
        ns.wait_ready(DB).await;
        ns.get(&template_of(&ns)).await["status"]["charts"][0]["warning"].as_str().map(String::from)
    });
    assert!(
        warning
            .await
            .ends_with(&format!("other bytes under this version; to use them, set the chart's digest to {changed}"))
    );
    assert_eq!(ns.wait_ready(&template_of(&ns)).await["status"]["charts"][0]["digest"], recorded);

    // The instance's own record of the digest holds when the stored archive is lost.
    ns.cluster
        .kubectl(format!("delete secrets -n catalog -l servicecatalog.k8s.io/chart-of-template={}", ns.name))
        .await
        .ok();
    ns.patch(DB, json!({"spec": {"parameters": {"size": 2}}})).await;
    wait_until_it_says(&ns, DB, &format!("its digest was {}, and is now {changed}", recorded.as_str().unwrap())).await;
    assert_eq!(ns.secret("db").await, secret);

    let mut pinned = repository.chart(json!({}));
    pinned["digest"] = recorded;
    let other = applied(pinned).await;
    wait_until_it_says(&other, &template_of(&other), &format!("its archive has the digest {changed}, not")).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_repository_that_never_answers_holds_up_no_other() {
    let (silent, working) = tokio::join!(Repository::start(), Repository::start());
    silent.served.lock().never_answers = true;
    let waiting = applied(silent.chart(json!({}))).await;
    wait_until_it_says(&waiting, &template_of(&waiting), "fetching chart careless 1.0.0").await;
    provision(&offering(spec(working.chart(json!({})))).await, json!({})).await;
    wait_until_it_says(&waiting, &template_of(&waiting), "Helm did not finish in 30s").await;
    remove(&waiting, &template_of(&waiting)).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_broker_with_no_helm_says_which_value_to_set() {
    let (repository, cluster) = tokio::join!(Repository::start(), Cluster::builder().start());
    let ns = cluster.sandbox().await;
    ns.grant_template_account().await;
    ns.create(ns.template(spec(repository.chart(json!({}))))).await;
    wait_until_it_says(&ns, &template_of(&ns), "install the catalog with broker.withHelm=true").await;
}
