use serde_json::json;

use super::*;
use crate::response::{BindingDetails, InstanceDetails};

fn answered(status: u16, body: &str) -> Exchange {
    Exchange::Answered(Answer {
        status,
        retry_after: Some(Duration::from_secs(7)),
        body: Ok(body.into()),
        redirect: None,
    })
}

fn cut_off(status: u16) -> Exchange {
    Exchange::Answered(Answer { status, retry_after: None, body: Err("it broke off".into()), redirect: None })
}

fn word<T>(outcome: Outcome<T>) -> &'static str {
    match outcome {
        Outcome::Done { created: true, .. } => "created",
        Outcome::Done { .. } => "done",
        Outcome::Accepted { .. } => "accepted",
        Outcome::Gone => "gone",
        Outcome::Conflict(_) => "conflict",
        Outcome::Refused(_) => "refused",
        Outcome::TryLater(_) => "later",
        Outcome::Unclear { mitigate: true, .. } => "mitigate",
        Outcome::Unclear { .. } => "unclear",
    }
}

fn bound(exchange: &Exchange) -> Outcome<BindingDetails> {
    exchange.outcome(Operation::Bind, true, &Redactor::default())
}

#[test]
fn each_answer_to_a_change_has_the_meaning_that_the_specification_gives_it() {
    let long_token = json!({"operation": "x".repeat(10_001)}).to_string();
    let table = [
        // The meaning for a create, an update and a delete.
        (answered(200, r#"{"unknown": 1}"#), ["done", "done", "done"]),
        (answered(200, ""), ["unclear", "done", "done"]),
        (answered(200, "<html>"), ["unclear", "unclear", "unclear"]),
        (cut_off(200), ["unclear", "unclear", "unclear"]),
        (answered(201, "{}"), ["created", "unclear", "unclear"]),
        (answered(201, ""), ["mitigate", "unclear", "unclear"]),
        (answered(201, "[]"), ["mitigate", "unclear", "unclear"]),
        (cut_off(201), ["mitigate", "unclear", "unclear"]),
        (answered(202, r#"{"operation": null}"#), ["accepted", "accepted", "accepted"]),
        (answered(202, ""), ["mitigate", "accepted", "accepted"]),
        (answered(202, r#"{"operation": 1}"#), ["mitigate", "unclear", "unclear"]),
        (answered(202, &long_token), ["mitigate", "unclear", "unclear"]),
        (answered(204, ""), ["mitigate", "unclear", "unclear"]),
        (answered(303, ""), ["unclear", "unclear", "unclear"]),
        (answered(307, ""), ["later", "later", "later"]),
        (answered(400, "nonsense"), ["refused", "refused", "refused"]),
        (answered(401, ""), ["later", "later", "later"]),
        (answered(403, "{}"), ["refused", "refused", "refused"]),
        (answered(404, "{}"), ["refused", "refused", "refused"]),
        (answered(408, ""), ["later", "later", "later"]),
        (answered(409, "{}"), ["conflict", "refused", "refused"]),
        (answered(410, "<html>"), ["refused", "refused", "gone"]),
        (answered(412, "{}"), ["refused", "refused", "refused"]),
        (answered(422, r#"{"error": "AsyncRequired"}"#), ["refused", "refused", "refused"]),
        (answered(422, r#"{"error": "ConcurrencyError"}"#), ["later", "later", "later"]),
        (cut_off(422), ["later", "later", "later"]),
        (answered(429, ""), ["later", "later", "later"]),
        (answered(500, "{}"), ["mitigate", "unclear", "unclear"]),
        (answered(503, ""), ["mitigate", "unclear", "unclear"]),
        (Exchange::NoResponse("timed out".into()), ["mitigate", "unclear", "unclear"]),
        (Exchange::NotSent("no route".into()), ["later", "later", "later"]),
        (Exchange::InvalidRequest("bad id".into()), ["refused", "refused", "refused"]),
    ];
    let redactor = Redactor::default();
    for (row, (exchange, [create, update, delete])) in table.into_iter().enumerate() {
        let instance = |operation| word(exchange.outcome::<InstanceDetails>(operation, true, &redactor));
        let deletion = |operation| word(exchange.outcome::<()>(operation, true, &redactor));
        let found = [
            instance(Operation::Provision),
            word(bound(&exchange)),
            instance(Operation::Update),
            deletion(Operation::Deprovision),
            deletion(Operation::Unbind),
        ];
        assert_eq!(found, [create, create, update, delete, delete], "row {row}, status {:?}", exchange.status());
    }
}

#[test]
fn a_202_that_was_not_allowed_is_an_orphan() {
    assert_eq!(word(answered(202, "{}").outcome::<()>(Operation::Bind, false, &Redactor::default())), "mitigate");
}

#[test]
fn a_refusal_keeps_the_code_the_flags_and_the_words_but_no_secret() {
    let mut redactor = Redactor::default();
    redactor.hide("hunter2");
    let body = json!({"error": "MaintenanceInfoConflict", "description": "hunter2 is old", "update_repeatable": false});
    let expected = BrokerError {
        status: Some(422),
        code: Some(ErrorCode::MaintenanceInfoConflict),
        message: "the broker answered 422: MaintenanceInfoConflict: <redacted> is old".into(),
        instance_usable: true,
        update_repeatable: false,
        retry_after: Some(Duration::from_secs(7)),
    };
    let outcome = answered(422, &body.to_string()).outcome::<()>(Operation::Update, true, &redactor);
    assert_eq!(outcome, Outcome::Refused(expected));
}

#[test]
fn credentials_show_in_no_outcome() {
    let bodies =
        [r#"{"credentials": {"a": "hunter2"}}"#, r#"{"credentials": "hunter2"}"#, r#"{"credentials": hunter2"#];
    for (status, body) in [200, 201, 202, 203, 400, 500].into_iter().flat_map(|status| bodies.map(|b| (status, b))) {
        let shown = format!("{:?}", bound(&answered(status, body)));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_binding_has_exact_integers_and_its_expiry() {
    let body = r#"{"credentials": {"n": 9007199254740993}, "metadata": {"expires_at": "2030-01-01T01:00:00.0+01:00",
        "renew_before": "soon"}}"#;
    let Outcome::Done { details, .. } = bound(&answered(201, body)) else { panic!("not done") };
    assert_eq!(details.credentials.parse()["n"].to_string(), "9007199254740993");
    assert_eq!((details.expires_at, details.renew_before), ("2030-01-01T00:00:00Z".parse().ok(), None));
}

#[test]
fn only_a_valid_state_ends_polling() {
    let poll = |status, body| answered(status, body).poll(&Redactor::default());
    assert_eq!(
        poll(200, r#"{"state": "in progress", "description": "half"}"#),
        Poll::InProgress {
            description: Some("half".into()),
            resources: None,
            retry_after: Some(Duration::from_secs(7))
        }
    );
    assert_eq!(poll(200, r#"{"state": "succeeded"}"#), Poll::Succeeded { description: None, resources: None });
    let failed = poll(200, r#"{"state": "failed", "description": "disk full", "instance_usable": false}"#);
    assert!(
        matches!(failed, Poll::Failed(problem) if !problem.instance_usable && problem.message.ends_with("disk full"))
    );
    assert!(matches!(poll(410, ""), Poll::Gone(_)));
    assert!(matches!(poll(404, "{}"), Poll::NotFound(_)));
    for (status, body) in [(200, "{}"), (200, r#"{"state": "done"}"#), (400, "{}"), (500, r#"{"state": "failed"}"#)] {
        assert!(matches!(poll(status, body), Poll::Error(_)), "{status} {body}");
    }
}

#[test]
fn a_fetch_tells_absence_from_failure() {
    let fetch = |status, body| answered(status, body).fetched::<InstanceDetails>(&Redactor::default());
    let found = InstanceDetails { maintenance_version: Some("2.0.0".into()), ..Default::default() };
    assert_eq!(fetch(200, r#"{"maintenance_info": {"version": "2.0.0", "description": 1}}"#), Fetched::Found(found));
    assert!(matches!(fetch(404, ""), Fetched::NotFound(_)));
    assert!(matches!(fetch(422, r#"{"error": "ConcurrencyError"}"#), Fetched::Error(_)));
}

#[test]
fn a_body_that_was_cut_off_is_not_called_malformed() {
    for (exchange, words) in [
        (cut_off(200), "200 with a body that was not read to its end: it broke off"),
        (answered(200, "<html>"), "200 with a malformed body"),
    ] {
        let Fetched::Error(error) = exchange.fetched::<InstanceDetails>(&Redactor::default()) else { panic!() };
        assert!(error.message.contains(words), "{}", error.message);
    }
}

#[test]
fn retry_after_is_seconds_or_a_date_within_a_day() {
    let seconds = |header| retry_after(header, SystemTime::UNIX_EPOCH + Duration::from_secs(60)).map(|d| d.as_secs());
    assert_eq!(seconds("30"), Some(30));
    assert_eq!(seconds("Thu, 01 Jan 1970 00:01:30 GMT"), Some(30));
    assert_eq!(seconds("Thu, 01 Jan 1970 00:00:30 GMT"), Some(0));
    assert_eq!(seconds("18446744073709551615"), Some(86_400));
    assert_eq!((seconds("-1"), seconds("soon")), (None, None));
}
