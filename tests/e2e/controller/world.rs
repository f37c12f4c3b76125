//! What most tests start from: a namespace with a scripted broker.

use std::ops::Deref;
use std::time::Duration;

use catalog_api::{Broker, Class, Kind, Plan, Scope};

use super::*;

pub const INSTANCE: &str = "serviceinstance/db";
pub const BINDING: &str = "servicebinding/app";

/// When it is dropped, every call that the broker got must have kept the rules of the specification.
pub struct World {
    pub ns: Sandbox,
    pub broker: ScriptedBroker,
    pub scope: Scope,
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.ns
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let calls = self.broker.calls().into_iter().map(|call| format!("{:?} {}", call.operation, call.id()));
            eprintln!("The broker of {} got: {:#?}", self.name, calls.collect::<Vec<_>>());
        } else {
            assert_eq!(self.broker.violations(), [""; 0]);
        }
    }
}

impl World {
    /// With its broker registered as a ServiceBroker.
    pub async fn new() -> Self {
        Self::offering(|_| {}).await
    }

    /// Likewise, after a change to the one service of its catalog.
    pub async fn offering(edit: impl FnOnce(&mut Value)) -> Self {
        let world = Self::unregistered(Scope::Namespaced).await;
        world.broker.edit_service(edit);
        world.register(json!({})).await;
        world
    }

    pub async fn in_cluster(cluster: &Cluster) -> Self {
        let world = Self::around(cluster.sandbox().await, Scope::Namespaced);
        world.register(json!({})).await;
        world
    }

    pub async fn unregistered(scope: Scope) -> Self {
        Self::around(Sandbox::new().await, scope)
    }

    pub fn around(ns: Sandbox, scope: Scope) -> Self {
        Self { broker: ScriptedBroker::start(&ns.name), ns, scope }
    }

    /// Creates the broker's object, with `spec` merged in, and waits for its catalog.
    pub async fn register(&self, spec: Value) -> Value {
        self.create_broker(&self.broker, spec).await;
        self.wait_ready(&self.broker_object()).await
    }

    pub async fn create_broker(&self, broker: &ScriptedBroker, spec: Value) {
        let object = json!(broker.object(self.scope.pick(None, Some(&self.name))));
        self.create(merged(object, json!({"spec": spec}))).await;
    }

    pub fn broker_object(&self) -> String {
        format!("{}/{}", Broker::kind_in(self.scope), self.name)
    }

    pub fn class_object(&self) -> String {
        format!("{}/{}", Class::kind_in(self.scope), catalog_api::names::object_name(&self.name))
    }

    pub fn plan_id(&self, plan: &str) -> String {
        format!("{}-{plan}", self.name)
    }

    pub fn plan_object(&self, plan: &str) -> String {
        format!("{}/{}", Plan::kind_in(self.scope), catalog_api::names::object_name(&self.plan_id(plan)))
    }

