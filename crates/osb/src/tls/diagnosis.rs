//! Says why a TLS handshake failed and what to do about it. The errors of rustls name neither the certificate nor,
//! for a weak key, the real cause.

use std::{error::Error as StdError, io};

use rustls::{AlertDescription, CertificateError, Error, PeerIncompatible, pki_types::CertificateDer};
use x509_parser::{
    certificate::X509Certificate,
    oid_registry::{
        OID_EC_P256, OID_NIST_EC_P384, OID_NIST_EC_P521, OID_PKCS1_MD5WITHRSAENC, OID_PKCS1_SHA1WITHRSA,
        OID_SHA1_WITH_RSA,
    },
    parse_x509_certificate,
    public_key::PublicKey,
    x509::X509Version,
};

const SUPPORTED_KEYS: &str = "a P-256, P-384 or RSA key of 2048 to 8192 bits";
const ECDSA_WITH_SHA1: &str = "1.2.840.10045.4.1";
const MAX_CHAIN_LENGTH: usize = 8;

/// The TLS error among the causes of a failure to connect.
pub fn tls_error<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Error> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let cause = |error: &&'a (dyn StdError + 'static)| match (*error).downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn StdError + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), cause).find_map(|error| error.downcast_ref())
}

/// Every detectable cause, each with its fix. `presented` is empty if the handshake ended before the certificates.
pub fn explain(error: &Error, presented: &[CertificateDer], bundle: &[CertificateDer]) -> String {
    let mut causes = chain_defects(presented, bundle);
    causes.extend(known_cause(error).map(str::to_owned));
    if causes.is_empty() {
        causes.push(format!(
            "{error}; check that each certificate in the broker's chain is X.509 version 3, has {SUPPORTED_KEYS}, \
             and is signed with SHA-256 or SHA-384"
        ));
    }
    causes.join(". Also, ")
}

fn known_cause(error: &Error) -> Option<&'static str> {
    use CertificateError::*;
    Some(match error {
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "a certificate in the broker's chain has expired; renew it"
        }
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "a certificate in the broker's chain is not valid yet; check its dates and the clocks"
        }
        Error::InvalidCertificate(UnknownIssuer) => {
            "the broker's certificate has an unknown issuer; put its CA's certificate, or its own, in spec.caBundle"
        }
        Error::InvalidCertificate(NotValidForNameContext { presented, .. }) if !presented.is_empty() => {
            "the broker's certificate is not valid for the host in spec.url; use one of its subject alternative \
             names, or reissue it for that host"
        }
        Error::InvalidCertificate(InvalidPurpose | InvalidPurposeContext { .. }) => {
            "the broker's certificate is not for servers; reissue it with the extended key usage serverAuth"
        }
        Error::AlertReceived(AlertDescription::ProtocolVersion)
        | Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13) => {
            "the broker offers only TLS versions older than 1.2; enable TLS 1.2 or 1.3 on it"
        }
        Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::InsufficientSecurity) => {
            "the broker refused the handshake, as it does if it has no cipher suite in common with the controller, \
             has a P-521 key, or wants a client certificate; enable TLS 1.3, or ECDHE with AES-GCM or ChaCha20, and \
             use a P-256, P-384 or RSA key"
        }
        Error::InvalidMessage(_) => "the answer is not TLS; check the scheme and the port in spec.url",
        _ => return None,
    })
}

fn chain_defects(presented: &[CertificateDer], bundle: &[CertificateDer]) -> Vec<String> {
    let Some((leaf_der, leaf)) = presented.first().and_then(|der| Some((der, parse(der)?))) else { return Vec::new() };
    let is_pinned = bundle.contains(leaf_der);
    let mut defects = Vec::new();
    let mut note = |whose: &str, found: Vec<String>| {
        defects.extend(found.into_iter().map(|defect| format!("the broker's {whose} {defect}")));
    };
    note("certificate", leaf_defects(&leaf, is_pinned));
    if is_pinned {
        return defects;
    }

    // Only the path to a trusted certificate counts: a bundle or a server may hold others that are never used.
    let trusted = bundle.iter().filter_map(|der| Some((parse(der)?, true)));
    let candidates: Vec<_> =
        trusted.chain(presented[1..].iter().filter_map(|der| Some((parse(der)?, false)))).collect();
    let mut current = &leaf;
    for _ in 0..MAX_CHAIN_LENGTH {
        let issuer = candidates.iter().find(|(candidate, _)| candidate.subject().as_raw() == current.issuer().as_raw());
        let Some((issuer, is_trusted)) = issuer else { break };
        let is_root = *is_trusted || issuer.subject().as_raw() == issuer.issuer().as_raw();
        let signature = signature_defect(issuer).filter(|_| !is_root);
        note("CA certificate", key_defect(issuer).into_iter().chain(signature).collect());
        if is_root {
            break;
        }
        current = issuer;
    }
    defects.dedup();
    defects
}

fn parse<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}

/// A pinned certificate is trusted as it is, so neither its signature nor its CA flag matters.
fn leaf_defects(leaf: &X509Certificate, is_pinned: bool) -> Vec<String> {
    let mut defects = Vec::from_iter(key_defect(leaf));
    if leaf.version() != X509Version::V3 {
        let version = leaf.version().0.saturating_add(1);
        defects.push(format!("is X.509 version {version}; reissue it as version 3, with a subject alternative name"));
    } else if matches!(leaf.subject_alternative_name(), Ok(None)) {
        defects.push("has no subject alternative name; reissue it with the host of spec.url as one".into());
    }
    if !is_pinned {
        defects.extend(signature_defect(leaf));
        if leaf.is_ca() {
            defects.push("is marked CA:TRUE; reissue it with CA:FALSE, or put it in spec.caBundle itself".into());
        }
    }
    defects
}

fn key_defect(certificate: &X509Certificate) -> Option<String> {
    let key = certificate.public_key();
    let kind = match key.parsed().ok()? {
        PublicKey::RSA(rsa) => {
            let bits = rsa.modulus.iter().skip_while(|byte| **byte == 0).count() * 8;
            (!(2048..=8192).contains(&bits)).then(|| format!("a {bits}-bit RSA key"))?
        }
        PublicKey::EC(_) => match key.algorithm.parameters.as_ref()?.as_oid().ok() {
            Some(curve) if curve == OID_EC_P256 || curve == OID_NIST_EC_P384 => return None,
            Some(curve) if curve == OID_NIST_EC_P521 => "a P-521 key".into(),
            _ => "a key on an unsupported curve".into(),
        },
        _ => return None,
    };
    Some(format!("has {kind}; reissue it with {SUPPORTED_KEYS}"))
}

fn signature_defect(certificate: &X509Certificate) -> Option<String> {
    let algorithm = &certificate.signature_algorithm.algorithm;
    let is_sha1 =
        [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(algorithm) || algorithm.to_id_string() == ECDSA_WITH_SHA1;
    let digest = if is_sha1 { "SHA-1" } else { (*algorithm == OID_PKCS1_MD5WITHRSAENC).then_some("MD5")? };
    Some(format!("is signed with {digest}; reissue it with SHA-256"))
}
