//! What the current build has to do with the objects of the scenario, whether they were loaded or upgraded in place.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use catalog_api::keys;
use catalog_tests::{broker::Op, eventually, measure::series};
use serde_json::{Value, json};

use super::{
    brokers::Brokers,
    items, members,
    objects::{Namespaces, external_id, find, name, of_kind, reference},
    preserved::lost_fields,
    text,
};

pub struct Upgraded {
    pub namespaces: Namespaces,
    pub brokers: Brokers,
    /// The objects as release 0.4.0 left them.
    pub stored: Vec<Value>,
}

impl Upgraded {
    pub async fn assert_nothing_changes(&self) {
        self.wait_until_reconciled().await;
        self.assert_only_calls(&[Op::PollInstance, Op::PollBinding]);
        self.assert_secrets_unchanged(&[]).await;
        let mut lost = Vec::new();
        for object in &self.stored {
            lost.extend(lost_fields(object, &self.namespaces.current(object).await));
        }
        assert!(lost.is_empty(), "{lost:#?}");
    }

    pub async fn assert_everything_still_works(&self) {
        self.operations_finish().await;
        self.catalogs_are_relisted().await;
        self.instances_are_updated().await;
        self.bindings_are_rotated().await;
        self.everything_is_deleted().await;
        assert_eq!(self.brokers.violations(), [""; 0]);
    }

    /// A reconcile that changes nothing leaves no trace. But the controller queues every object at its start, so all
    /// have had their turn once it has polled each operation twice and its queue is empty.
    async fn wait_until_reconciled(&self) {
        let polls = |id: &str| self.brokers.calls().iter().filter(|call| call.id() == id).count();
        let earlier: Vec<_> = self.in_progress().into_keys().map(|id| (id, polls(id))).collect();
        assert_eq!(earlier.len(), 7);
        for (id, count) in earlier {
            eventually(&format!("the operation on {id} is polled twice"), || async { polls(id) >= count + 2 }).await;
        }
        eventually("the controller's queue is empty", || async {
            let page = self.namespaces.catalog.cluster.metrics("controller").await;
            series(&page).all(|line| line.name != "servicecatalog_queue_depth" || line.value == 0.0)
        })
        .await;
    }

    /// The broker's token for each operation in progress, by the id that the operation is about.
    fn in_progress(&self) -> BTreeMap<&str, &str> {
        let polled = self.stored.iter().filter(|object| object["status"]["asyncOpInProgress"] == true);
        polled
            .map(|object| {
                let status = &object["status"];
                let id = status["credentials"]["operationID"].as_str().unwrap_or(external_id(object));
                (id, text(&status["lastOperation"]))
            })
            .collect()
    }

    /// Asserts that every call is one of these, and is about an operation that was in progress.
    fn assert_only_calls(&self, allowed: &[Op]) {
        let in_progress = self.in_progress();
        for call in self.brokers.calls() {
            let token = in_progress.get(call.id()).copied();
            assert!(allowed.contains(&call.operation) && token.is_some(), "unexpected broker call: {call:#?}");
            if call.operation != Op::FetchBinding {
                assert_eq!(call.field("operation"), token, "{call:#?}");
            }
        }
    }

    async fn assert_secrets_unchanged(&self, except: &[&str]) {
        for before in of_kind(&self.stored, "Secret").filter(|secret| !except.contains(&name(secret))) {
            let after = self.namespaces.current(before).await;
            for part in ["metadata", "data"] {
                assert_eq!(after[part], before[part], "the {part} of {}", reference(before));
            }
        }
    }

    fn id(&self, object: &str) -> &str {
        external_id(find(&self.stored, object))
    }

    /// Waits until the binding is Ready with other credentials than `old`, and checks them against the broker's.
    async fn wait_new_credentials(&self, binding: &Value, old: &str) -> BTreeMap<String, String> {
        let namespace = self.namespaces.of(binding);
        let is_new = |secret: &Value| secret["data"]["username"] != BASE64_STANDARD.encode(old);
        namespace.wait_for(&format!("secret/{}", name(binding)), "has new credentials", is_new).await;
        let secret = namespace.secret(name(binding)).await;
        assert_eq!(self.brokers.resource(&secret["username"]).unwrap().credentials["password"], secret["password"]);
        let is_in_use = |found: &Value| credentials_id(found) == secret["username"];
        namespace.wait_for(&reference(binding), "has recorded the new credentials", is_in_use).await;
        namespace.wait_ready(&reference(binding)).await;
        secret
    }

    async fn operations_finish(&self) {
        let Self { namespaces: Namespaces { shop, .. }, brokers, stored } = self;
        brokers.finish.open();
        shop.wait_ready("serviceinstance/provisioning").await;
        let updated = shop.wait_ready("serviceinstance/updating").await;
        assert_eq!(updated["status"]["externalProperties"]["clusterServicePlanExternalID"], "acme-large");
        for object in ["serviceinstance/deprovisioning", "servicebinding/unbinding", "secret/unbinding"] {
            shop.wait_gone(object).await;
        }
        let delivered = self.wait_new_credentials(find(stored, "ServiceBinding/binding"), "").await;
        assert_eq!(delivered["username"], self.id("ServiceBinding/binding"));
        let rotating = find(stored, "ServiceBinding/rotating");
        let delivered = self.wait_new_credentials(rotating, external_id(rotating)).await;
        assert_eq!(rotating["status"]["credentials"]["operationID"], delivered["username"]);
        let has_no_old = |found: &Value| items(&found["status"]["credentials"]["retired"]).is_empty();
        shop.wait_for("servicebinding/revoking", "has no old credentials", has_no_old).await;

        self.assert_only_calls(&[Op::PollInstance, Op::PollBinding, Op::FetchBinding]);
        self.assert_secrets_unchanged(&["rotating", "unbinding"]).await;
    }

