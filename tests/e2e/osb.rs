//! The protocol client over real connections. These need no cluster.

use std::time::Duration;

use catalog_osb::request::{Bind, Context, Provision, Target};
use catalog_osb::{ApiVersion, Auth, Client, Endpoint, EndpointError, Fetched, Identity, Outcome, Poll, limits};
use catalog_tests::broker::{Certificate, Gate, Op, Script, ScriptedBroker};
use serde_json::json;

const TARGET: Target = Target { instance_id: "a/../b c?é#", service_id: "s&1", plan_id: "p=1" };

fn endpoint(broker: &ScriptedBroker) -> Endpoint {
    Endpoint {
        url: format!("{}/", broker.url()),
        ca_bundle: broker.ca_bundle().unwrap_or_default().into(),
        insecure_skip_tls_verify: false,
        timeout: Duration::from_secs(120),
        api_version: ApiVersion::LATEST,
    }
}

fn connect() -> (ScriptedBroker, Client) {
    let broker = ScriptedBroker::start("osb");
    let client = client_of(&endpoint(&broker));
    (broker, client)
}

fn client_of(endpoint: &Endpoint) -> Client {
    let mut client = Client::new(endpoint).unwrap();
    client.options.identity = Some(Identity { username: "ann".into(), ..Identity::default() });
    client
}

fn context() -> Option<Context> {
    Some(Context::kubernetes("cluster", "shop", "db"))
}

fn order() -> Provision {
    let (service_id, plan_id) = (TARGET.service_id.into(), TARGET.plan_id.into());
    let (organization_guid, space_guid) = ("cluster".into(), "space".into());
    Provision { service_id, plan_id, organization_guid, space_guid, context: context(), ..Provision::default() }
}

fn bind() -> Bind {
    Bind { service_id: TARGET.service_id.into(), plan_id: TARGET.plan_id.into(), context: context(), ..Bind::default() }
}

#[tokio::test]
async fn ids_and_tokens_arrive_as_they_were_given() {
    let ((broker, client), done) = (connect(), Gate::new());
    broker.once(Op::Provision, Script::deferred(&done));
    let accepted = client.provision(TARGET.instance_id, order()).await.outcome;
    let Outcome::Accepted { operation, .. } = accepted else { panic!("{accepted:?}") };
    let poll = async || client.poll_instance(TARGET, operation.as_deref()).await.outcome;
    assert!(matches!(poll().await, Poll::InProgress { .. }));
    let token = broker.instances()[TARGET.instance_id].pending().unwrap().1.to_owned();
    assert_eq!(broker.calls_of(Op::PollInstance)[0].query["operation"], token);
    done.open();
    assert!(matches!(poll().await, Poll::Succeeded { .. }));

    let bound = client.bind(TARGET.instance_id, "%2e%2e", bind(), true).await.outcome;
    let Outcome::Done { created: true, details } = bound else { panic!("{bound:?}") };
    assert_eq!(client.fetch_binding(TARGET, "%2e%2e").await.outcome, Fetched::Found(details));
    let calls = broker.calls().len();
    assert!(matches!(client.unbind(TARGET, "..").await.outcome, Outcome::Refused(_)));
    assert_eq!(broker.calls().len(), calls);
    assert!(matches!(client.unbind(TARGET, "%2e%2e").await.outcome, Outcome::Done { .. }));
    assert!(matches!(client.deprovision(TARGET).await.outcome, Outcome::Done { .. }));
    assert_eq!(broker.calls_of(Op::Deprovision)[0].field("service_id"), Some("s&1"));
    assert_eq!(client.deprovision(TARGET).await.outcome, Outcome::Gone);
    assert_eq!(broker.violations(), [""; 0]);
}

