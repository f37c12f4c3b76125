//! The questions that are asked on a terminal.

use super::session::assert_steady;
use super::terminal::Terminal;
use super::*;

#[tokio::test]
async fn provision_asks_for_what_is_missing_until_the_answer_will_do() {
    let desk = Desk::open("asking").await;
    let mut terminal = Terminal::start(desk.ns.catalog("provision -o name"));
    terminal.answer("Name of the instance: ", "db").await;
    terminal.answer("]: ", "oracle").await;
    terminal.answer("]: ", "relational").await;
    terminal.answer("]: ", "large").await;
    terminal.answer("region: ", "").await;
    terminal.answer("region: ", "eu-wets").await;
    terminal.answer("region: ", "eu-west").await;
    assert_steady("provision_asks", &terminal.end().await.text());

    let call = desk.broker.wait_for_call(Op::Provision, 1).await;
    assert_eq!(
        [&call.body["plan_id"], &call.body["parameters"]],
        [&json!("mysql-large"), &json!({"region": "eu-west"})]
    );
}

#[tokio::test]
async fn nothing_is_changed_or_deleted_without_a_yes() {
    let desk = Desk::open("consent").await.with_database().await;
    let mut screens = String::new();
    for (command, answers) in [
        ("update db --plan large", &[""][..]),
        ("deprovision db", &["n"]),
        ("deprovision db", &["y", "no"]),
        ("unbind db --abandon", &["n"]),
        ("deregister acme", &["n"]),
    ] {
        let mut terminal = Terminal::start(desk.ns.catalog(command));
        for answer in answers {
            terminal.answer("[y/N]: ", answer).await;
        }
        let ended = terminal.end().await;
        assert_eq!(ended.code, 1);
        screens += &format!("$ kubectl catalog {command}\n{}\n", ended.text());
    }
    assert_steady("declined", &screens);
    for object in ["servicebroker/acme", "serviceinstance/db", "servicebinding/db"] {
        assert_eq!(desk.ns.get(object).await["metadata"]["generation"], 1, "{object}");
    }

    let mut terminal = Terminal::start(desk.ns.catalog("deprovision db --wait"));
    terminal.answer("deleted for good. [y/N]: ", "y").await;
    terminal.answer("Unbind them? [y/N]: ", "YES").await;
    assert_eq!(terminal.end().await.code, 0);
    assert!(desk.broker.instances().is_empty() && desk.broker.bindings().is_empty());
}

#[tokio::test]
async fn unshare_offers_to_revoke() {
    let desk = Desk::open("host").await.with_database().await;
    let guest = desk.ns.cluster.namespace("guest").await;
    let mut session = desk.session();
    session.run("share db guest").await.ok();
    guest.catalog("bind host/db --wait").await.ok();
    desk.ns
        .wait_for("serviceinstance/db", "names its guest", |found| found["status"]["sharedBindings"].is_array())
        .await;
    session.run("tree db").await.ok();
    session.assert_snapshot("share");

    let mut terminal = Terminal::start(desk.ns.catalog("unshare db --wait"));
    terminal.answer("Revoke the credentials of guest/db? [y/N]: ", "y").await;
    assert_eq!(terminal.end().await.code, 0);
    guest.wait_gone("servicebinding/db").await;
    assert_eq!(desk.broker.bindings().len(), 1);
}
