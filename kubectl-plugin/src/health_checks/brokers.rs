//! Checks that the controller's client can connect to each broker. It also works before a takeover.

use std::{net::SocketAddr, str::FromStr, time::Duration};

use anyhow::Result;
use catalog_api::{Broker, Scope};
use catalog_osb::{ApiVersion, Client, Endpoint};
use futures::StreamExt;
use url::{Host, Url};

use super::{Check, Finding, Health};
use crate::cluster::{CatalogKind, Cluster};

const TIMEOUT: Duration = Duration::from_secs(15);
const CONCURRENCY: usize = 8;

/// A host name, and the address at which it is reached from this machine.
#[derive(Clone)]
pub struct ConnectTo {
    host: String,
    address: SocketAddr,
}

impl FromStr for ConnectTo {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(host, address)| (Host::parse(host), address.parse())) {
            Some((Ok(Host::Domain(host)), Ok(address))) => Ok(Self { host, address }),
            _ => Err("expected a host name, an IP address and a port, as in broker.brokers.svc=127.0.0.1:8443"),
        }
    }
}

/// One check for each ServiceBroker in `namespace`, or for each broker of either kind.
pub async fn run(cluster: &Cluster, namespace: Option<&str>, connect_to: &[ConnectTo]) -> Result<Vec<Check>> {
    let brokers: Vec<Broker> = match namespace {
        Some(_) => cluster.list(&cluster.here().in_scope(Some(Scope::Namespaced))).await?,
        None => cluster.list_everywhere().await?,
    };
    if brokers.is_empty() {
        return Ok(vec![Check { name: "Brokers".into(), finding: Health::Ok.because("there are none to check") }]);
    }
    let check =
        async |broker: &Broker| Check { name: broker.namespaced_name(), finding: probe(broker, connect_to).await };
    Ok(futures::stream::iter(&brokers).map(check).buffered(CONCURRENCY).collect().await)
}

/// Requests the catalog without the auth Secret, so a 401 counts as success.
async fn probe(broker: &Broker, connect_to: &[ConnectTo]) -> Finding {
    let url = Url::parse(&broker.spec.url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let endpoint = Endpoint {
        url: broker.spec.url.clone(),
        ca_bundle: broker.spec.ca_bundle.clone().unwrap_or_default().0,
        insecure_skip_tls_verify: broker.spec.insecure_skip_tls_verify,
        timeout: TIMEOUT,
        api_version: broker.spec.api_version.parse().unwrap_or(ApiVersion::V2_14),
    };
    let address = connect_to.iter().find(|route| route.host == host).map(|route| route.address);
    let client = match Client::connecting_to(&endpoint, address) {
        Ok(client) => client,
        Err(error) => return Health::Failed.because(error.to_string()),
    };
    match client.catalog().await.outcome {
        Err(problem) if problem.is_tls_failure() => Health::Failed.because(problem.message),
        Err(problem) if problem.status.is_none() => {
            let advice = url.as_ref().filter(|_| address.is_none()).map(how_to_reach).unwrap_or_default();
            Health::Failed.because(format!("was not checked: {problem}")).with(advice)
        }
        Err(problem) if matches!(problem.status, Some(300..400)) => Health::Warning
            .because(problem.message)
            .with(["If that is a login page, it is only because this check sends no credentials.".into()]),
        _ => Health::Ok.because("the controller's client can connect to it"),
    }
}

fn how_to_reach(url: &Url) -> Vec<String> {
    let Some(host) = url.domain() else { return vec!["Run this check where that address can be reached.".into()] };
    let port = url.port_or_known_default().unwrap_or_default();
    let (service, namespace) = match host.split('.').collect::<Vec<_>>()[..] {
        [service, namespace, "svc", ..] => (service, namespace),
        _ => ("SERVICE", "NAMESPACE"),
    };
    vec![
        format!("If it is inside the cluster, run: kubectl port-forward -n {namespace} service/{service} 8443:{port}"),
        format!("and check again with: --connect-to {host}=127.0.0.1:8443"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_in_the_cluster_gets_its_port_forward_command() {
        let advice = how_to_reach(&"https://osb.brokers.svc.cluster.local/api".parse().unwrap());
        assert!(advice[0].ends_with("kubectl port-forward -n brokers service/osb 8443:443"));
        assert!(advice[1].rsplit(' ').next().unwrap().parse::<ConnectTo>().is_ok());
        assert!("10.0.0.1=127.0.0.1:8443".parse::<ConnectTo>().is_err());
    }
}
