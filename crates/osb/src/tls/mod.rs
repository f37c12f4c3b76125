//! Trust in a broker's own CA bundle.

pub mod diagnosis;
pub mod inspection;

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// reqwest takes the process's provider, and panics without one.
#[allow(deprecated, reason = "ring has no post-quantum algorithms, but it is the workspace's only provider")]
pub fn install_provider() {
    // It fails only when one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// `None` if one of them is damaged.
pub fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()
}

/// A configuration that trusts the certificates in `pem` and no others. `None` if it holds none.
pub fn trusting_only(pem: &[u8]) -> Option<ClientConfig> {
    let bundle = certificates(pem)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().cloned());
    let provider = CryptoProvider::get_default()?;
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok()?;
    config(Arc::new(BundleVerifier { bundle, chains }))
}

fn config(verifier: Arc<dyn ServerCertVerifier>) -> Option<ClientConfig> {
    let provider = CryptoProvider::get_default()?;
    let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().ok()?;
    Some(config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// Whether the error is only about who issued a certificate, or about its being a CA's. Its dates are checked before
/// any of these can arise, and its name only after them.
fn is_about_the_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnknownIssuer
        | CertificateError::BadSignature
        | CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => true,
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        _ => false,
    }
}

/// The usual verification, but as in Go, a certificate that is itself in the bundle is trusted whoever issued it.
#[derive(Debug)]
struct BundleVerifier {
    bundle: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = self.bundle.iter().any(|trusted| trusted == presented);
        let intermediates = if is_pinned { &[] } else { intermediates };
        match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(error)) if is_pinned && is_about_the_issuer(&error) => {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
