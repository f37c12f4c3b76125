//! The secret key that the webhook and the controller share.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The Secret in the servers' namespace that holds the key.
pub const SIGNING_KEY_SECRET: &str = "service-catalog-signing-key";

/// Signs admitted objects, and keys the checksums of secret parameters. It has no `Debug`, which would print it.
#[derive(Clone, Default)]
pub struct SigningKey(Vec<u8>);

impl SigningKey {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// The key of the checksums in one object's status. Each object has its own, so that its checksum says nothing about
    /// the parameters of another.
    pub fn for_checksums(&self, namespace: &str, name: &str) -> Self {
        self.derive(&["checksum", namespace, name])
    }

    /// A key for one purpose, from which neither this key nor that of another purpose can be learnt.
    pub fn derive(&self, purpose: &[&str]) -> Self {
        Self(self.mac(purpose).finalize().into_bytes().to_vec())
    }

    /// The first 128 bits of the HMAC-SHA256 of `message`, in hexadecimal.
    pub fn sign(&self, message: &[&str]) -> String {
        hex::encode(&self.mac(message).finalize().into_bytes()[..16])
    }

    pub fn verify(&self, message: &[&str], signature: &str) -> bool {
        hex::decode(signature).is_ok_and(|tag| tag.len() == 16 && self.mac(message).verify_truncated_left(&tag).is_ok())
    }

    fn mac(&self, message: &[&str]) -> Hmac<Sha256> {
        let mut mac = Hmac::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in message {
            // The length prefix keeps two different lists of parts from giving the same input.
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part.as_bytes());
        }
        mac
    }
}
