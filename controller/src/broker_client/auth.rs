//! Reads a broker's credentials from its auth Secret.

use catalog_api::{AuthScheme, AuthSecret, Reason};
use catalog_osb::Auth;
use catalog_planning::Blocker;
use catalog_runtime::reads;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

/// Every call holds a copy, and servers accept no longer header.
const MAX_CREDENTIAL_BYTES: usize = 64 << 10;

/// Returns the credentials with the Secret's resourceVersion.
pub async fn read(client: &Client, source: AuthSecret<'_>) -> Result<(Auth, String), Blocker> {
    let blocker = |problem: String| {
        let message = format!("the broker's auth Secret {}/{} {problem}", source.namespace, source.name);
        Blocker::waiting(Reason::ErrorGettingAuthCredentials, message)
    };
    let secret = reads::get(&Api::<Secret>::namespaced(client.clone(), source.namespace), source.name).await;
    let secret = secret.map_err(|error| blocker(format!("cannot be read: {error}")))?;
    let secret = secret.ok_or_else(|| blocker("does not exist".into()))?.object;
    let text = |key: &str| {
        let bytes = secret
            .data
            .as_ref()
            .and_then(|data| data.get(key))
            .ok_or_else(|| blocker(format!("has no key {key:?}")))?;
        if bytes.0.len() > MAX_CREDENTIAL_BYTES {
            return Err(blocker(format!("has more than {} KiB under {key:?}", MAX_CREDENTIAL_BYTES >> 10)));
        }
        std::str::from_utf8(&bytes.0).map_err(|_| blocker(format!("has no UTF-8 text under {key:?}")))
    };
    let auth = match source.scheme {
        AuthScheme::Basic => Auth::basic(text("username")?, text("password")?),
        AuthScheme::Bearer => Auth::bearer(text("token")?),
    };
    Ok((auth, secret.metadata.resource_version.unwrap_or_default()))
}
