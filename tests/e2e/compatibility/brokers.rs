//! The two brokers behind the stored objects, and the recording and restoring of what they hold.

use catalog_osb::Auth;
use catalog_tests::{
    broker::{Call, Gate, Op, Resource, Script, ScriptedBroker},
    plain_http,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fixtures;

pub const TOKEN: &str = "made-up";

pub struct Brokers {
    /// The ClusterServiceBroker.
    pub acme: ScriptedBroker,
    /// The ServiceBroker.
    pub team: ScriptedBroker,
    /// Every asynchronous operation stays in progress until this is opened.
    pub finish: Gate,
    /// How many calls and violations each broker had seen before the current build started.
    earlier: [(usize, usize); 2],
}

/// One of the requests that bring an empty broker to the recorded state.
#[derive(Deserialize, Serialize)]
struct Request {
    broker: String,
    method: String,
    path: String,
    body: Value,
    credentials: Value,
    in_progress: bool,
}

impl Brokers {
    pub fn start() -> Self {
        let brokers = Self::without_authentication();
        brokers.require_token();
        brokers
    }

    fn without_authentication() -> Self {
        let (acme, team) = (ScriptedBroker::start("acme"), ScriptedBroker::start("team"));
        acme.edit_service(|service| {
            let schema = json!({"parameters": {"type": "object", "properties": {"size": {"type": "integer"}}}});
            let small = &mut service["plans"][0];
            small["free"] = json!(false);
            small["metadata"] = json!({"costs": [{"amount": {"usd": 9.5}, "unit": "MONTHLY"}]});
            small["maintenance_info"] = json!({"version": "1.0.0"});
            small["schemas"] = json!({"service_instance": {"create": schema, "update": schema}});
        });
        Self { acme, team, finish: Gate::new(), earlier: Default::default() }
    }

    fn require_token(&self) {
        self.acme.require(Auth::Bearer { token: TOKEN.into() });
    }

    pub fn both(&self) -> [&ScriptedBroker; 2] {
        [&self.acme, &self.team]
    }

    pub fn named(&self, name: &str) -> &ScriptedBroker {
        self.both().into_iter().find(|broker| broker.name() == name).unwrap()
    }

    /// Leaves what has happened so far out of [`Self::calls`] and [`Self::violations`].
    pub fn ignore_earlier_calls(&mut self) {
        self.earlier = self.both().map(|broker| (broker.calls().len(), broker.violations().len()));
    }

    pub fn calls(&self) -> Vec<Call> {
        let brokers = self.both().into_iter().zip(self.earlier);
        brokers.flat_map(|(broker, (calls, _))| broker.calls().split_off(calls)).collect()
    }

    pub fn violations(&self) -> Vec<String> {
        let brokers = self.both().into_iter().zip(self.earlier);
        brokers.flat_map(|(broker, (_, violations))| broker.violations().split_off(violations)).collect()
    }

    /// The instance or binding with this id, at either broker.
    pub fn resource(&self, id: &str) -> Option<Resource> {
        self.both().into_iter().find_map(|broker| broker.instances().remove(id).or(broker.bindings().remove(id)))
    }

    pub fn record(&self) {
        let requests = self.both().into_iter().flat_map(|broker| {
            let resources = broker.instances().into_iter().chain(broker.bindings());
            resources.flat_map(|(id, resource)| requests_for(broker, &id, &resource))
        });
        fixtures::write("brokers", requests);
    }

    pub async fn restore() -> Self {
        let mut brokers = Self::without_authentication();
        for request in fixtures::read::<Request>("brokers") {
            let broker = brokers.named(&request.broker);
            let script = if request.in_progress { Script::deferred(&brokers.finish) } else { Script::normal() };
            broker.decide(move |_| script.clone().with("credentials", request.credentials.clone()));
            let url = format!("{}/v2/{}?accepts_incomplete=true", broker.url(), request.path);
            let answer = plain_http().request(request.method.parse().unwrap(), url).json(&request.body).send().await;
            answer.unwrap().error_for_status().unwrap();
            broker.behave();
        }
        brokers.require_token();
        brokers.ignore_earlier_calls();
        brokers
    }
}

/// The request that creates a resource, and then that of an update or a deletion in progress.
fn requests_for(broker: &ScriptedBroker, id: &str, resource: &Resource) -> Vec<Request> {
    let mut path = format!("service_instances/{}", resource.instance_id);
    if id != resource.instance_id {
        path += &format!("/service_bindings/{id}");
    }
    let request = |method: &str, body, in_progress| Request {
        broker: broker.name().into(),
        method: method.into(),
        path: path.clone(),
        body,
        credentials: resource.credentials.clone(),
        in_progress,
    };
    let pending = resource.pending().map(|(operation, _)| operation);
    let order =
        json!({"service_id": resource.service_id, "plan_id": resource.plan_id, "parameters": resource.parameters});
    let mut requests = vec![request("PUT", order, pending.is_some_and(Op::creates))];
    if pending == Some(Op::Update) {
        let update = broker.calls_of(Op::Update).into_iter().rfind(|call| call.id() == id).unwrap();
        requests.push(request("PATCH", update.body, true));
    } else if pending.is_some_and(Op::deletes) {
        requests.push(request("DELETE", Value::Null, true));
    }
    requests
}
