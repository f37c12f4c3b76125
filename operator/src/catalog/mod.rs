//! The service catalog as a product of the engine.

mod categories;
mod certificate;
mod leftovers;
mod manifests;
mod rendering;
mod restart;
mod spec;

use std::cell::Cell;

use anyhow::{Context, Result};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        apps::v1::Deployment,
        core::v1::{ConfigMap, Service, ServiceAccount},
        policy::v1::PodDisruptionBudget,
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

pub use manifests::Facts;
pub use rendering::Rendering;
pub use spec::{DeletionPolicy, ServiceCatalog, ServiceCatalogSpec};

use crate::engine::{self, Gate, Id, Kind, Product, Reach, Store};
use restart::Server;

type Install = engine::Install<ServiceCatalogSpec>;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const CLUSTER_ID: &str = "cluster-info";
const INSTANCES_NAMED: u32 = 5;

/// The Helm release that the operator stands in for.
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub version: String,
    pub image: String,
}

impl Release {
    fn controller(&self) -> String {
        format!("{}-catalog-controller-manager", self.name)
    }

    fn webhook(&self) -> String {
        format!("{}-catalog-webhook", self.name)
    }
}

/// The objects that the chart would render for this spec.
pub fn manifests(release: &Release, facts: &Facts, spec: &ServiceCatalogSpec) -> Result<Vec<serde_json::Value>> {
    let mut objects = manifests::manifests(release, facts, spec)?;
    categories::apply(spec, &mut objects);
    Ok(objects)
}

/// A new webhook accepts what an old controller writes, so it goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Definitions,
    Access,
    Webhook,
    Controller,
}

pub struct Catalog {
    client: Client,
    release: Release,
    /// Whether the last check found fault with the certificate. The webhook gets until the next to renew it.
    certificate_was_faulty: Cell<bool>,
}

impl Catalog {
    pub fn new(client: Client, release: Release) -> Self {
        Self { client, release, certificate_was_faulty: Cell::new(false) }
    }

    async fn facts(&self, spec: &ServiceCatalogSpec) -> Result<Facts> {
        let version = self.client.apiserver_version().await.context("cannot ask for the version of Kubernetes")?;
        let minor = engine::parse_version(&version.git_version).map_err(anyhow::Error::msg)?.minor;
        let cluster_id_namespace =
            match spec.controller_manager.as_ref().and_then(|own| own.cluster_id_namespace.clone()) {
                Some(namespace) => namespace,
                // The Go controller's own default keeps it there, and brokers may key their records by it.
                None if !self.has_cluster_id(&self.release.namespace).await?
                    && self.has_cluster_id("default").await? =>
                {
                    "default".into()
                }
                None => self.release.namespace.clone(),
            };
        Ok(Facts { kubernetes_minor: minor.try_into()?, cluster_id_namespace })
    }

    async fn has_cluster_id(&self, namespace: &str) -> Result<bool> {
        let found = Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get_opt(CLUSTER_ID).await;
        let data = found.context("cannot look for the cluster id")?.and_then(|config_map| config_map.data);
        Ok(data.is_some_and(|data| data.contains_key("id")))
    }
}

impl Product for Catalog {
    type Spec = ServiceCatalogSpec;
    type Stage = Stage;

    const SELECTOR: &str = "app.kubernetes.io/name=service-catalog";
    const PREDECESSORS: &[&str] = &["helm", "kubectl-client-side-apply"];

    fn resource() -> ApiResource {
        ApiResource::erase::<ServiceCatalog>(&())
    }

    /// A kind that the chart drops stays here, so that upgrades still prune it.
    fn kinds() -> Vec<Kind> {
        vec![
            Kind::of::<CustomResourceDefinition>(Reach::WholeCluster),
            Kind::of::<ServiceAccount>(Reach::OwnNamespace),
            Kind::of::<ClusterRole>(Reach::WholeCluster),
            Kind::of::<Role>(Reach::WholeCluster),
            Kind::of::<ClusterRoleBinding>(Reach::WholeCluster),
            Kind::of::<RoleBinding>(Reach::WholeCluster),
            Kind::of::<ConfigMap>(Reach::OwnNamespace),
            Kind::of::<Service>(Reach::OwnNamespace),
            Kind::of::<PodDisruptionBudget>(Reach::OwnNamespace),
            Kind::of::<Deployment>(Reach::OwnNamespace),
            Kind::of::<MutatingWebhookConfiguration>(Reach::WholeCluster),
            Kind::of::<ValidatingWebhookConfiguration>(Reach::WholeCluster),
        ]
    }

