//! Old credentials are revoked on time whatever else is in progress, and never unasked if they are not ours.

use super::rotation::{bound, replacement_of, wait_for_only};
use super::*;

#[tokio::test]
async fn a_slow_bind_holds_up_neither_an_overdue_revocation_nor_healing_nor_a_deletion() {
    let (world, first) = bound(|_| {}, json!({"rotation": {"keepOld": "1s"}})).await;
    world.broker.always(Op::Unbind, Script::error(500, "not yet"));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let second = replacement_of(&world, &first).await;
    let bind = Gate::new();
    world.broker.once(Op::Bind, Script::deferred(&bind));
    world.edit(BINDING, json!({"rotateRequests": 2})).await;
    world.broker.wait_for_call(Op::PollBinding, 1).await;

    world.broker.behave();
    eventually("the overdue credentials are revoked", || async { !world.broker.bindings().contains_key(&first) }).await;
    world.delete("secret/app").await;
    assert_eq!(replacement_of(&world, &first).await, second);
    world.delete(BINDING).await;
    wait_for_only(&world, world.broker.wait_for_call(Op::Bind, 3).await.id()).await;
    bind.open();
    world.wait_gone(BINDING).await;
    assert_eq!(world.broker.bindings().len(), 0);
}

#[tokio::test]
async fn a_slow_unbind_holds_up_neither_a_rotation_nor_another_unbind_nor_a_deletion() {
    let (world, first) = bound(|_| {}, json!({"rotation": {"keepOld": "1s"}})).await;
    let unbind = Gate::new();
    world.broker.once(Op::Unbind, Script::deferred(&unbind));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    world.broker.wait_for_call(Op::PollBinding, 1).await;
    let second = replacement_of(&world, &first).await;

    world.edit(BINDING, json!({"rotateRequests": 2})).await;
    replacement_of(&world, &second).await;
    eventually("the second credentials are revoked", || async { !world.broker.bindings().contains_key(&second) }).await;
    world.delete(BINDING).await;
    wait_for_only(&world, &first).await;
    world.saying(BINDING, "working on the unbind").await;
    unbind.open();
    world.wait_gone(BINDING).await;
    assert_eq!(world.broker.bindings().len(), 0);
    assert_eq!(world.broker.calls_of(Op::Unbind).len(), 3);
}

/// The Go release's bindings have no origin annotation, and count as supplied.
#[tokio::test]
async fn healing_leaves_credentials_that_were_not_generated_here_working_until_a_rotation_is_asked_for() {
    let offer = |service: &mut Value| service["bindings_retrievable"] = json!(false);
    let (world, theirs) = bound(offer, json!({"externalID": "from-elsewhere", "rotation": {"keepOld": "1s"}})).await;
    let mut current = theirs.clone();
    for _ in 0..2 {
        world.delete("secret/app").await;
        current = replacement_of(&world, &current).await;
    }
    world.event("may be in use elsewhere").await;
    world.broker.wait_for_call(Op::Unbind, 1).await;
    let kept = |found: &Value| found["status"]["credentials"]["retired"] == json!([{"externalID": theirs}]);
    world.wait_for(BINDING, "keeps the first credentials, with no time to revoke them", kept).await;
    assert!(world.broker.bindings().contains_key(&theirs));

    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    wait_for_only(&world, &replacement_of(&world, &current).await).await;
}
