//! Restarts pods whose certificate or token is no longer valid. New pods obtain their own, so the operator writes none.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{Reconciler, certificate, client::SELECTOR, install::Install};
use crate::catalog::annotations::CERTIFICATE_SECRET;

/// On pods: when they were last restarted to renew their certificate.
const RENEWAL_REQUESTED: &str = "operator.servicecatalog.k8s.io/certificate-renewal-requested-at";
/// On pods: the uid of the ServiceAccount for which they were restarted.
const ACCOUNT_UID: &str = "operator.servicecatalog.k8s.io/service-account-uid";
/// New pods need time to start and to renew the certificate.
const MIN_RESTART_INTERVAL: SignedDuration = SignedDuration::from_mins(10);

impl Reconciler {
    pub(super) async fn restart_pods_with_invalid_credentials(&self, install: &Install) -> Result<()> {
        for deployment in self.deployments().list(&ListParams::default().labels(SELECTOR)).await? {
            if !install.controls(&deployment) {
                continue;
            }
            let name = deployment.name_any();
            let problem = self.repeated_certificate_problem(&deployment).await?;
            if let Some(uid) = self.recreated_account(&deployment).await? {
                self.restart(&name, ACCOUNT_UID, &uid).await?;
                install.info("Restarted", &format!("restarted {name}, whose ServiceAccount was recreated"));
            } else if let Some(problem) = problem.filter(|_| !was_restarted_for_renewal(&deployment)) {
                self.restart(&name, RENEWAL_REQUESTED, &Timestamp::now().to_string()).await?;
                install.warn("CertificateOverdue", &format!("{problem}; restarted {name}, to have it renewed"));
            }
        }
        Ok(())
    }

    /// A problem counts only if the previous check also found one, so that the pods have time to renew by themselves.
    async fn repeated_certificate_problem(&self, deployment: &Deployment) -> Result<Option<String>> {
        let Some(secret) = deployment.annotations().get(CERTIFICATE_SECRET) else { return Ok(None) };
        let problem = certificate::check(&self.client, &self.release.namespace, secret).await?;
        let mut failed = self.failed_certificates.lock().await;
        let failed_before = failed.remove(&deployment.name_any());
        if problem.is_some() {
            failed.insert(deployment.name_any());
        }
        Ok(problem.filter(|_| failed_before))
    }

    /// The uid of the pods' ServiceAccount, if it was recreated after they started. Deleting a ServiceAccount
    /// invalidates its tokens, and the kubelet would take most of an hour to fetch new ones.
    async fn recreated_account(&self, deployment: &Deployment) -> Result<Option<String>> {
        let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let Some(name) = pod.and_then(|pod| pod.service_account_name.as_ref()) else { return Ok(None) };
        let account =
            Api::<ServiceAccount>::namespaced(self.client.clone(), &self.release.namespace).get_opt(name).await?;
        let newer = account.filter(|account| account.creation_timestamp() > deployment.creation_timestamp());
        Ok(newer.and_then(|account| account.uid()).filter(|uid| pod_annotation(deployment, ACCOUNT_UID) != Some(uid)))
    }

    /// This is a merge patch, so that the next server-side apply does not remove the annotation.
    async fn restart(&self, deployment: &str, annotation: &str, value: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": {annotation: value}}}}}));
        self.deployments().patch(deployment, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    fn deployments(&self) -> Api<Deployment> {
        Api::namespaced(self.client.clone(), &self.release.namespace)
    }
}

fn was_restarted_for_renewal(deployment: &Deployment) -> bool {
    let last = pod_annotation(deployment, RENEWAL_REQUESTED).and_then(|time| time.parse().ok());
    last.is_some_and(|last| Timestamp::now().duration_since(last) < MIN_RESTART_INTERVAL)
}

fn pod_annotation<'a>(deployment: &'a Deployment, name: &str) -> Option<&'a String> {
    deployment.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?.get(name)
}
