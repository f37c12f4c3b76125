//! The HTTP client for each broker, with its credentials and API version. Every call is logged and counted here.

mod auth;
mod health;
mod metrics;
mod response_budget;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::{Broker, ConditionType, Reason, UserInfo};
use catalog_osb::{
    ApiVersion, Auth, BrokerError, CatalogText, Client, Endpoint, Fetched, Identity, Outcome, Poll, Redactor, Reply,
};
use catalog_planning::Blocker;
use catalog_runtime::ObjectKey;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::admission;
use crate::context::Context;
use crate::queue::Controller;
use health::CallHealth;
use metrics::{CallMetrics, OutcomeLabel};
use response_budget::ResponseBudget;

/// The status with which a broker refuses an API version.
const PRECONDITION_FAILED: u16 = 412;

pub struct BrokerClients {
    context: Arc<Context>,
    connections: Mutex<HashMap<ObjectKey, Connection>>,
    /// The brokers that have refused the API version in their status since they were last reconciled.
    refused_version: Mutex<HashSet<ObjectKey>>,
    started: Timestamp,
    metrics: CallMetrics,
    health: CallHealth,
}

/// What is reused from one call to a broker to the next.
#[derive(Clone)]
struct Connection {
    endpoint: Endpoint,
    client: Client,
    auth: Option<CachedAuth>,
}

#[derive(Clone)]
struct CachedAuth {
    auth: Auth,
    broker_generation: i64,
    secret_version: String,
}

impl BrokerClients {
    pub fn new(context: Arc<Context>) -> Self {
        let metrics = CallMetrics::register(&context.daemon.metrics);
        Self {
            context,
            metrics,
            health: CallHealth::default(),
            connections: Mutex::default(),
            refused_version: Mutex::default(),
            started: Timestamp::now(),
        }
    }

    pub async fn get(&self, broker: &Broker) -> Result<BrokerClient<'_>, Blocker> {
        admission::check_broker(&self.context, broker)?;
        let (key, endpoint) = (ObjectKey::of(&broker.metadata), self.endpoint(broker));
        let reused = self.connections.lock().get(&key).filter(|connection| connection.endpoint == endpoint).cloned();
        let mut connection = reused.map_or_else(|| self.connect(broker, endpoint), Ok)?;

        let secret = broker.auth_secret();
        connection.auth.take_if(|cached| {
            let cache = self.context.cache.read();
            let current = secret.and_then(|secret| cache.secret_version(secret.namespace, secret.name));
            cached.broker_generation != broker.generation() || current != Some(&cached.secret_version)
        });
        if let Some(secret) = secret.filter(|_| connection.auth.is_none()) {
            let (auth, secret_version) = auth::read(self.context.client(), secret).await?;
            connection.auth = Some(CachedAuth { auth, broker_generation: broker.generation(), secret_version });
        }
        self.connections.lock().insert(key.clone(), connection.clone());

        let (auth, auth_version) = connection.auth.map(|cached| (cached.auth, cached.secret_version)).unzip();
        connection.client.options.auth = auth;
        let budget = broker.namespace().map(|namespace| ResponseBudget::new(&self.context, namespace));
        connection.client.options.body_limit = budget.as_ref().map(ResponseBudget::body_limit);
        Ok(BrokerClient {
            clients: self,
            key,
            client: connection.client,
            budget,
            auth_version: auth_version.unwrap_or_default(),
            has_pinned_version: broker.spec.api_version.parse::<ApiVersion>().is_ok(),
        })
    }

    pub fn remove(&self, broker: &ObjectKey) {
        self.connections.lock().remove(broker);
        self.metrics.remove(broker);
        self.health.remove(broker);
    }

    /// The message of the condition `CallsFailing`, and when to look again. A failed call is retried within the longest
    /// backoff, so after twice that time no object is trying any more.
    pub fn failing_calls(&self, broker: &Broker) -> Option<(String, Duration)> {
        let stored = broker.status.conditions.holding(ConditionType::CallsFailing).map(|it| it.message.as_str());
        let settings = &self.context.settings;
        let expiry = 2 * settings.operation_polling_maximum_backoff_duration + self.endpoint(broker).timeout;
        self.health.failing(&ObjectKey::of(&broker.metadata), stored, expiry)
    }

    pub fn take_version_refusal(&self, broker: &ObjectKey) -> bool {
        self.refused_version.lock().remove(broker)
    }

    /// Whether an earlier process negotiated another version than this one prefers, as after a change of the flag.
    pub fn needs_negotiation(&self, broker: &Broker) -> bool {
        let (settings, fetched) = (&self.context.settings, broker.status.last_catalog_retrieval_time.as_ref());
        broker.spec.api_version.is_empty()
            && settings.api_version_of(broker) != settings.osb_api_preferred_version
            && fetched.is_none_or(|time| time.0.as_second() < self.started.as_second())
    }

    fn endpoint(&self, broker: &Broker) -> Endpoint {
        let own_timeout = broker.spec.request_timeout.as_ref().and_then(|timeout| timeout.get());
        Endpoint {
            url: broker.spec.url.clone(),
            ca_bundle: broker.spec.ca_bundle.clone().unwrap_or_default().0,
            insecure_skip_tls_verify: broker.spec.insecure_skip_tls_verify,
            timeout: own_timeout.unwrap_or(self.context.settings.osb_api_request_timeout),
            api_version: self.context.settings.api_version_of(broker),
        }
    }

    fn connect(&self, broker: &Broker, endpoint: Endpoint) -> Result<Connection, Blocker> {
        let mut client = Client::new(&endpoint)
            .map_err(|error| Blocker::stalled(Reason::ErrorFetchingCatalog, error.to_string()))?;
        let allowed = self.context.settings.namespaced_broker_url.clone();
        if broker.namespace().is_some() && !allowed.is_empty() {
            client = client.with_allow_list(move |url| allowed.iter().any(|prefix| prefix.covers(url)));
        }
        Ok(Connection { client, endpoint, auth: None })
    }
}

