//! Reads the certificates that a server presents, by a handshake that is never completed.

use std::sync::{Arc, OnceLock};

use reqwest::{ClientBuilder, Url};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};

/// The leaf certificate comes first. The list is empty if the handshake ends earlier. No request is sent.
pub async fn presented_certificates(builder: ClientBuilder, url: Url) -> Vec<CertificateDer<'static>> {
    let recorder = Arc::new(Recorder::default());
    let config = super::config(recorder.clone());
    if let Some(http) = config.and_then(|config| builder.tls_backend_preconfigured(config).build().ok()) {
        // It always fails, since the recorder accepts no certificate.
        let _ = http.head(url).send().await;
    }
    recorder.0.get().cloned().unwrap_or_default()
}

#[derive(Debug, Default)]
struct Recorder(OnceLock<Vec<CertificateDer<'static>>>);

fn refuse<T>() -> Result<T, Error> {
    Err(CertificateError::ApplicationVerificationFailure.into())
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.get_or_init(|| [presented].into_iter().chain(intermediates).map(|der| der.to_vec().into()).collect());
        refuse()
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        refuse()
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        refuse()
    }

    /// A server with a P-521 key shows its certificate only to a client that offers that scheme.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let supported =
            CryptoProvider::get_default().map(|it| it.signature_verification_algorithms.supported_schemes());
        supported.into_iter().flatten().chain([SignatureScheme::ECDSA_NISTP521_SHA512]).collect()
    }
}
