//! ClusterServicePolicy, and the commands with which a platform team runs the catalog for many namespaces.

mod approval;
mod batches;
mod deprecation;
mod diff;
mod failing_brokers;
mod limits;
mod sharing;
mod undelete;

use std::ops::Deref;

use catalog_api::{Scope, keys};
use catalog_tests::broker::{Gate, Op, Script};
use catalog_tests::{Cluster, Sandbox, condition, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::admission::transcript::{Transcript, verdict};
use crate::admission::{until_verdict, with};
use crate::controller::world::*;

/// A cluster broker whose plans `small` and `large` cost 10 and 400 USD a month, and a team with the role `edit`.
struct Platform {
    world: World,
    team: Sandbox,
}

impl Deref for Platform {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Platform {
    /// The tests share a cluster of their own, because policies show in every namespace's `doctor`.
    async fn cluster() -> &'static Cluster {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        CLUSTER.get_or_init(|| Cluster::builder().start()).await
    }

    async fn open() -> Self {
        Self::offering(|_| {}).await
    }

    async fn offering(edit: impl FnOnce(&mut Value)) -> Self {
        let platform = Self::unregistered(Self::cluster().await).await;
        platform.broker.edit_service(edit);
        platform.register(json!({})).await;
        until_verdict(&platform, platform.manifest("new", on_plan("none")), "has no plan").await;
        platform
    }

    async fn unregistered(cluster: &Cluster) -> Self {
        let world = World::around(cluster.sandbox().await, Scope::Cluster);
        world.broker.edit_service(|service| {
            for (plan, usd) in service["plans"].as_array_mut().unwrap().iter_mut().zip([10, 400]) {
                plan["metadata"] = json!({"costs": [{"amount": {"usd": usd}, "unit": "MONTHLY"}]});
                plan["maintenance_info"] = json!({"version": "1.0.0"});
            }
        });
        Self { team: world.user("edit").await, world }
    }

    /// An instance on the plan `small`, with `spec` merged in.
    fn manifest(&self, name: &str, spec: Value) -> Value {
        with(self.instance(name, spec), json!({"apiVersion": catalog_api::API_VERSION}))
    }

    /// A policy for this platform's class, with `spec` merged in.
    fn policy(&self, spec: Value) -> Value {
        let spec = with(json!({"plans": [{"class": self.name}]}), spec);
        let metadata = json!({"name": self.name});
        json!({"apiVersion": catalog_api::API_VERSION, "kind": "ClusterServicePolicy", "metadata": metadata, "spec": spec})
    }

    /// Applies the one policy, and waits until both servers have it.
    async fn enforce(&self, spec: Value) {
        self.apply(self.policy(spec)).await.ok();
        // Each server gets policies in the order in which they were written, so a later one serves as a marker.
        let marker = format!("marker-{}", uuid::Uuid::new_v4());
        let probe = World::around(self.cluster.sandbox().await, Scope::Namespaced);
        let spec = json!({"plans": [{"class": probe.name}], "deprecated": {"message": marker}});
        self.create(json!({"kind": "ClusterServicePolicy", "metadata": {"name": marker}, "spec": spec})).await;
        probe.register(json!({})).await;
        until_verdict(
            &probe,
            with(probe.instance("new", json!({})), json!({"apiVersion": catalog_api::API_VERSION})),
            &marker,
        )
        .await;
        probe.order(json!({})).await;
        probe.wait_condition(INSTANCE, "Deprecated", "True").await;
        probe.remove(INSTANCE).await;
        self.delete(&format!("clusterservicepolicy/{marker}")).await;
    }

    async fn provision_as(&self, name: &str, spec: Value) -> String {
        self.create(self.instance(name, spec)).await;
        id_of(&self.ready(&instance(name)).await)
    }

    fn transcript(&self) -> Transcript {
        Transcript::new(&[(&self.name, "db")])
    }

    /// Gives both plans a new maintenance version.
    async fn release(&self, version: &str) {
        self.broker.edit_service(|service| {
            service["plans"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|plan| plan["maintenance_info"]["version"] = version.into())
        });
        self.relist().await;
        let asking = |plan| self.manifest("new", with(on_plan(plan), json!({"maintenanceInfo": {"version": "0"}})));
        for plan in ["small", "large"] {
            until_verdict(self, asking(plan), &format!("only version \"{version}\"")).await;
        }
    }
}

fn on_plan(plan: &str) -> Value {
    json!({"clusterServicePlanExternalName": plan})
}

fn instance(name: &str) -> String {
    format!("serviceinstance/{name}")
}

#[tokio::test]
async fn teams_read_policies_and_cannot_write_them_and_a_mistake_in_one_is_named() {
    let platform = Platform::open().await;
    platform.create(platform.policy(json!({"maxInstances": 1}))).await;
    assert!(platform.team.kubectl("get clusterservicepolicies").await.ok().contains(&platform.name));
    for verb in ["create", "update", "patch", "delete"] {
        assert_eq!(platform.team.kubectl(["auth", "can-i", verb, "clusterservicepolicies"]).await.stdout.trim(), "no");
    }

    let mut transcript = platform.transcript();
    for (case, spec) in [
        ("No rule", json!({})),
        (
            "Values out of range",
            json!({"maxInstances": -1, "maxMonthlyCost": {"usd": -5, "$": 1}, "deletionDelay": "3d"}),
        ),
        ("A currency twice", json!({"maxMonthlyCost": {"usd": 1, "USD": 2}})),
        (
            "A currency that the catalog lacks",
            json!({"plans": [{"class": platform.name, "plan": "large"}], "maxMonthlyCost": {"eur": 1}}),
        ),
        ("No class", json!({"plans": [{"plan": "large"}], "requireApproval": true})),
        (
            "Misspelt names",
            json!({"plans": [{"class": "nothing-like-it"}, {"class": platform.name, "plan": "lrage"}], "maxInstances": 1}),
        ),
        ("A deadline that is no date", json!({"deprecated": {"deadline": "June"}})),
        ("A deprecation of everything", json!({"plans": null, "deprecated": {}})),
    ] {
        transcript.create(case, &platform, with(platform.policy(spec), json!({"metadata": {"name": "new"}}))).await;
    }
    insta::assert_snapshot!("policies", transcript);
}
