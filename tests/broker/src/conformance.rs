//! The specification's rules for a platform that can be checked on a single call. Every call in every test is checked.

use super::ledger::Ledger;
use super::{Call, Op};

/// Returns the rules that `call` violates, given the earlier calls and the ledger.
pub fn violations(call: &Call, earlier: &[Call], ledger: &Ledger) -> Vec<String> {
    let minor = call.header("x-broker-api-version").and_then(|version| version.strip_prefix("2.")?.parse().ok());
    let since = |wanted: u8| minor.is_some_and(|minor: u8| minor >= wanted);
    let request_id = |call: &Call| call.headers.get("x-broker-api-request-identity").cloned();
    let own_id = request_id(call).filter(|id| uuid::Uuid::try_parse(id).is_ok());
    let has = |name| call.field(name).is_some_and(|value| !value.is_empty());
    let in_context = |name| call.body["context"][name].as_str().is_some_and(|value| !value.is_empty());
    let operation = call.operation;
    let has_body = operation.creates() || operation == Op::Update;
    let polls = matches!(operation, Op::PollInstance | Op::PollBinding);
    let resource = ledger.find(call);
    let pending = resource.and_then(|resource| resource.pending());
    let complete_identity = call.identity().is_some_and(|user| {
        user["username"].is_string()
            && user["uid"].is_string()
            && user["groups"].is_array()
            && user["extra"].is_object()
    });

    // Each entry says whether the rule applies, whether the call satisfies it, and what the rule requires.
    let rules = [
        (true, minor.is_some(), "declare the API version"),
        (since(15), own_id.is_some(), "have a GUID as its request identity"),
        (own_id.is_some(), earlier.iter().rev().take(100).all(|other| request_id(other) != own_id), "have a new GUID"),
        (
            call.header("x-broker-api-originating-identity").is_some(),
            complete_identity,
            "name its user in all four fields",
        ),
        (
            has_body,
            call.header("content-type") == Some("application/json") && call.body.is_object(),
            "have a JSON body",
        ),
        (!has_body, call.text.is_empty(), "have no body"),
        (has_body || polls || operation.deletes(), has("service_id"), "name the service"),
        (operation.creates() || polls || operation.deletes(), has("plan_id"), "name the plan"),
        (true, call.query.values().all(|value| !value.is_empty()), "leave out what is empty"),
        (operation == Op::Provision, has("organization_guid") && has("space_guid"), "name organization and space"),
        (has_body && since(13), call.body["context"]["platform"] == "kubernetes", "have the platform in its context"),
        (has_body && since(14), in_context("namespace") && in_context("clusterid"), "name namespace and cluster"),
        (has_body && since(15) && operation != Op::Bind, in_context("instance_name"), "name the instance"),
        (
            polls && matches!(pending, Some((Op::Update, _))),
            call.field("plan_id") == resource.map(|resource| &*resource.plan_id),
            "name the plan from before the update",
        ),
        (
            operation == Op::Deprovision,
            ledger.bindings.values().all(|binding| binding.instance_id != call.instance_id),
            "wait until the instance has no bindings",
        ),
    ];
    let broken = rules.into_iter().filter(|(applies, satisfied, _)| *applies && !satisfied);
    broken.map(|(_, _, rule)| format!("{} of {:?} must {rule}", operation.name(), call.id())).collect()
}
