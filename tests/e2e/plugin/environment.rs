//! Which keys of a Secret `exec` puts in a program's environment.

use super::*;

#[tokio::test]
async fn a_broker_sets_credentials_and_nothing_else_unless_the_user_allows_it() {
    let desk = Desk::open("environment").await;
    let wanted = ["uri", "password", "PGPASSWORD", "DATABASE_URL", "jdbcUrl"];
    let unwanted = ["MANPAGER", "npm_config_script_shell", "Https_Proxy", "PIP_INDEX_URL", "SSL_CERT_FILE", "flavour"];
    let keys = wanted.iter().chain(&unwanted).chain(&["old", "ssh_command", "ledger-dsn"]);
    let credentials = Value::Object(keys.map(|key| (key.to_string(), json!("from-broker"))).collect());
    desk.broker.always(Op::Bind, Script::normal().with("credentials", credentials));
    desk.ns.catalog("provision jobs --class queue --wait").await.ok();
    let spec = json!({
        "instanceRef": {"name": "jobs"},
        "secretTransforms": [{"renameKey": {"from": "old", "to": "LEDGER_LOCATION"}}],
        "secretTemplate": {"data": {"LEDGER_DSN": "from-author"}},
    });
    let kind = "ServiceBinding";
    let version = "servicecatalog.k8s.io/v1beta1";
    desk.ns.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "jobs"}, "spec": spec})).await;
    desk.ns.wait_ready("servicebinding/jobs").await;

    let run = async |flags: &str| desk.ns.catalog(format!("exec jobs {flags} -- env")).await;
    let has = |output: &catalog_tests::Output, line: &str| output.stdout.lines().any(|each| each == line);
    let is_set = |output: &catalog_tests::Output, name: &str| has(output, &format!("{name}=from-broker"));

    let plain = run("").await;
    for name in unwanted {
        assert!(!is_set(&plain, name) && plain.stderr.contains(name), "{name}: {}", plain.stderr);
    }
    for name in wanted.into_iter().chain(["LEDGER_LOCATION"]) {
        assert!(is_set(&plain, name), "{name}: {}", plain.stderr);
    }
    assert!(plain.stderr.contains("--allow") && !plain.stderr.contains("from-broker"), "{}", plain.stderr);

    let allowed = run("--allow flavour").await;
    assert!(is_set(&allowed, "flavour") && !is_set(&allowed, "MANPAGER"));
    let prefixed = run("--prefix GIT_ --upper").await;
    assert!(is_set(&prefixed, "GIT_PASSWORD") && !is_set(&prefixed, "GIT_SSH_COMMAND"));
    assert!(has(&run("--upper --allow LEDGER_DSN").await, "LEDGER_DSN=from-author"));
}
