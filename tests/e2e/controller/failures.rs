//! What follows each way in which a provision or a bind can fail.

use std::time::Duration;

use catalog_api::Scope;

use super::*;

/// Has the first provision and then the first bind fail so, and gives the calls that made both Ready.
async fn recover_from(failure: Script) -> Vec<Op> {
    let world = World::unregistered(Scope::Namespaced).await;
    world.register(json!({"requestTimeout": "5s"})).await;
    world.broker.once(Op::Provision, failure.clone());
    world.broker.once(Op::Bind, failure);
    let instance_id = world.provision(json!({})).await;
    let binding_id = world.bind(json!({})).await;
    world.assert_delivered("app", &binding_id).await;
    assert!(world.broker.instances()[&instance_id].complete);
    assert!(world.broker.calls().iter().all(|call| ["", &instance_id, &binding_id].contains(&call.id())));
    world.changes()
}

#[tokio::test]
async fn what_may_have_left_an_orphan_is_mitigated_and_then_retried() {
    let failures = [
        Script::error(500, "oops").after_work(),
        Script::dropped().after_work(),
        Script::normal().hold_answer(&Gate::new()),
        Script::raw(201, "{").after_work(),
        Script::raw(202, "[]").after_work(),
        Script::raw(204, "").after_work(),
        Script::deferred(Duration::ZERO).failing(json!({})),
    ];
    for_each(failures, async |failure| {
        let expected = [Op::Provision, Op::Deprovision, Op::Provision, Op::Bind, Op::Unbind, Op::Bind];
        assert_eq!(recover_from(failure.clone()).await, expected, "{failure:?}");
    })
    .await;
}

#[tokio::test]
async fn what_left_nothing_behind_is_retried_without_mitigation() {
    let failures = [
        Script::raw(401, ""),
        Script::raw(408, ""),
        Script::raw(429, ""),
        Script::answer(422, json!({"error": "ConcurrencyError"})),
        Script::raw(200, "{").after_work(),
    ];
    for_each(failures, async |failure| {
        assert_eq!(
            recover_from(failure.clone()).await,
            [Op::Provision, Op::Provision, Op::Bind, Op::Bind],
            "{failure:?}"
        );
    })
    .await;
}

#[tokio::test]
async fn a_broker_that_cannot_be_reached_is_retried_and_owed_nothing() {
    let world = World::new().await;
    world.broker.set_online(false);
    world.create(world.instance("never", json!({}))).await;
    world.order(json!({})).await;
    for instance in ["serviceinstance/never", INSTANCE] {
        assert!(holds(&world.wait_reason(instance, "Ready", "ErrorCallingProvision").await, "Reconciling"));
    }
    world.remove("serviceinstance/never").await;
    world.broker.set_online(true);
    world.ready(INSTANCE).await;
    assert_eq!(world.changes(), [Op::Provision]);
}

#[tokio::test]
async fn a_refusal_stalls_with_the_brokers_words_until_the_spec_changes() {
    for_each([400, 403, 409, 422], async |status| {
        let world = World::new().await;
        let words = format!("not today\u{1b}[2J {}", "and so on ".repeat(10_000));
        world.broker.once(Op::Provision, Script::error(status, &words));
        world.broker.once(Op::Bind, Script::error(status, &words));
        world.order(json!({})).await;
        let instance = world.stalled(INSTANCE, "not today").await;
        assert!(holds(&instance, "Failed") && instance["status"].to_string().len() < 10_000, "{instance:#}");
        assert!(!says(&instance, "\u{1b}"));
        world.event("not today").await;
        world.only_ever(&[Op::Provision]).await;
        world.update(json!({"parameters": {"size": 2}})).await;

        world.ask_for_binding(json!({})).await;
        assert!(holds(&world.stalled(BINDING, "not today").await, "Failed"));
        world.edit(BINDING, json!({"parameters": {"role": "reader"}})).await;
        world.ready(BINDING).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Provision, Op::Bind, Op::Bind]);
    })
    .await;
}

