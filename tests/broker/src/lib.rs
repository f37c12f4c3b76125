//! An Open Service Broker for tests. By default it follows the specification and keeps a ledger of its instances and
//! bindings. A [`Script`] changes how it handles a call.
//!
//! ```no_run
//! use scripted_broker::{Gate, Op, Script, ScriptedBroker};
//!
//! let broker = ScriptedBroker::start("acme"); // the class "acme", with the plans "small" and "large"
//! broker.once(Op::Provision, Script::error(500, "disk full").after_work());
//! let done = Gate::new();
//! broker.always(Op::Bind, Script::deferred(&done)); // 202, and "in progress" until `done.open()`
//! ```

mod call;
mod conformance;
mod ledger;
mod script;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use catalog_api::{Broker, BrokerSpec, ByteString};
use catalog_osb::Auth;
pub use catalog_osb::Operation as Op;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use call::Call;
use ledger::Ledger;
pub use ledger::Resource;
use script::Scripts;
pub use script::{Gate, Script};
pub use server::Certificate;
use server::Server;

/// Serves on loopback from a thread of its own, so a test may block. It stops when dropped.
pub struct ScriptedBroker {
    name: String,
    state: Shared,
    server: Server,
}

/// The state is in a watch channel, so that a test can wait for it to change.
type Shared = Arc<watch::Sender<State>>;

#[derive(Default)]
struct State {
    catalog: Value,
    authorization: Option<String>,
    scripts: Scripts,
    ledger: Ledger,
    calls: Vec<Call>,
    violations: Vec<String>,
}

impl ScriptedBroker {
    /// Offers one bindable, updatable, retrievable class, whose name and id are `name`. Its plans are `small` and
    /// `large`, with the ids `NAME-small` and `NAME-large`. Tests that share a cluster need different names.
    pub fn start(name: &str) -> Self {
        Self::serve(name, None)
    }

    pub fn start_tls(name: &str, certificate: Certificate) -> Self {
        Self::serve(name, Some(certificate))
    }

    fn serve(name: &str, certificate: Option<Certificate>) -> Self {
        let catalog = json!({"services": [service(name, &["small", "large"])]});
        let state = Arc::new(watch::Sender::new(State { catalog, ..State::default() }));
        let server = Server::start(name, certificate, state.clone()).expect("the scripted broker should start");
        Self { name: name.into(), state, server }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL ends in `/NAME`, so that a call to a stopped broker is never recorded by a new broker on the same port.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// A URL under which each call is redirected to [`Self::url`] with this status.
    pub fn redirecting_url(&self, status: u16) -> String {
        format!("{}/redirect-{status}", self.url())
    }

    /// The PEM certificate to trust, if the broker serves TLS.
    pub fn ca_bundle(&self) -> Option<&str> {
        self.server.ca_bundle.as_deref()
    }

    /// A ServiceBroker that points to this broker or, with no namespace, a ClusterServiceBroker.
    pub fn object(&self, namespace: Option<&str>) -> Broker {
        let ca_bundle = self.ca_bundle().map(|pem| ByteString(pem.into()));
        Broker::new(&self.name, namespace, BrokerSpec { url: self.url().into(), ca_bundle, ..BrokerSpec::default() })
    }

    /// Sets the whole response to `GET /v2/catalog`.
    pub fn set_catalog(&self, catalog: Value) {
        self.edit_catalog(|current| *current = catalog);
    }

    pub fn edit_catalog(&self, edit: impl FnOnce(&mut Value)) {
        self.state.send_modify(|state| edit(&mut state.catalog));
    }

    /// Edits the first service of the catalog.
    pub fn edit_service(&self, edit: impl FnOnce(&mut Value)) {
        self.edit_catalog(|catalog| edit(&mut catalog["services"][0]));
    }

    /// Answers 401 to any other credentials from now on.
    pub fn require(&self, auth: Auth) {
        self.state.send_modify(|state| state.authorization = Some(auth.header().expose_secret().into()));
    }

    /// While the broker is offline, connections are refused.
    pub fn set_online(&self, online: bool) {
        self.server.set_online(online);
    }

    /// Scripts the next call of this operation. Such scripts are used in order, before the one from [`Self::always`].
    pub fn once(&self, operation: Op, script: Script) {
        self.state.send_modify(|state| state.scripts.once.entry(operation).or_default().push_back(script));
    }

    /// Scripts every call of this operation, until another script such as [`Script::normal`] replaces this one.
    pub fn always(&self, operation: Op, script: Script) {
        self.state.send_modify(|state| drop(state.scripts.always.insert(operation, script)));
    }

    /// Chooses the script for each call that has no other.
    pub fn decide(&self, choose: impl FnMut(&Call) -> Script + Send + Sync + 'static) {
        self.state.send_modify(|state| state.scripts.otherwise = Some(Box::new(choose)));
    }

    /// Removes all scripts.
    pub fn behave(&self) {
        self.state.send_modify(|state| state.scripts = Scripts::default());
    }

    /// Every call so far, in the order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.state.borrow().calls.clone()
    }

    pub fn calls_of(&self, operation: Op) -> Vec<Call> {
        self.state.borrow().calls.iter().filter(|call| call.operation == operation).cloned().collect()
    }

    /// Waits until `count` such calls have arrived, and gives the last of them. Panics after two minutes.
    pub async fn wait_for_call(&self, operation: Op, count: usize) -> Call {
        let mut changes = self.state.subscribe();
        let arrived =
            changes.wait_for(|state| state.calls.iter().filter(|c| c.operation == operation).count() >= count);
        let timed_out = tokio::time::timeout(Duration::from_secs(120), arrived).await.is_err();
        assert!(!timed_out, "call {count} of {operation:?} did not arrive; the calls were {:#?}", self.calls());
        self.calls_of(operation).swap_remove(count - 1)
    }

    /// The instances that exist, wholly or in part, by id.
    pub fn instances(&self) -> BTreeMap<String, Resource> {
        self.with_ledger(|ledger| ledger.instances.clone())
    }

    /// The bindings that exist, wholly or in part, by id.
    pub fn bindings(&self) -> BTreeMap<String, Resource> {
        self.with_ledger(|ledger| ledger.bindings.clone())
    }

    /// Creates or changes an instance without a call from the platform.
    pub fn put_instance(&self, id: &str, service_id: &str, plan_id: &str, parameters: Value) {
        let instance = Resource::new(id, service_id, plan_id, parameters);
        self.with_ledger(|ledger| ledger.instances.insert(id.into(), instance));
    }

    /// Deletes an instance or binding without a call from the platform.
    pub fn forget(&self, id: &str) {
        self.with_ledger(|ledger| (ledger.instances.remove(id), ledger.bindings.remove(id)));
    }

    /// Every violation of the specification in the calls so far.
    pub fn violations(&self) -> Vec<String> {
        self.state.borrow().violations.clone()
    }

    fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> T {
        modify(&self.state, |state| work(state.ledger.advance()))
    }
}

/// A catalog entry like the one that [`ScriptedBroker::start`] offers.
pub fn service(name: &str, plans: &[&str]) -> Value {
    let plan = |plan| json!({"id": format!("{name}-{plan}"), "name": plan, "description": format!("The {plan} plan")});
    json!({
        "id": name, "name": name, "description": "A scripted service", "bindable": true, "plan_updateable": true,
        "instances_retrievable": true, "bindings_retrievable": true, "plans": plans.iter().map(plan).collect::<Value>(),
    })
}

fn modify<T>(state: &Shared, work: impl FnOnce(&mut State) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(work(state)));
    result.expect("send_modify runs its closure")
}
