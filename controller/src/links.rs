//! The connection to each broker: its client, its credentials, and a log line and metrics for each call.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use catalog_api::{AuthScheme, AuthSecret, Broker, Reason, UserInfo};
use catalog_osb::{
    ApiVersion, Auth, BrokerError, CallOptions, Catalog, Client, Endpoint, Fetched, Identity, Outcome, Poll, Redactor,
    Reply,
};
use catalog_runtime::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use serde_json::Value;

use crate::context::Context;
use crate::managed::Obstacle;
use crate::metrics::Labelled;
use crate::queue::JobKind;
use crate::writes::plain;

/// What a broker answers to an API version that it does not accept.
const PRECONDITION_FAILED: u16 = 412;

pub struct Links {
    kept: Mutex<HashMap<ObjectKey, Kept>>,
    /// The brokers that have refused the API version in their status since their last pass.
    refused_version: Mutex<HashSet<ObjectKey>>,
    started: Timestamp,
}

impl Default for Links {
    fn default() -> Self {
        Self { kept: Mutex::default(), refused_version: Mutex::default(), started: Timestamp::now() }
    }
}

#[derive(Clone)]
struct Kept {
    endpoint: Endpoint,
    client: Client,
    /// With the broker's generation and the Secret's resourceVersion for which it holds.
    auth: Option<(Auth, i64, String)>,
}

pub struct Link<'a> {
    context: &'a Context,
    broker: ObjectKey,
    pub client: Client,
    /// The resourceVersion of the auth Secret; empty with none.
    pub auth_version: String,
    caller: CallOptions,
    /// Whether the broker's spec sets the API version.
    is_pinned: bool,
}

impl Links {
    pub fn take_version_refusal(&self, broker: &ObjectKey) -> bool {
        self.refused_version.lock().remove(broker)
    }

    pub fn forget(&self, broker: &ObjectKey) {
        self.kept.lock().remove(broker);
    }
}

/// The version in the broker's spec, else the one that it accepted at the last fetch of its catalog.
pub fn api_version(context: &Context, broker: &Broker) -> ApiVersion {
    let known = broker.spec.api_version.parse().or_else(|_| broker.status.api_version.parse());
    known.unwrap_or(context.settings.osb_api_preferred_version)
}

/// Whether an earlier process settled on another version than this one prefers, as after a change of the flag.
pub fn needs_negotiation(context: &Context, broker: &Broker) -> bool {
    let fetched = broker.status.last_catalog_retrieval_time.as_ref();
    broker.spec.api_version.is_empty()
        && api_version(context, broker) != context.settings.osb_api_preferred_version
        && fetched.is_none_or(|time| time.0.as_second() < context.links.started.as_second())
}

/// What a call about an instance or a binding can come to.
pub trait Meaning: Labelled {
    /// The call did nothing, and is to be made again.
    fn retry(problem: BrokerError) -> Self;
}

impl<T> Meaning for Outcome<T> {
    fn retry(problem: BrokerError) -> Self {
        Self::TryLater(problem)
    }
}

impl Meaning for Poll {
    fn retry(problem: BrokerError) -> Self {
        Self::Error(problem)
    }
}

