//! What users of kubectl type without thinking.

use std::process::Stdio;

use catalog_tests::WAIT_TIMEOUT;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

#[tokio::test]
async fn jsonpath_prints_what_kubectl_prints() {
    let desk = Desk::open("jsonpath").await.with_database().await;
    desk.ns.catalog("provision jobs --class queue -p note=<a&b> -p ratio:=0.5 -p list:=[1,null] --wait").await.ok();
    for (names, template) in [
        ("", "{.items[*].metadata.name}"),
        ("", r#"{range .items[*]}{.metadata.name}{"\t"}{.spec.parameters.region}{"\n"}{end}"#),
        ("", r#"{.items[?(@.spec.parameters.region=="eu-west")].metadata.name}"#),
        ("", "{.items[?(@.spec.parameters.note)].metadata['name','absent']}"),
        ("", "{.items[2].metadata.name}"),
        ("jobs", "{.spec.parameters} {.spec.parameters.ratio} {.spec.parameters.list[*]} {.metadata.generation}"),
        ("db", r#"ready: {.status.conditions[?(@.type=="Ready")].status}{.absent.too}"#),
        ("db", r"{.metadata.annotations.servicecatalog\.k8s\.io/external-id-origin}"),
        ("db", "{.spec"),
    ] {
        let format = ["-o", &format!("jsonpath={template}")];
        let ours = desk.ns.catalog("get instances").args(names).args(format).await;
        let theirs = desk.ns.kubectl("get serviceinstances").args(names).args(format).await;
        assert_eq!((&ours.stdout, ours.code), (&theirs.stdout, theirs.code), "{ours}\n{theirs}");
    }
}

#[tokio::test]
async fn objects_are_named_labelled_and_listed_as_in_kubectl() {
    let desk = Desk::open("habits").await.with_database().await;
    let mut session = desk.session();
    session
        .run_all(&[
            "provision jobs --class queue -l team=shop,tier=test --wait",
            "provision jobs --class queue --labels team=other",
            "provision jobs --class queue --labels 'team=a b'",
            "bind instance/jobs --label team=shop --wait",
            "get --no-headers instances -l team=shop",
            "marketplace --no-headers",
            "get instance/db -o name",
            "get $(kubectl catalog get plan mysql/large -o name)",
            "protect $(kubectl get sinstance db -o name)",
            "pause binding/db",
            "unbind binding/db-2",
            "unbind $(kubectl get sbinding -l team=shop -o name) --wait",
            "deprovision instance/jobs --wait",
        ])
        .await;
    session.assert_snapshot("habits");
}

#[tokio::test]
async fn kubectl_knows_short_names_and_wide_columns() {
    let desk = Desk::open("columns").await.with_database().await;
    let listed = desk.ns.kubectl("api-resources --no-headers").await.ok();
    for short in ["sbroker", "csbroker", "sclass", "csclass", "splan", "csplan", "sinstance", "sbinding"] {
        assert_eq!(listed.split([' ', ',', '\n']).filter(|word| *word == short).count(), 1, "{short} in {listed}");
    }
    let id = desk.broker.instances().into_keys().next().unwrap();
    for (kind, cells) in [
        ("sbroker", &["FETCHED", "catalog"][..]),
        ("sclass", &["PLANS", "A relational database"]),
        ("splan", &["FREE", "1.0.0"]),
        ("sinstance", &["acme", "1.0.0", &id, "provisioned"]),
        ("sbinding", &["ISSUED", "Injected"]),
    ] {
        let plain = desk.ns.kubectl(["get", kind]).await.ok();
        let wide = desk.ns.kubectl(["get", kind, "-o", "wide"]).await.ok();
        let header = plain.lines().next().unwrap().trim_end_matches("WARNING").trim_end();
        assert!(header.ends_with("AGE") && !wide.contains("<invalid>"), "{plain}{wide}");
        assert!(cells.iter().all(|cell| wide.contains(cell)), "{cells:?} in\n{wide}");
    }
}

#[tokio::test]
async fn a_watch_prints_each_change_and_ends_with_its_reader() {
    let desk = Desk::open("watch").await.with_database().await;
    let user = desk.ns.user("edit").await;
    let watch = |arguments: &str| {
        let mut command = user.catalog(arguments).into_command();
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        (BufReader::new(process.stdout.take().unwrap()).lines(), process)
    };
    let until = async |lines: &mut tokio::io::Lines<_>, words: &[&str]| {
        let mut read = Vec::<String>::new();
        while !read.last().is_some_and(|line| words.iter().all(|word| line.contains(word))) {
            let line = tokio::time::timeout(WAIT_TIMEOUT, lines.next_line()).await;
            read.push(line.unwrap_or_else(|_| panic!("no {words:?} after {read:#?}")).unwrap().unwrap());
        }
        read
    };
    let (mut instances, mut process) = watch("get instances -w");
    let (mut plans, _plans_process) = watch("get plans --class queue --watch -o name");
    let listed = until(&mut instances, &["db", "Ready"]).await;
    assert_eq!((listed.len(), until(&mut plans, &["standard"]).await.len()), (2, 1));

    desk.ns.catalog("provision q --class queue").await.ok();
    let changes = until(&mut instances, &["q ", "queue", "Ready"]).await;
    assert!(
        changes.iter().all(|row| row.starts_with("q ") && row.find("watch") == listed[0].find("NAMESPACE")),
        "{changes:#?}"
    );
    desk.broker.edit_catalog(|catalog| catalog["services"][1] = service("queue", &["standard", "priority"]));
    desk.ns.catalog("sync broker acme").await.ok();
    assert!(until(&mut plans, &["priority"]).await.iter().all(|name| name.contains("queue")));
    desk.ns.catalog("deprovision q --wait").await.ok();
    until(&mut instances, &["q ", "Deleting"]).await;

    drop(instances);
    desk.ns.kubectl("label serviceinstance db seen=no").await.ok();
    assert!(tokio::time::timeout(WAIT_TIMEOUT, process.wait()).await.unwrap().unwrap().success());
    assert!(user.catalog("get instance/absent -w").await.err().contains("no instance"));
}

#[tokio::test]
async fn a_dry_run_changes_nothing() {
    let desk = Desk::open("dry-runs").await.with_database().await;
    desk.broker.edit_service(|service| service["plans"][0]["maintenance_info"]["version"] = "1.1.0".into());
    for line in ["sync broker acme --wait", "share db default", "provision guarded --class queue --protect --wait"] {
        desk.ns.catalog(line).await.ok();
    }
    let order = json!({
        "serviceClassExternalName": "mysql", "servicePlanExternalName": "small",
        "parameters": {"region": "eu-west"}, "maintenanceInfo": {"version": "1.1.0"},
    });
    crate::admission::until_verdict(&desk.ns, crate::admission::object("ServiceInstance", order), "admitted").await;
    let template = "{range .items[*]}{.metadata['name','generation','labels','annotations','deletionTimestamp']}{end}";
    let state = async || desk.ns.kubectl(["get", "svcat", "-o", &format!("jsonpath={template}")]).await.ok();
    let before = state().await;
    let mut session = desk.session();
    for line in [
        "create class copy --from mysql",
        "deprovision db --unbind --retain --wait",
        "deprovision db --unbind --abandon",
        "deregister acme --wait",
        "install plugin -p links",
        "pause broker acme",
        "protect db",
        "resume instance db",
        "rotate db --wait",
        "share db kube-public",
        "sync broker acme --wait",
        "touch instance db --wait",
        "unbind db --abandon --wait",
        "unprotect guarded",
        "unshare db --revoke --wait",
        "upgrade db",
    ] {
        let traced = desk.ns.catalog(line).args("--dry-run -v 6").current_dir(session.folder()).await;
        assert!(
            traced.success() && !["POST", "PATCH", "DELETE"].iter().any(|verb| traced.stderr.contains(verb)),
            "{traced}"
        );
        session.run(&format!("{line} --dry-run=server")).await.ok();
    }
    assert_eq!(state().await, before);
    session.run("rotate db --every 1ms --dry-run").await.ok();
    session.run("rotate db --every 1ms --dry-run=server").await.err();
    session.assert_snapshot("dry_runs");

    desk.ns.catalog("deregister acme").await.ok();
    session.run("recover broker acme --dry-run=server").await.ok();
    assert!(desk.ns.get("servicebroker/acme").await["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(std::fs::read_dir(session.folder()).unwrap().count(), 0);
}