/// Makes the calls of one reconcile to one broker.
pub struct BrokerClient<'a> {
    clients: &'a BrokerClients,
    key: ObjectKey,
    pub client: Client,
    /// `None` for a ClusterServiceBroker, which only an admin can register.
    budget: Option<Arc<ResponseBudget>>,
    /// The resourceVersion of the auth Secret, or empty if the broker has none.
    pub auth_version: String,
    has_pinned_version: bool,
}

impl BrokerClient<'_> {
    /// Sends `user` as the originating identity, and applies `redactor` to the broker's messages.
    pub fn on_behalf_of(mut self, user: Option<&UserInfo>, redactor: Redactor) -> Self {
        let user = user.filter(|_| self.clients.context.settings.originating_identity).cloned();
        self.client.options.identity =
            user.map(|UserInfo { username, uid, groups, extra }| Identity { username, uid, groups, extra });
        self.client.options.redactor = redactor;
        self
    }

    /// Fetches the catalog in the first version that the broker accepts. The caller must not hold a worker.
    ///
    /// Large catalogs that arrive together cut each other off, and could do so again at every retry. So a catalog that
    /// was cut off waits for its turn, and is then fetched alone.
    pub async fn negotiate_catalog(&self) -> Result<(CatalogText, ApiVersion), BrokerError> {
        let fetched = self.try_versions().await;
        match self.budget.as_ref().filter(|budget| fetched.is_err() && budget.was_cut_off()) {
            Some(budget) if budget.reserve_whole_share().await => {
                let fetched = self.try_versions().await;
                budget.release_unused();
                fetched
            }
            _ => fetched,
        }
    }

    /// It starts from the preferred version each time, so that a broker that was upgraded gets a newer one.
    async fn try_versions(&self) -> Result<(CatalogText, ApiVersion), BrokerError> {
        let preferred = self.clients.context.settings.osb_api_preferred_version;
        let first = if self.has_pinned_version { self.client.api_version() } else { preferred };
        let mut refusal = String::new();
        for version in first.negotiation_order() {
            match self.catalog(version).await {
                Err(error) if error.status == Some(PRECONDITION_FAILED) => refusal = error.message,
                fetched => return fetched.map(|catalog| (catalog, version)),
            }
            if self.has_pinned_version {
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

    pub async fn catalog(&self, version: ApiVersion) -> Result<CatalogText, BrokerError> {
        let mut client = self.client.with_api_version(version);
        client.options.identity = None;
        self.send_once(client.catalog()).await.outcome
    }

    /// Makes one call. If the broker no longer accepts the API version, it is enqueued to negotiate another, and the
    /// result says to try again.
    pub async fn send<T: Retryable>(&self, call: impl Future<Output = Reply<T>>) -> T {
        let reply = self.send_once(call).await;
        if reply.status != Some(PRECONDITION_FAILED) || self.has_pinned_version {
            return reply.outcome;
        }
        // A 412 may be about this one object, which must not change the version for all of the others.
        let (version, context) = (self.client.api_version(), &self.clients.context);
        let Err(error) = Box::pin(self.catalog(version)).await else { return reply.outcome };
        if error.status != Some(PRECONDITION_FAILED) {
            return T::try_later(
                "the broker answered 412, and its catalog could not be fetched to check the API version".into(),
            );
        }
        let cached = context.cache.read().broker(&self.key).cloned();
        if cached.is_some_and(|broker| context.settings.api_version_of(&broker) == version) {
            self.clients.refused_version.lock().insert(self.key.clone());
            context.queue.enqueue(Controller::Broker, self.key.clone());
        }
        T::try_later(format!("the broker answered 412 to API version {version}, so another is negotiated"))
    }

    async fn send_once<T: OutcomeLabel>(&self, call: impl Future<Output = Reply<T>>) -> Reply<T> {
        let start = Instant::now();
        let reply = call.await;
        let (elapsed, outcome) = (start.elapsed(), reply.outcome.label());
        self.clients.metrics.record(&self.key, &reply, elapsed);
        if self.clients.health.record(&self.key, reply.operation, reply.status) {
            self.clients.context.queue.enqueue(Controller::Broker, self.key.clone());
        }
        tracing::info!(
            broker = %self.key,
            operation = reply.operation.name(),
            request_id = reply.request_id,
            status = reply.status,
            outcome,
            milliseconds = elapsed.as_millis() as u64,
            "called the broker"
        );
        reply
    }
}

/// The result of a call about an instance or a binding.
pub trait Retryable: OutcomeLabel {
    /// The result that says that the call did nothing, and should be made again.
    fn try_later(message: String) -> Self;
}

impl<T> Retryable for Outcome<T> {
    fn try_later(message: String) -> Self {
        Self::TryLater(BrokerError::new(message))
    }
}

impl Retryable for Poll {
    fn try_later(message: String) -> Self {
        Self::Error(BrokerError::new(message))
    }
}

impl<T> Retryable for Fetched<T> {
    fn try_later(message: String) -> Self {
        Self::Error(BrokerError::new(message))
    }
}
