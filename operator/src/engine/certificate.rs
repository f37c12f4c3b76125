//! Checks a self-issued certificate, in case the server that issued it has failed to renew it.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

/// A server renews its certificate with a third of the validity left, so with a sixth left the renewal is overdue.
const OVERDUE_FRACTION: i64 = 6;

/// What is wrong with the stored certificate, if anything.
pub async fn check(client: &Client, namespace: &str, name: &str) -> Result<Option<String>> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let secret = secrets.get_opt(name).await.with_context(|| format!("cannot read the Secret {name}"))?;
    let pem = secret.and_then(|secret| secret.data?.remove("tls.crt"));
    Ok(match pem.and_then(|pem| validity(&pem.0)) {
        None => Some(format!("the Secret {name} holds no certificate")),
        Some((from, until)) => is_overdue(from, until, Timestamp::now())
            .then(|| format!("the certificate in the Secret {name} is valid only until {until}")),
    })
}

fn validity(pem: &[u8]) -> Option<(Timestamp, Timestamp)> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let validity = certificate.validity();
    let time = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
    Some((time(validity.not_before), time(validity.not_after)))
}

fn is_overdue(from: Timestamp, until: Timestamp, now: Timestamp) -> bool {
    until.as_second() - now.as_second() <= (until.as_second() - from.as_second()) / OVERDUE_FRACTION
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_overdue_in_the_last_sixth_of_its_life() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (now, overdue) in [(0, false), (499, false), (500, true), (600, true), (9000, true)] {
            assert_eq!(is_overdue(at(0), at(600), at(now)), overdue, "at {now}");
        }
    }
}