#[tokio::test]
async fn retries_back_off_keep_the_error_in_view_and_start_afresh_for_a_new_spec() {
    let world = World::new().await;
    world.broker.always(Op::Provision, Script::error(503, "out of disks"));
    world.order(json!({})).await;
    world.saying(INSTANCE, "out of disks").await;
    eventually("it has been tried four times", || async {
        let instance = world.get(INSTANCE).await;
        assert!(says(&instance, "out of disks") && !holds(&instance, "Stalled"), "{instance:#}");
        world.broker.calls_of(Op::Provision).len() >= 4
    })
    .await;
    let times: Vec<_> = world.broker.calls_of(Op::Provision).iter().map(|call| call.at).collect();
    for (pair, least) in times.windows(2).zip([1.0, 1.5, 3.0]) {
        assert!((pair[1] - pair[0]).as_secs_f64() >= least, "{times:?}");
    }

    world.broker.always(Op::Provision, Script::error(429, "next hour").header("retry-after", "3600"));
    world.edit(INSTANCE, json!({"updateRequests": 1})).await;
    world.saying(INSTANCE, "next hour").await;
    world.only_ever(&world.changes()).await;
    world.broker.behave();
    world.update(json!({"updateRequests": 2})).await;
}

#[tokio::test]
async fn a_new_object_of_the_same_name_inherits_no_backoff() {
    let world = World::new().await;
    world.broker.once(Op::Provision, Script::error(429, "next hour").header("retry-after", "3600"));
    world.order(json!({})).await;
    world.saying(INSTANCE, "next hour").await;
    world.remove(INSTANCE).await;
    world.provision(json!({})).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Provision]);
}

#[tokio::test]
async fn mitigation_goes_on_until_it_works_and_waits_for_no_binding() {
    let world = World::new().await;
    world.ask_for_binding(json!({})).await;
    world.broker.once(Op::Provision, Script::error(500, "half made").after_work());
    world.broker.once(Op::Deprovision, Script::error(500, "stuck"));
    world.broker.once(Op::Deprovision, Script::error(400, "still stuck"));
    let seen = Gate::new();
    world.broker.once(Op::Deprovision, Script::deferred(&seen));
    world.order(json!({})).await;
    assert!(says(&world.wait_condition(INSTANCE, "OrphanMitigation", "True").await, "half made"));
    seen.open();
    world.ready(BINDING).await;
    let mitigation = [Op::Deprovision; 3];
    assert_eq!(world.changes(), [&[Op::Provision][..], &mitigation, &[Op::Provision, Op::Bind]].concat());
}

#[tokio::test]
async fn an_unclear_attempt_is_deleted_with_the_object_whatever_later_attempts_said() {
    let world = World::new().await;
    world.broker.once(Op::Provision, Script::raw(200, "{").after_work());
    world.broker.always(Op::Provision, Script::error(401, "who are you"));
    world.order(json!({})).await;
    world.saying(INSTANCE, "who are you").await;
    world.remove(INSTANCE).await;
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn a_maintenance_conflict_has_the_catalog_fetched_again() {
    let version = |version: &'static str| {
        move |service: &mut Value| service["plans"][0]["maintenance_info"] = json!({"version": version})
    };
    let world = World::offering(version("1.0.0")).await;
    world.broker.edit_service(version("2.0.0"));
    world.broker.decide(|call| match call.body["maintenance_info"]["version"].as_str() {
        Some("1.0.0") => Script::answer(422, json!({"error": "MaintenanceInfoConflict"})),
        _ => Script::normal(),
    });
    let id = world.provision(json!({})).await;
    assert_eq!(world.broker.instances()[&id].maintenance_info["version"], "2.0.0");
}

#[tokio::test]
async fn a_conflict_after_a_mitigation_is_not_taken_for_success() {
    let world = World::new().await;
    world.broker.once(Op::Provision, Script::error(500, "oops").after_work());
    world.broker.once(Op::Provision, Script::error(409, "that id has been used"));
    world.broker.always(Op::PollInstance, Script::answer(200, json!({"state": "succeeded"})));
    let id = world.provision(json!({})).await;
    assert!(world.broker.instances().contains_key(&id));
}