impl<T> Meaning for Fetched<T> {
    fn retry(problem: BrokerError) -> Self {
        Self::Error(problem)
    }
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
        crate::admission::check_broker(context, broker)?;
        let key = ObjectKey::of(&broker.metadata);
        let endpoint = endpoint(context, broker);
        let kept = context.links.kept.lock().get(&key).filter(|kept| kept.endpoint == endpoint).cloned();
        let mut kept = match kept {
            Some(kept) => kept,
            None => {
                let unusable = |error| Obstacle::stalled(Reason::ErrorFetchingCatalog, format!("{error}"));
                let mut client = Client::new(&endpoint).map_err(unusable)?;
                let allowed = context.settings.namespaced_broker_url.clone();
                if broker.namespace().is_some() && !allowed.is_empty() {
                    client = client.with_allow_list(move |url| allowed.iter().any(|prefix| prefix.covers(url)));
                }
                Kept { client, endpoint, auth: None }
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
        context.links.kept.lock().insert(key.clone(), kept.clone());
        let (auth, auth_version) = kept.auth.map(|(auth, _, version)| (auth, version)).unzip();
        let (auth_version, caller) = (auth_version.unwrap_or_default(), CallOptions { auth, ..CallOptions::default() });
        let is_pinned = broker.spec.api_version.parse::<ApiVersion>().is_ok();
        Ok(Self { context, broker: key, client: kept.client, auth_version, caller, is_pinned })
    }

    /// Calls are made for this user, and these values are taken out of whatever the broker says.
    pub fn on_behalf_of<'v>(mut self, user: Option<&UserInfo>, secrets: impl Iterator<Item = &'v Value>) -> Self {
        self.caller.identity = user.filter(|_| self.context.settings.originating_identity).cloned().map(identity);
        self.caller.redactor = Redactor::default();
        secrets.for_each(|secret| self.caller.redactor.hide_json(secret));
        self
    }

    /// Fetches the catalog in the first version that the broker accepts. It starts from the preferred version each
    /// time, so that a broker that was upgraded gets a newer one.
    pub async fn negotiate_catalog(&self) -> Result<(Catalog, ApiVersion), BrokerError> {
        let first = match self.is_pinned {
            true => self.client.api_version(),
            false => self.context.settings.osb_api_preferred_version,
        };
        let mut refusal = String::new();
        for version in first.negotiation_order() {
            match self.catalog(version).await {
                Err(problem) if problem.status == Some(PRECONDITION_FAILED) => refusal = problem.message,
                fetched => return fetched.map(|catalog| (catalog, version)),
            }
            if self.is_pinned {
                return Err(BrokerError::new(format!(
                    "API version {version} is refused; remove spec.apiVersion to have the version negotiated ({refusal})"
                )));
            }
        }
        let (oldest, latest) = (ApiVersion::V2_11, ApiVersion::LATEST);
        Err(BrokerError::new(format!(
            "every API version from {oldest} to {latest} is refused; have the broker accept one of them ({refusal})"
        )))
    }

    pub async fn catalog(&self, version: ApiVersion) -> Result<Catalog, BrokerError> {
        let client = self.client.with_api_version(version);
        let fetch =
            |caller: CallOptions| async move { client.catalog(&CallOptions { identity: None, ..caller }).await };
        self.send_once(fetch).await.outcome
    }

    /// Makes one call. If the broker no longer accepts the version, its next pass finds another and the call is retried.
    pub async fn send<T: Meaning, F: Future<Output = Reply<T>>>(&self, call: impl FnOnce(CallOptions) -> F) -> T {
        let reply = self.send_once(call).await;
        if reply.status != Some(PRECONDITION_FAILED) || self.is_pinned {
            return reply.outcome;
        }
        // A 412 may be about this one object, which must not change the version for all of the others.
        let version = self.client.api_version();
        let Err(problem) = Box::pin(self.catalog(version)).await else { return reply.outcome };
        if problem.status != Some(PRECONDITION_FAILED) {
            return T::retry(BrokerError::new(
                "the broker answered 412, and its catalog could not be fetched to check the API version",
            ));
        }
        let cached = self.context.cache.read().broker(&self.broker).cloned();
        if cached.is_some_and(|broker| api_version(self.context, &broker) == version) {
            self.context.links.refused_version.lock().insert(self.broker.clone());
            self.context.queue.wake(JobKind::Broker, self.broker.clone());
        }
        T::retry(BrokerError::new(format!(
            "the broker answered 412 to API version {version}, so another is negotiated"
        )))
    }

    /// Makes one call under a fresh request identity.
    async fn send_once<T: Labelled, F: Future<Output = Reply<T>>>(
        &self,
        call: impl FnOnce(CallOptions) -> F,
    ) -> Reply<T> {
        let (request_id, start) = (uuid::Uuid::new_v4().to_string(), Instant::now());
        let reply = call(CallOptions { request_id: request_id.clone(), ..self.caller.clone() }).await;
        let (elapsed, outcome) = (start.elapsed(), reply.outcome.label());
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
        reply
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
