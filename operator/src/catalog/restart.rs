//! Restarts pods whose credentials have gone bad. The operator writes no key or token itself: new pods get their own.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

/// On the webhook's pods: when they were last restarted for their certificate.
const RENEWAL_REQUESTED: &str = "operator.servicecatalog.k8s.io/certificate-renewal-requested-at";
/// On pods: the uid of the ServiceAccount for which they were restarted.
const ACCOUNT: &str = "operator.servicecatalog.k8s.io/service-account-uid";
/// Leaves new pods the time to start and renew.
const RENEWAL_PAUSE: SignedDuration = SignedDuration::from_mins(10);

/// One of the catalog's Deployments.
pub struct Server {
    client: Client,
    namespace: String,
    deployment: Deployment,
}

impl Server {
    pub async fn find(client: &Client, namespace: &str, name: &str) -> Result<Option<Self>> {
        let found = Api::namespaced(client.clone(), namespace).get_opt(name).await?;
        Ok(found.map(|deployment| Self { client: client.clone(), namespace: namespace.into(), deployment }))
    }

    /// A webhook renews at start-up whatever is due. Returns false if it was restarted for that a short while ago.
    pub async fn restart_for_renewal(&self) -> Result<bool> {
        let now = Timestamp::now();
        let last = self.pod_annotation(RENEWAL_REQUESTED).and_then(|time| time.parse().ok());
        if last.is_some_and(|last| now.duration_since(last) < RENEWAL_PAUSE) {
            return Ok(false);
        }
        self.annotate_pods(RENEWAL_REQUESTED, &now.to_string()).await?;
        Ok(true)
    }

    /// A token dies with its ServiceAccount, and the kubelet would take most of an hour to fetch another.
    pub async fn restart_if_account_is_new(&self) -> Result<bool> {
        let pod = self.deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let Some(name) = pod.and_then(|pod| pod.service_account_name.as_ref()) else { return Ok(false) };
        let account = Api::<ServiceAccount>::namespaced(self.client.clone(), &self.namespace).get_opt(name).await?;
        let newer = account.filter(|account| account.creation_timestamp() > self.deployment.creation_timestamp());
        match newer.and_then(|account| account.uid()) {
            Some(uid) if self.pod_annotation(ACCOUNT) != Some(&uid) => self.annotate_pods(ACCOUNT, &uid).await?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn pod_annotation(&self, name: &str) -> Option<&String> {
        self.deployment.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?.get(name)
    }

    /// Not an apply, so the engine leaves the annotation as another manager's.
    async fn annotate_pods(&self, name: &str, value: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": {name: value}}}}}));
        let deployments = Api::<Deployment>::namespaced(self.client.clone(), &self.namespace);
        deployments.patch(&self.deployment.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }
}
