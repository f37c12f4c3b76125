//! Does admission answer, and will it go on doing so?

use anyhow::{Context, Result};
use catalog_api::{Instance, InstanceSpec};
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Secret},
    jiff::Timestamp,
};
use kube::ResourceExt;

use super::{Finding, Health};
use crate::{
    cluster::{Cluster, status_of},
    installation,
    views::relative,
};

/// A dry run passes through the definition, the certificate and the webhook at once, and stores nothing.
pub async fn answers(cluster: &Cluster) -> Result<Option<Finding>> {
    // It names no class, which only the webhook objects to.
    let probe = Instance::new("kubectl-catalog-doctor", Some(&cluster.namespace), InstanceSpec::default());
    Ok(Some(match cluster.create(&probe, true).await {
        Ok(_) => Health::Failed
            .because("is not called, so new objects get no id and no finalizer")
            .with(["Its MutatingWebhookConfiguration is missing: upgrade the Helm release to put it back.".into()]),
        Err(error) => match status_of(&error) {
            Some(status) if status.code == 422 => Health::Ok.because("answers"),
            Some(status) if status.message.contains("failed calling webhook") => Health::Failed
                .because("does not answer, so nothing can be ordered or changed")
                .with([status.message.clone()]),
            _ => return Err(error),
        },
    }))
}

pub async fn certificate(cluster: &Cluster, deployments: &[Deployment]) -> Result<Option<Finding>> {
    let Some(webhook) = installation::component(deployments, "webhook") else { return Ok(None) };
    let name = installation::flag(webhook, "cert-secret").context("the webhook has no --cert-secret")?;
    let namespace = webhook.namespace().unwrap_or_default();
    let secret = cluster.api_in::<Secret>(&namespace).get(name).await?;
    let pem = secret.data.unwrap_or_default().remove("tls.crt").unwrap_or_default();
    let (from, until) =
        validity(&pem.0).with_context(|| format!("Secret {namespace}/{name} holds no certificate in tls.crt"))?;
    Ok(Some(judge(from, until, Timestamp::now())))
}

fn validity(pem: &[u8]) -> Option<(Timestamp, Timestamp)> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let validity = pem.parse_x509().ok()?.validity.clone();
    let [from, until] = [validity.not_before, validity.not_after].map(|time| Timestamp::from_second(time.timestamp()));
    Some((from.ok()?, until.unwrap_or(Timestamp::MAX)))
}

/// The webhook renews with a third of the lifetime left, so a fifth means that something is wrong.
fn judge(from: Timestamp, until: Timestamp, now: Timestamp) -> Finding {
    let left = until.duration_since(now);
    match relative(until) {
        when if now >= until => Health::Failed.because(format!("expired {when}")),
        _ if now < from => Health::Failed.because(format!("becomes valid only {}", relative(from))),
        when if left < until.duration_since(from) / 5 => {
            Health::Warning.because(format!("expires {when}, and is overdue for renewal"))
        }
        when => Health::Ok.because(format!("expires {when}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_judged_by_how_much_of_its_life_is_left() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (now, expected) in [(-1, Health::Failed), (79, Health::Ok), (81, Health::Warning), (100, Health::Failed)] {
            assert!(judge(at(0), at(100), at(now)).health == expected, "{now}");
        }
    }
}
