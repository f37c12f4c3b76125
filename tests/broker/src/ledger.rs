//! The broker's instances and bindings, and how a conforming broker handles each call.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};
use uuid::Uuid;

use super::script::Wait;
use super::{Call, Op, Script};

/// An instance or a binding.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub instance_id: String,
    pub service_id: String,
    pub plan_id: String,
    /// The parameters are `null` if none were ever sent.
    pub parameters: Value,
    pub maintenance_info: Value,
    /// A binding's credentials: `username` (its id), a random `password`, `host` and `port`, unless a script set
    /// others.
    pub credentials: Value,
    /// False while the resource is being created, and after its creation has failed.
    pub complete: bool,
    metadata: Value,
    last: Option<Deferred>,
}

#[derive(Clone, Debug)]
struct Deferred {
    call: Call,
    /// The operation token, which deliberately contains characters that a URL has to escape.
    token: String,
    /// The wait is `None` once the operation has ended.
    wait: Option<Wait>,
    failure: Option<Value>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub instances: BTreeMap<String, Resource>,
    pub bindings: BTreeMap<String, Resource>,
}

type Response = (u16, Value);

impl Ledger {
    /// Completes the asynchronous operations whose wait is over.
    pub fn advance(&mut self) -> &mut Self {
        self.instances.retain(|_, instance| instance.advance());
        self.bindings.retain(|_, binding| binding.advance());
        self
    }

    pub fn find(&self, call: &Call) -> Option<&Resource> {
        if call.binding_id.is_some() { &self.bindings } else { &self.instances }.get(call.id())
    }

    pub fn handle(&mut self, call: &Call, script: &Script) -> Response {
        self.advance();
        let found = self.find(call);
        match (call.operation, found) {
            (Op::PollInstance | Op::PollBinding, Some(resource)) => (200, resource.progress()),
            (Op::FetchInstance | Op::FetchBinding, Some(resource)) if resource.complete => {
                (200, resource.fetch_body(call))
            }
            (Op::FetchInstance | Op::FetchBinding, _) | (Op::Update, None) => error(404, "NotFound"),
            (Op::PollInstance | Op::PollBinding | Op::Deprovision | Op::Unbind, None) => (410, json!({})),
            (Op::Bind, _) if !self.instances.contains_key(&call.instance_id) => error(400, "NoSuchInstance"),
            _ if script.defer.is_some() && !call.accepts_incomplete() => error(422, "AsyncRequired"),
            (_, found) => found
                .and_then(|found| found.repeat_or_conflict(call, script))
                .unwrap_or_else(|| self.change(call, script)),
        }
    }

    fn change(&mut self, call: &Call, script: &Script) -> Response {
        let resources = if call.binding_id.is_some() { &mut self.bindings } else { &mut self.instances };
        let resource = resources.entry(call.id().into()).or_default();
        if call.operation.creates() {
            *resource = Resource::from_request(call, script);
        }
        resource.last = script.defer.clone().map(|wait| Deferred {
            call: Call { at: Instant::now(), ..call.clone() },
            token: format!("{} {}&=+/é", call.operation.name(), Uuid::new_v4()),
            wait: Some(wait),
            failure: script.failure.clone(),
        });
        if let Some(deferred) = &resource.last {
            return (202, json!({"operation": deferred.token}));
        }
        let body = resource.response_body(call);
        if !resource.finish(call) {
            resources.remove(call.id());
        }
        (if call.operation.creates() { 201 } else { 200 }, body)
    }
}

fn error(status: u16, code: &str) -> Response {
    (status, json!({"error": code}))
}

impl Resource {
    pub(super) fn new(instance_id: &str, service_id: &str, plan_id: &str, parameters: Value) -> Self {
        let (instance_id, service_id, plan_id) = (instance_id.into(), service_id.into(), plan_id.into());
        Self { instance_id, service_id, plan_id, parameters, complete: true, ..Self::default() }
    }

    fn from_request(call: &Call, script: &Script) -> Self {
        let [service_id, plan_id] = ["service_id", "plan_id"].map(|name| call.field(name).unwrap_or_default());
        let credentials = (call.binding_id.as_ref()).map(
            |id| json!({"username": id, "password": Uuid::new_v4().to_string(), "host": "db.example", "port": 5432}),
        );
        Self {
            credentials: script.members.get("credentials").cloned().or(credentials).unwrap_or_default(),
            metadata: script.members.get("metadata").cloned().unwrap_or_default(),
            complete: false,
            ..Self::new(&call.instance_id, service_id, plan_id, call.body["parameters"].clone())
        }
    }

    /// The operation under way, and its token.
    pub fn pending(&self) -> Option<(Op, &str)> {
        self.last.as_ref().filter(|last| last.wait.is_some()).map(|last| (last.call.operation, &*last.token))
    }

    /// Returns the response to a repeated or conflicting request, or `None` if the request should be applied.
    fn repeat_or_conflict(&self, call: &Call, script: &Script) -> Option<Response> {
        let same = call.field("plan_id") == Some(&self.plan_id) && call.body["parameters"] == self.parameters;
        let creates = call.operation.creates();
        match self.pending().filter(|_| !script.interrupts) {
            Some((operation, _)) if operation != call.operation => Some(error(422, "ConcurrencyError")),
            Some(_) if creates && !same => Some(error(409, "Conflict")),
            Some((_, token)) => Some((202, json!({"operation": token}))),
            None if creates && self.complete => {
                Some(if same { (200, self.response_body(call)) } else { error(409, "Conflict") })
            }
            None => None,
        }
    }

    /// Applies a change. Returns false if the change deletes the resource.
    fn finish(&mut self, call: &Call) -> bool {
        if call.operation.deletes() {
            return false;
        }
        self.complete = true;
        if let Some(plan_id) = call.field("plan_id") {
            self.plan_id = plan_id.into();
        }
        for (name, value) in [("parameters", &mut self.parameters), ("maintenance_info", &mut self.maintenance_info)] {
            if let Some(sent) = call.body.get(name) {
                *value = sent.clone();
            }
        }
        true
    }

    /// Completes the pending operation if its wait is over. Returns false if that deletes the resource.
    fn advance(&mut self) -> bool {
        let Some(last) = &mut self.last else { return true };
        let ended = last.wait.take_if(|wait| wait.is_over(last.call.at)).is_some();
        let succeeded = (ended && last.failure.is_none()).then(|| last.call.clone());
        succeeded.is_none_or(|call| self.finish(&call))
    }

    fn progress(&self) -> Value {
        let (state, mut body) = match &self.last {
            Some(Deferred { wait: Some(_), .. }) => ("in progress", json!({})),
            Some(Deferred { failure: Some(body), .. }) => ("failed", body.clone()),
            _ => ("succeeded", json!({})),
        };
        body["state"] = state.into();
        body
    }

    fn response_body(&self, call: &Call) -> Value {
        if call.operation == Op::Bind { self.fetch_body(call) } else { json!({}) }
    }

    fn fetch_body(&self, call: &Call) -> Value {
        match call.binding_id {
            Some(_) => json!({"credentials": self.credentials, "metadata": self.metadata}),
            None => json!({
                "service_id": self.service_id, "plan_id": self.plan_id, "parameters": self.parameters,
                "maintenance_info": self.maintenance_info,
            }),
        }
    }
}