    fn stage(&self, object: &Id) -> Stage {
        match object.kind.as_str() {
            "CustomResourceDefinition" => Stage::Definitions,
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Stage::Webhook,
            "Deployment" if object.name == self.release.webhook() => Stage::Webhook,
            "Deployment" => Stage::Controller,
            _ => Stage::Access,
        }
    }

    async fn manifests(&self, spec: &ServiceCatalogSpec) -> Result<Vec<DynamicObject>> {
        Ok(serde_json::from_value(manifests(&self.release, &self.facts(spec).await?, spec)?.into())?)
    }

    async fn before_create(&self, install: &Install, found: &[(Id, DynamicObject)]) -> Result<Gate> {
        Ok(leftovers::gate(found, &self.release, install.spec()?.adopt_helm_release == Some(true)))
    }

    /// Deletes what an adopted release had and the spec does not ask for.
    async fn after_create(&self, install: &Install, store: &Store) -> Result<()> {
        if install.spec()?.adopt_helm_release != Some(true) {
            return Ok(());
        }
        for (id, object) in store.inventory().await? {
            if leftovers::is_of_helm_release(&object, &self.release) && !leftovers::is_kept(&id, &object) {
                store.delete(&id, &object).await?;
                install.tell("Pruned", &format!("deleted {id}, which only the Helm release had"));
            }
        }
        Ok(())
    }

    /// With no controller, an instance can be neither changed nor deprovisioned.
    async fn before_delete(&self, install: &Install) -> Result<Gate> {
        if install.spec()?.deletion_policy == Some(DeletionPolicy::LeaveInstances) {
            return Ok(Gate::Open);
        }
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("servicecatalog.k8s.io", "v1beta1", "ServiceInstance"));
        let instances = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let page = match instances.list_metadata(&ListParams::default().limit(INSTANCES_NAMED)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Gate::Open),
            listed => listed.context("cannot tell whether instances exist")?,
        };
        if page.items.is_empty() {
            return Ok(Gate::Open);
        }
        let names =
            page.iter().map(|instance| format!("{}/{}", instance.namespace().unwrap_or_default(), instance.name_any()));
        let more = page.metadata.continue_.iter().filter(|token| !token.is_empty()).map(|_| "and more".to_owned());
        let message = format!(
            "waiting while ServiceInstances exist: {}. Delete them, or set spec.deletionPolicy to LeaveInstances",
            names.chain(more).collect::<Vec<_>>().join(", ")
        );
        Ok(Gate::Closed { reason: "InstancesExist", message })
    }

    async fn after_delete(&self, install: &Install) -> Result<()> {
        install
            .tell("Kept", "kept the CRDs and their objects, the cluster id, the webhook's certificate and the Lease");
        Ok(())
    }

    async fn check_perishables(&self, install: &Install) -> Result<()> {
        let fault = certificate::fault(&self.client, &self.release).await?;
        let was_faulty = self.certificate_was_faulty.replace(fault.is_some());
        for name in [self.release.webhook(), self.release.controller()] {
            let Some(server) = Server::find(&self.client, &self.release.namespace, &name).await? else { continue };
            if server.restart_if_account_is_new().await? {
                install.tell("Restarted", &format!("restarted {name}, whose ServiceAccount was made anew"));
            } else if let Some(fault) = fault.as_ref().filter(|_| was_faulty && name == self.release.webhook())
                && server.restart_for_renewal().await?
            {
                install.warn("CertificateOverdue", &format!("{fault}; restarted {name}, to have it renewed"));
            }
        }
        Ok(())
    }
}
