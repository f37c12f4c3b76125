//! Three teams on one cluster, each holding only the built-in `edit` role in its own namespace.

mod access;
mod isolation;
mod sharing;
mod spending;

use catalog_tests::broker::ScriptedBroker;
use catalog_tests::{Cluster, Sandbox};
use serde_json::{Value, json};

use crate::admission::transcript::Transcript;
use crate::admission::{named, object, until_verdict, with};

struct Campus {
    /// The platform team, in a namespace of its own.
    admin: Sandbox,
    shop: Sandbox,
    reports: Sandbox,
    billing: Sandbox,
    /// Named after the admin's namespace, as is its one class. The plans are `small` and `large`.
    broker: ScriptedBroker,
}

impl Campus {
    /// The broker is not registered yet.
    async fn on(cluster: &Cluster) -> Self {
        let tenant = async || cluster.sandbox().await.user("edit").await;
        let (admin, shop, reports, billing) = tokio::join!(cluster.sandbox(), tenant(), tenant(), tenant());
        Self { broker: ScriptedBroker::start(&admin.name), admin, shop, reports, billing }
    }

    async fn open() -> Self {
        let campus = Self::on(&Cluster::shared().await).await;
        campus.register().await;
        campus
    }

    async fn register(&self) {
        self.admin.create(json!(self.broker.object(None))).await;
        self.admin.wait_ready(&format!("clusterservicebroker/{}", self.class())).await;
        until_verdict(&self.shop, self.order("unlisted", json!({})), "has no plan").await;
    }

    fn class(&self) -> &str {
        self.broker.name()
    }

    fn order(&self, plan: &str, more: Value) -> Value {
        let spec = json!({"clusterServiceClassExternalName": self.class(), "clusterServicePlanExternalName": plan});
        object("ServiceInstance", with(spec, more))
    }

    async fn provision(&self, tenant: &Sandbox, name: &str, plan: &str, more: Value) -> Value {
        tenant.create(named(name, self.order(plan, more))).await;
        tenant.wait_ready(&format!("serviceinstance/{name}")).await
    }

    fn transcript(&self) -> Transcript {
        Transcript::new(&[
            (self.class(), "db"),
            (&self.shop.name, "shop"),
            (&self.reports.name, "reports"),
            (&self.billing.name, "billing"),
        ])
    }
}

fn only(tenant: &Sandbox) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": tenant.name}})
}

fn binding_to(owner: &Sandbox, instance: &str) -> Value {
    crate::admission::binding(instance, json!({"instanceRef": {"namespace": owner.name}}))
}