    /// A field's name in this scope: `field("PlanRef")` is `servicePlanRef` or `clusterServicePlanRef`.
    pub fn field(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.scope.pick("clusterService", "service"))
    }

    /// Asks for the catalog to be fetched, and waits until that has been tried.
    pub async fn relist(&self) -> Value {
        let requests = self.get(&self.broker_object()).await["spec"]["relistRequests"].as_i64().unwrap_or(0);
        self.patch(&self.broker_object(), json!({"spec": {"relistRequests": requests + 1}})).await;
        let tried = |broker: &Value| {
            is_observed(broker)
                && (broker["status"]["reconciledGeneration"] == broker["metadata"]["generation"]
                    || !holds(broker, "Ready"))
        };
        self.wait_for(&self.broker_object(), "has been relisted", tried).await
    }

    /// The classes, then the plans, of the broker.
    pub async fn offerings(&self) -> Vec<Value> {
        let (mut offerings, plans) =
            tokio::join!(self.list(Class::kind_in(self.scope)), self.list(Plan::kind_in(self.scope)));
        offerings.extend(plans);
        offerings.retain(|offering| offering["spec"][self.field("BrokerName")] == self.name);
        offerings
    }

    /// Starts to delete the broker's object. With `foreground`, its classes and plans are deleted too.
    pub async fn delete_broker(&self, cascade: &str) {
        let dependents = self.offerings().await;
        self.kubectl(format!("delete {} --wait=false --cascade={cascade}", self.broker_object())).await.ok();
        // They do not block their owner's deletion, so the garbage collector sometimes ends a foreground deletion before
        // it gets to them, and then leaves them.
        for dependent in dependents.iter().filter(|_| cascade == "foreground") {
            self.delete_if_same(dependent).await;
        }
    }

    /// The instance `name` on the plan `small`, with `spec` merged in.
    pub fn instance(&self, name: &str, spec: Value) -> Value {
        let plan = json!({self.field("ClassExternalName"): self.name, self.field("PlanExternalName"): "small"});
        json!({"kind": "ServiceInstance", "metadata": {"name": name}, "spec": merged(plan, spec)})
    }

    /// Creates [`INSTANCE`], and gives its id.
    pub async fn order(&self, spec: Value) -> String {
        id_of(&self.create(self.instance("db", spec)).await)
    }

    pub async fn provision(&self, spec: Value) -> String {
        self.order(spec).await;
        id_of(&self.ready(INSTANCE).await)
    }

    /// Creates [`BINDING`], and gives its id.
    pub async fn ask_for_binding(&self, spec: Value) -> String {
        id_of(&self.create(binding("app", "db", spec)).await)
    }

    pub async fn bind(&self, spec: Value) -> String {
        self.ask_for_binding(spec).await;
        id_of(&self.ready(BINDING).await)
    }

    /// Changes the spec of [`INSTANCE`], and waits until it is Ready again.
    pub async fn update(&self, spec: Value) -> Value {
        self.edit(INSTANCE, spec).await;
        self.ready(INSTANCE).await
    }

    pub async fn edit(&self, object: &str, spec: Value) -> Value {
        self.patch(object, json!({"spec": spec})).await
    }

    /// Sets an annotation under `servicecatalog.k8s.io/`; `null` removes it.
    pub async fn annotate(&self, object: &str, name: &str, value: Value) {
        self.patch(object, json!({"metadata": {"annotations": {format!("servicecatalog.k8s.io/{name}"): value}}}))
            .await;
    }

    pub async fn put_secret(&self, name: &str, data: Value) {
        self.create(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
    }

    pub async fn remove(&self, object: &str) {
        self.delete(object).await;
        self.wait_gone(object).await;
    }

    /// Waits until it is Ready, which must leave no trace of earlier trouble.
    pub async fn ready(&self, object: &str) -> Value {
        let found = self.wait_ready(object).await;
        assert!(!["Failed", "Stalled", "OrphanMitigation"].iter().any(|type_| holds(&found, type_)), "{found:#}");
        found
    }

    /// Waits until it needs a person, with `words` in the message.
    pub async fn stalled(&self, object: &str, words: &str) -> Value {
        let stalled = |found: &Value| is_observed(found) && holds(found, "Stalled") && says(found, words);
        let found = self.wait_for(object, &format!("is Stalled over {words:?}"), stalled).await;
        assert!(!holds(&found, "Reconciling"), "{found:#}");
        found
    }

    /// Waits until a condition has `words` in its message.
    pub async fn saying(&self, object: &str, words: &str) -> Value {
        self.wait_for(object, &format!("says {words:?}"), |found| says(found, words)).await
    }

    /// Waits for an Event of this namespace with `words` in its reason or message.
    pub async fn event(&self, words: &str) {
        let has_words = |event: &Value| format!("{} {}", event["reason"], event["message"]).contains(words);
        eventually(&format!("an Event says {words:?}"), || async { self.list("events").await.iter().any(has_words) })
            .await;
    }

    /// The calls that can change something at the broker, in order.
    pub fn changes(&self) -> Vec<Op> {
        let operations = self.broker.calls().into_iter().map(|call| call.operation);
        operations.filter(|operation| operation.creates() || operation.deletes() || *operation == Op::Update).collect()
    }

    /// Asserts that no call comes after those. No condition marks a call that never comes, so this outwaits the
    /// first retry.
    pub async fn only_ever(&self, changes: &[Op]) {
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(self.changes(), changes);
    }

    #[track_caller]
    pub fn assert_broker_is_empty(&self) {
        let left: Vec<_> = self.broker.instances().into_keys().chain(self.broker.bindings().into_keys()).collect();
        assert_eq!(left, [""; 0], "left at the broker");
    }

    /// Asserts that the Secret `name` has the credentials that the broker holds under `id`.
    pub async fn assert_delivered(&self, name: &str, id: &str) {
        assert_eq!(self.secret(name).await["password"], self.broker.bindings()[id].credentials["password"]);
    }

    /// All that a reader of the namespace or of the logs can see, Secrets aside.
    pub async fn all_that_shows(&self) -> String {
        let mut shown = self.cluster.log("controller") + &self.cluster.log("webhook");
        for kind in ["servicebrokers", "serviceinstances", "servicebindings", "events"] {
            shown += &json!(self.list(kind).await).to_string();
        }
        shown
    }
}

/// Runs one test for each case, all at once.
pub async fn for_each<T>(cases: impl IntoIterator<Item = T>, test: impl AsyncFn(T)) {
    futures::future::join_all(cases.into_iter().map(|case| test(case))).await;
}

pub fn binding(name: &str, instance: &str, spec: Value) -> Value {
    let spec = merged(json!({"instanceRef": {"name": instance}}), spec);
    json!({"kind": "ServiceBinding", "metadata": {"name": name}, "spec": spec})
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn id_of(object: &Value) -> String {
    object["spec"]["externalID"].as_str().expect("it has an id").into()
}

pub fn holds(object: &Value, type_: &str) -> bool {
    condition(object, type_)["status"] == "True"
}

pub fn says(object: &Value, words: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["message"].as_str().is_some_and(|message| message.contains(words)))
}

pub fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}
