//! From an order to its end.

use super::terminal::Terminal;
use super::*;

#[tokio::test]
async fn a_service_is_ordered_used_changed_and_deleted() {
    let desk = Desk::open("order").await;
    let mut session = desk.session();
    session.write("more.yaml", "backup:\n  hour: 3\nsize: 1\n");
    let order = "provision db --class mysql --plan small --params-file more.yaml -p region=eu-west -p size=20 -p version=15 --wait";
    session.run_all(&[order, order, "provision db --class mysql --plan large -p region=eu-west"]).await;
    let typed = json!({"region": "eu-west", "size": 20, "version": "15", "backup": {"hour": 3}});
    assert_eq!(desk.last_body(Op::Provision)["parameters"], typed);

    let bind = "bind db -p role=reader --template 'LOGIN={{ .username }}' --wait";
    session.run_all(&[bind, bind, r#"exec db --prefix DB_ --upper -- sh -c 'echo "$DB_LOGIN"; exit 7'"#]).await;
    assert_eq!([Op::Provision, Op::Bind].map(|operation| desk.broker.calls_of(operation).len()), [1, 1]);

    session
        .run_all(&["update db --plan large -p backup.hour=4 --unset version --wait", "update db --plan large"])
        .await;
    let update = desk.last_body(Op::Update);
    assert_eq!(update["plan_id"], "mysql-large");
    assert_eq!(update["parameters"], json!({"region": "eu-west", "size": 20, "backup": {"hour": 4}}));

    session.run_all(&["touch instance db --wait", "unbind db --wait", "deprovision db --wait", "get instances"]).await;
    assert_eq!(desk.broker.calls_of(Op::Update).len(), 2);
    assert!(desk.broker.instances().is_empty() && desk.broker.bindings().is_empty());
    session.assert_snapshot("lifecycle");
}

#[tokio::test]
async fn a_mistake_is_named_and_orders_nothing() {
    let desk = Desk::open("mistakes").await;
    let mut session = desk.session();
    session
        .run_all(&[
            "provison db",
            "delete instance db",
            "describe db",
            "provision db",
            "provision My_DB --class queue",
            "provision db --class mysq",
            "provision db --class mysql",
            "provision db --class mysql --plan small",
            "provision db --class mysql --plan small -p region=eu-wets -p sise=3",
            "provision db --class mysql --plan small -p region=eu-west -p size=big",
            "provision db --class mysql --plan small --params-file absent.yaml",
            "bind db",
            "deprovision db",
        ])
        .await;
    session.assert_snapshot("mistakes");
    assert!(desk.ns.list("serviceinstances").await.is_empty());
}

#[tokio::test]
async fn a_dry_run_prints_a_manifest_that_can_be_applied_and_stores_nothing() {
    let desk = Desk::open("rehearsal").await;
    let mut session = desk.session();
    let order = "provision db --class mysql --plan small -p region=eu-west -p version=15 -o yaml";
    let by_client = session.run(&format!("{order} --dry-run=client")).await.ok();
    let by_server = session.run(&format!("{order} --dry-run=server")).await.ok();
    assert!(desk.ns.list("serviceinstances").await.is_empty());
    for manifest in [by_client, by_server] {
        desk.ns.apply(manifest).await.ok();
    }
    desk.ns.wait_ready("serviceinstance/db").await;
    session
        .run_all(&["bind db --rotate-every 720h --dry-run=server -o yaml", "update db -p size=5 --dry-run=server"])
        .await;
    session.assert_snapshot("dry_run");
    assert_eq!(desk.ns.get("serviceinstance/db").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn a_wait_shows_the_brokers_words_and_lasts_until_this_very_operation_is_done() {
    let desk = Desk::open("waiting").await.with_database().await;
    let done = Gate::new();
    desk.broker.once(Op::Update, Script::deferred(&done));
    desk.broker
        .once(Op::PollInstance, Script::answer(200, json!({"state": "in progress", "description": "copying 40%"})));
    let mut terminal = Terminal::start(desk.ns.catalog("update db --plan large --yes --wait"));
    terminal.see("copying 40%").await;
    done.open();
    assert_eq!(terminal.end().await.code, 0);
    assert_eq!(desk.broker.instances().into_values().next().unwrap().plan_id, "mysql-large");
}

#[tokio::test]
async fn a_wait_ends_with_the_reason_when_the_order_fails_or_takes_too_long() {
    let desk = Desk::open("failing").await;
    let mut session = desk.session();
    desk.broker.once(Op::Provision, Script::error(400, "the account is over its quota"));
    session.run("provision refused --class queue --wait").await.err();
    session.assert_snapshot("refused");

    desk.broker.once(Op::Provision, Script::deferred(&Gate::new()));
    assert!(
        desk.ns.catalog("provision slow --class queue --wait --timeout 1s").await.err().contains("timed out after 1s")
    );

    let fails = Script::deferred(std::time::Duration::from_secs(2)).failing(json!({"description": "no capacity"}));
    desk.broker.always(Op::Provision, fails);
    assert!(desk.ns.catalog("provision failed --class queue --wait").await.err().contains("no capacity"));
}

#[tokio::test]
async fn abandoning_needs_no_broker() {
    let desk = Desk::open("abandon").await.with_database().await;
    desk.broker.set_online(false);
    let mut session = desk.session();
    session
        .run_all(&["unbind --name db --abandon --wait", "deprovision db --abandon --wait", "deregister acme --wait"])
        .await;
    session.assert_snapshot("abandon");
    assert_eq!((desk.broker.instances().len(), desk.broker.bindings().len()), (1, 1));
    assert!(desk.ns.list("serviceplans").await.is_empty());
}