#[tokio::test]
async fn the_scripted_broker_notices_a_call_that_breaks_the_rules() {
    let (broker, client) = connect();
    client.provision("db", Provision { space_guid: String::new(), ..order() }).await;
    assert_eq!(broker.violations(), [r#"provision of "db" must name organization and space"#]);
}

#[tokio::test]
async fn only_a_failure_to_connect_proves_that_nothing_was_sent() {
    let (broker, client) = connect();
    let provision = async |client: &Client| client.provision("db", order()).await.outcome;
    broker.set_online(false);
    assert!(matches!(provision(&client).await, Outcome::TryLater(problem) if problem.message.contains("refused")));
    broker.set_online(true);
    broker.once(Op::Provision, Script::dropped());
    assert!(matches!(provision(&client).await, Outcome::Unclear { mitigate: true, .. }));
    assert_eq!(broker.calls().len(), 1, "the client must not resend by itself");

    broker.once(Op::Provision, Script::normal().hold_answer(&Gate::new()));
    let hasty = client_of(&Endpoint { timeout: Duration::from_secs(2), ..endpoint(&broker) });
    let Outcome::Unclear { mitigate: true, problem } = provision(&hasty).await else { panic!("not unclear") };
    assert_eq!(problem.message, "the broker did not answer: timed out after 2s");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let ((broker, client), elsewhere) = (connect(), ScriptedBroker::start("elsewhere"));
    broker.once(Op::Catalog, Script::raw(307, "").header("location", &format!("{}/v2/catalog", elsewhere.url())));
    assert!(client.catalog().await.outcome.unwrap_err().message.contains("redirect"));
    assert_eq!(elsewhere.calls().len(), 0);
}

#[tokio::test]
async fn an_answer_past_the_limit_is_not_read() {
    let (broker, client) = connect();
    broker.once(Op::Bind, Script::answer(201, json!({"credentials": {"a": "x".repeat(limits::ANSWER_BYTES)}})));
    let outcome = client.bind("db", "app", bind(), true).await.outcome;
    assert!(matches!(outcome, Outcome::Unclear { problem, mitigate: true } if problem.message.contains("2 MiB")));
}

#[tokio::test]
async fn the_platforms_credentials_are_sent_and_never_shown() {
    let (broker, client) = connect();
    for (auth, header) in
        [(Auth::basic("ann", "hunter2"), "Basic YW5uOmh1bnRlcjI="), (Auth::bearer("hunter2\n"), "Bearer hunter2")]
    {
        broker.once(Op::Catalog, Script::error(403, &format!("refused {header}")));
        let mut client = client.clone();
        client.options.auth = Some(auth);
        let shown = format!("{:?} {:?}", client.options, client.catalog().await);
        assert_eq!(broker.calls().pop().unwrap().header("authorization"), Some(header));
        assert!(shown.contains("<redacted>") && !shown.contains("hunter2") && !shown.contains("YW5u"), "{shown}");
    }
}

#[tokio::test]
async fn a_pinned_version_is_sent_nothing_newer() {
    let broker = ScriptedBroker::start("osb");
    let client = client_of(&Endpoint { api_version: ApiVersion::V2_12, ..endpoint(&broker) });
    client.bind("db", "app", bind(), true).await;
    client.unbind(TARGET, "app").await;
    assert!(matches!(client.fetch_instance(TARGET).await.outcome, Fetched::Error(_)));
    assert_eq!(broker.calls().len(), 2);
    for call in broker.calls() {
        let own: Vec<_> = call.headers.iter().filter(|(name, _)| name.starts_with("x-broker")).collect();
        assert_eq!(json!(own), json!([["x-broker-api-version", "2.12"]]));
        assert!(!call.accepts_incomplete() && call.body["context"].is_null());
    }
}

#[tokio::test]
async fn a_certificate_is_trusted_only_as_the_endpoint_says() {
    let trusts = async |endpoint| Client::new(&endpoint).unwrap().catalog().await.outcome.is_ok();
    let stranger = ScriptedBroker::start_tls("osb", Certificate::SelfSigned);
    for (certificate, valid) in [
        (Certificate::SignedByCa, true),
        (Certificate::SelfSigned, true),
        (Certificate::SelfSignedForAnotherHost, false),
        (Certificate::SelfSignedAndExpired, false),
    ] {
        let broker = ScriptedBroker::start_tls("osb", certificate);
        assert_eq!(trusts(endpoint(&broker)).await, valid, "{certificate:?}");
        assert!(!trusts(Endpoint { ca_bundle: endpoint(&stranger).ca_bundle, ..endpoint(&broker) }).await);
        assert!(trusts(Endpoint { ca_bundle: Vec::new(), insecure_skip_tls_verify: true, ..endpoint(&broker) }).await);
    }
    let saved_on_windows = format!("\u{feff}{}", stranger.ca_bundle().unwrap().replace('\n', "\r\n"));
    assert!(trusts(Endpoint { ca_bundle: saved_on_windows.into(), ..endpoint(&stranger) }).await);
    let garbled = Client::new(&Endpoint { ca_bundle: b"nonsense".into(), ..endpoint(&stranger) });
    assert!(matches!(garbled, Err(EndpointError::CaBundle)));
}
