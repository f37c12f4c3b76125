//! The connection to each broker: its client, its credentials, and a log line and metrics for each call.

use std::collections::HashMap;
use std::time::Instant;

use catalog_api::{AuthScheme, AuthSecret, Broker, Reason, UserInfo};
use catalog_daemon::Key;
use catalog_osb::{ApiVersion, Auth, Caller, Client, Endpoint, Identity, Redactor, Reply};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use serde_json::Value;

use crate::context::Context;
use crate::managed::Obstacle;
use crate::metrics::Labelled;
use crate::writes::plain;

#[derive(Default)]
pub struct Links(Mutex<HashMap<Key, Kept>>);

#[derive(Clone)]
struct Kept {
    endpoint: Endpoint,
    client: Client,
    /// With the broker's generation and the Secret's resourceVersion for which it holds.
    auth: Option<(Auth, i64, String)>,
}

pub struct Link<'a> {
    context: &'a Context,
    broker: Key,
    pub client: Client,
    /// The resourceVersion of the auth Secret; empty with none.
    pub auth_version: String,
    caller: Caller,
}

impl Links {
    pub fn forget(&self, broker: &Key) {
        self.0.lock().remove(broker);
    }
}

pub fn api_version(context: &Context, broker: &Broker) -> ApiVersion {
    broker.spec.api_version.parse().unwrap_or(context.settings.osb_api_preferred_version)
}

impl<'a> Link<'a> {
    pub async fn to(context: &'a Context, broker: &Broker) -> Result<Self, Obstacle> {
        Self::open(context, broker, false).await
    }

    /// Reads the auth Secret even if the cache knows of no change, since it may trail one of our own.
    pub async fn afresh(context: &'a Context, broker: &Broker) -> Result<Self, Obstacle> {
        Self::open(context, broker, true).await
    }

    async fn open(context: &'a Context, broker: &Broker, rereads: bool) -> Result<Self, Obstacle> {
        let key = Key::of(&broker.metadata);
        let endpoint = endpoint(context, broker);
        let kept = context.links.0.lock().get(&key).filter(|kept| kept.endpoint == endpoint).cloned();
        let mut kept = match kept {
            Some(kept) => kept,
            None => {
                let unusable = |error| Obstacle::stalled(Reason::ErrorFetchingCatalog, format!("{error}"));
                Kept { client: Client::new(&endpoint).map_err(unusable)?, endpoint, auth: None }
            }
        };
        let secret = broker.auth_secret();
        kept.auth.take_if(|(_, generation, version)| {
            let cache = context.cache.read();
            let current = secret.and_then(|secret| cache.secret_version(secret.namespace, secret.name));
            rereads || *generation != broker.generation() || current != Some(version)
        });
        if let Some(secret) = secret.filter(|_| kept.auth.is_none()) {
            let (auth, version) = read_auth(context, secret).await.map_err(|why| {
                let message = format!("the broker's auth Secret {}/{} {why}", secret.namespace, secret.name);
                Obstacle::waiting(Reason::ErrorGettingAuthCredentials, message)
            })?;
            kept.auth = Some((auth, broker.generation(), version));
        }
        context.links.0.lock().insert(key.clone(), kept.clone());
        let (auth, auth_version) = kept.auth.map(|(auth, _, version)| (auth, version)).unzip();
        let (auth_version, caller) = (auth_version.unwrap_or_default(), Caller { auth, ..Caller::default() });
        Ok(Self { context, broker: key, client: kept.client, auth_version, caller })
    }

    /// Calls are made for this user, and these values are taken out of whatever the broker says.
    pub fn on_behalf_of<'v>(mut self, user: Option<&UserInfo>, secrets: impl Iterator<Item = &'v Value>) -> Self {
        self.caller.identity = user.filter(|_| self.context.settings.originating_identity).cloned().map(identity);
        self.caller.redactor = Redactor::default();
        secrets.for_each(|secret| self.caller.redactor.hide_json(secret));
        self
    }

    /// Makes one call under a fresh request identity.
    pub async fn send<T: Labelled, F: Future<Output = Reply<T>>>(&self, call: impl FnOnce(Caller) -> F) -> T {
        let (request_id, start) = (uuid::Uuid::new_v4().to_string(), Instant::now());
        let reply = call(Caller { request_id: request_id.clone(), ..self.caller.clone() }).await;
        let (elapsed, outcome) = (start.elapsed(), reply.meaning.label());
        self.context.metrics.count_call(&self.broker, &reply, elapsed);
        tracing::info!(
            broker = %self.broker,
            operation = reply.operation.name(),
            request_id,
            status = reply.status,
            outcome,
            milliseconds = elapsed.as_millis() as u64,
            "called the broker"
        );
        reply.meaning
    }
}

fn identity(UserInfo { username, uid, groups, extra }: UserInfo) -> Identity {
    Identity { username, uid, groups, extra }
}

fn endpoint(context: &Context, broker: &Broker) -> Endpoint {
    let own_timeout = broker.spec.request_timeout.as_ref().and_then(|timeout| timeout.get());
    Endpoint {
        url: broker.spec.url.clone(),
        ca_bundle: broker.spec.ca_bundle.clone().unwrap_or_default().0,
        insecure_skip_tls_verify: broker.spec.insecure_skip_tls_verify,
        timeout: own_timeout.unwrap_or(context.settings.osb_api_request_timeout),
        api_version: api_version(context, broker),
    }
}

/// An error reads on from the Secret's name.
async fn read_auth(context: &Context, source: AuthSecret<'_>) -> Result<(Auth, String), String> {
    let secrets = Api::<Secret>::namespaced(context.client().clone(), source.namespace);
    let secret = secrets.get_opt(source.name).await.map_err(|error| format!("cannot be read: {}", plain(error)))?;
    let secret = secret.ok_or("does not exist")?;
    let text = |key: &str| {
        let bytes = secret.data.as_ref().and_then(|data| data.get(key)).ok_or(format!("has no key {key:?}"))?;
        std::str::from_utf8(&bytes.0).map_err(|_| format!("has no UTF-8 text under {key:?}"))
    };
    let auth = match source.scheme {
        AuthScheme::Basic => Auth::basic(text("username")?, text("password")?),
        AuthScheme::Bearer => Auth::bearer(text("token")?),
    };
    Ok((auth, secret.metadata.resource_version.unwrap_or_default()))
}