    /// The classes and plans have to stay the same objects, with what an admin has set on them.
    async fn catalogs_are_relisted(&self) {
        let shop = &self.namespaces.shop;
        for broker in ["clusterservicebroker/acme", "servicebroker/team"] {
            shop.patch(broker, json!({"spec": {"relistRequests": 1}})).await;
            shop.wait_ready(broker).await;
        }
        assert_eq!(self.brokers.calls().iter().filter(|call| call.operation == Op::Catalog).count(), 2);
        for kind in ["ClusterServiceClass", "ClusterServicePlan", "ServiceClass", "ServicePlan"] {
            for object in of_kind(&self.stored, kind) {
                assert_eq!(lost_fields(object, &self.namespaces.current(object).await), [""; 0]);
            }
        }
    }

    async fn instances_are_updated(&self) {
        let Self { namespaces: Namespaces { shop, .. }, brokers, stored } = self;
        let changes = |id: &str| {
            let calls = brokers.calls().into_iter().filter(|call| call.id() == id);
            calls.filter(|call| matches!(call.operation, Op::Provision | Op::Update)).count()
        };
        // A new generation makes the controller compare its parameters with the stored checksum.
        for object in ["ServiceInstance/ready", "ServiceInstance/from-sources", "ServiceInstance/watching"] {
            shop.patch(object, json!({"spec": {"deletionPolicy": "Delete"}})).await;
            shop.wait_ready(object).await;
            assert_eq!(changes(self.id(object)), 0, "{object} was updated with the parameters that it had");
        }

        for instance in of_kind(stored, "ServiceInstance").filter(|instance| name(instance) != "deprovisioning") {
            let (object, id) = (reference(instance), external_id(instance));
            let held = brokers.resource(id).map(|held| held.parameters);
            let change =
                json!({"metadata": {"annotations": {keys::PAUSED: null}}, "spec": {"parameters": {"size": 3}}});
            shop.patch(&object, change).await;
            shop.wait_ready(&object).await;
            let mut expected = held.unwrap_or(json!({"encrypted": true}));
            expected["size"] = json!(3);
            assert_eq!(brokers.resource(id).unwrap().parameters, expected, "{object}");
            // The relist changed the broker's spec, which retries a refused request.
            let most = if name(instance).ends_with("refused") { 2 } else { 1 };
            assert!((1..=most).contains(&changes(id)), "{object}");
        }

        shop.patch("secret/watched", json!({"stringData": {"json": r#"{"adminPassword": "second"}"#}})).await;
        eventually("the changed Secret has reached the broker", || async {
            brokers.resource(self.id("ServiceInstance/watching")).unwrap().parameters["adminPassword"] == "second"
        })
        .await;
    }

    async fn bindings_are_rotated(&self) {
        for binding in of_kind(&self.stored, "ServiceBinding").filter(|binding| name(binding) != "unbinding") {
            let namespace = self.namespaces.of(binding);
            let before = namespace.try_get(&format!("secret/{}", name(binding))).await.unwrap_or_default();
            let old = BASE64_STANDARD.decode(text(&before["data"]["username"])).unwrap();
            let change = json!({"metadata": {"annotations": {keys::PAUSED: null}}, "spec": {"rotateRequests": 2}});
            namespace.patch(&reference(binding), change).await;
            self.wait_new_credentials(binding, &String::from_utf8(old).unwrap()).await;

            let after = namespace.get(&format!("secret/{}", name(binding))).await;
            for (key, value) in members(&before["data"]).filter(|(key, _)| *key != "username" && *key != "password") {
                assert_eq!(after["data"][key], *value, "the key {key} of {}", reference(binding));
            }
        }
        assert!(self.brokers.resource(self.id("ServiceBinding/overlap")).is_some(), "the overlap was cut short");
    }

    async fn everything_is_deleted(&self) {
        let shop = &self.namespaces.shop;
        let refusal = shop.kubectl("delete serviceinstance ready --dry-run=server").await.err();
        assert!(refusal.contains("protected"), "{refusal}");
        shop.patch("serviceinstance/ready", json!({"metadata": {"labels": {keys::PROTECTED: null}}})).await;

        for kind in ["ServiceBinding", "ServiceInstance", "ServiceBroker", "ClusterServiceBroker", "ServiceCatalog"] {
            let remaining = || of_kind(&self.stored, kind).filter(|old| old["metadata"]["deletionTimestamp"].is_null());
            for object in remaining() {
                self.namespaces.of(object).delete(&reference(object)).await;
            }
            for object in remaining() {
                self.namespaces.of(object).wait_gone(&reference(object)).await;
            }
        }
        let brokers = self.brokers.both().into_iter();
        let left = brokers.flat_map(|broker| broker.instances().into_keys().chain(broker.bindings().into_keys()));
        assert_eq!(left.collect::<Vec<_>>(), [self.id("ServiceInstance/retained")]);
    }
}

fn credentials_id(binding: &Value) -> &str {
    binding["status"]["credentials"]["externalID"].as_str().unwrap_or(external_id(binding))
}
