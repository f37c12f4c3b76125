//! Handles one AdmissionReview: reads the caches, runs the rules, checks their requirements, and responds.
//!
//! A single mutating call both defaults and validates. A separate validating call would double the cost, and could not
//! tell the origin annotation that the first call wrote from one that a restored object already had.

mod document;
mod requirements;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use catalog_api::{Binding, Broker, Class, Instance, Kind, Object, Plan, Scope, SigningKey};
use catalog_rules::Findings;
use catalog_rules::access::Labels;
use catalog_rules::admission::signature::Signer;
use catalog_rules::admission::{Admit, Context, InstanceSummary, Policy, Verdict, check_deletion};
use catalog_rules::schema::Schemas;
use catalog_runtime::ObjectKey;
use document::Document;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use wire::{Operation, Outcome, Request, Review};

use crate::cache::Cache;
use crate::metrics::ReviewMetrics;

/// The deadline is just under the API server's webhook timeout, so that the user sees the cause.
const DEADLINE: Duration = Duration::from_secs(9);
/// The rules run off the async threads, since a schema check can take a second and cannot be interrupted.
const MAX_CONCURRENT_CHECKS: usize = 8;

pub struct Reviewer {
    client: Client,
    cache: Arc<Cache>,
    policy: Policy,
    schemas: Schemas,
    checks: Arc<Semaphore>,
    metrics: ReviewMetrics,
}

/// The objects that a verdict depends on, apart from the catalog.
#[derive(Clone, Default, PartialEq)]
struct RelatedObjects {
    namespace_labels: Option<Arc<Labels>>,
    instance: Option<InstanceSummary>,
}

impl Reviewer {
    pub fn new(client: Client, cache: Arc<Cache>, policy: Policy, metrics: ReviewMetrics) -> Self {
        Self {
            client,
            cache,
            policy,
            schemas: Schemas::default(),
            checks: Arc::new(Semaphore::new(MAX_CONCURRENT_CHECKS)),
            metrics,
        }
    }

    /// The answer to an AdmissionReview. An error means that `body` is not one.
    pub async fn answer(self: &Arc<Self>, body: &[u8]) -> serde_json::Result<Value> {
        let started = Instant::now();
        let request = Arc::new(serde_json::from_slice::<Review>(body)?.request);
        let kinds = Scope::BOTH.into_iter().flat_map(|scope| {
            [Broker::kind_in, Class::kind_in, Plan::kind_in, Instance::kind_in, Binding::kind_in]
                .map(|kind| kind(scope))
        });
        let kind = kinds.into_iter().find(|kind| *kind == request.kind.kind).unwrap_or("other");

        let outcome = tokio::time::timeout(DEADLINE, self.review(kind, &request)).await;
        let outcome = outcome.context("the check took too long").flatten();
        let (operation, namespace, name) = (<&str>::from(request.operation), &request.namespace, &request.name);
        let verdict = match &outcome {
            Err(error) => {
                tracing::warn!(kind, namespace, name, operation, "no verdict: {error:#}");
                "error"
            }
            Ok(Outcome { findings, .. }) if !findings.errors.is_empty() => {
                // Messages may repeat values, so only the fields are logged.
                let fields: Vec<_> = findings.errors.iter().map(|error| &error.field).collect();
                tracing::info!(kind, namespace, name, operation, user = request.user_info.username, ?fields, "denied");
                "denied"
            }
            Ok(Outcome { findings, .. }) if !findings.warnings.is_empty() => "warned",
            Ok(_) => "allowed",
        };
        self.metrics.record(kind, operation, verdict, started.elapsed());
        Ok(request.answer(&outcome))
    }

    async fn review(self: &Arc<Self>, kind: &str, request: &Arc<Request>) -> anyhow::Result<Outcome> {
        match (kind.trim_start_matches("Cluster"), request.operation) {
            ("ServiceInstance", Operation::Delete) => Ok(match document::metadata_of(request.old_object.as_deref()) {
                Ok(instance) => check_deletion(&instance).into(),
                Err(error) => Findings { errors: vec![error], warnings: Vec::new() }.into(),
            }),
            (_, Operation::Delete) => Ok(Outcome::default()),
            ("ServiceInstance", _) => self.admit(request, |_: &Instance| None).await,
            ("ServiceBinding", _) => self.admit(request, instance_of).await,
            ("ServiceBroker", _) => self.admit(request, |_: &Broker| None).await,
            ("ServiceClass", _) => self.admit(request, |_: &Class| None).await,
            ("ServicePlan", _) => self.admit(request, |_: &Plan| None).await,
            _ => anyhow::bail!("this webhook does not know the kind; reinstall its configuration"),
        }
    }

    async fn admit<Spec, Status>(
        self: &Arc<Self>,
        request: &Arc<Request>,
        instance_of: fn(&Object<Spec, Status>) -> Option<ObjectKey>,
    ) -> anyhow::Result<Outcome>
    where
        Object<Spec, Status>: Admit + Clone + Send + Sync + 'static,
        Spec: Default + PartialEq + Serialize + DeserializeOwned,
        Status: Default + DeserializeOwned,
    {
        let document = match Document::<Spec, Status>::parse(request) {
            Ok(document) => Arc::new(document),
            Err(findings) => return Ok(findings.into()),
        };
        let (namespace, instance) = (document.new.namespace(), instance_of(&document.new));
        let cached = RelatedObjects {
            namespace_labels: namespace.map(|name| self.cache.namespace_labels(name).unwrap_or_default()),
            instance: instance.as_ref().and_then(|key| self.cache.instance(key)),
        };
        let (mut admitted, mut verdict) = self.run_rules(request, &document, cached.clone()).await?;

        // The cache may be stale, so the objects are read from the API server before a denial or after a cache miss.
        // Doing that for every review would be too slow.
        let cache_miss = instance.is_some() && cached.instance.is_none()
            || namespace.is_some_and(|name| self.cache.namespace_labels(name).is_none());
        let spec_changes = document.old.as_ref().is_none_or(|old| old.spec != admitted.spec);
        if !verdict.findings.errors.is_empty() || cache_miss && spec_changes {
            let live = self
                .fetch_related(namespace, instance.as_ref())
                .await
                .context("cannot read the namespace or instance")?;
            if live != cached {
                (admitted, verdict) = self.run_rules(request, &document, live).await?;
            }
        }
        self.check_requirements(request, &ObjectKey::of(&admitted.metadata), &mut verdict).await?;
        verdict.findings.warnings.splice(..0, document.warnings.clone());
        Ok(Outcome { findings: verdict.findings, patch: document.patch(&admitted) })
    }

    async fn run_rules<Spec, Status>(
        self: &Arc<Self>,
        request: &Arc<Request>,
        document: &Arc<Document<Spec, Status>>,
        related: RelatedObjects,
    ) -> anyhow::Result<(Object<Spec, Status>, Verdict)>
    where
        Object<Spec, Status>: Admit + Clone + Send + Sync + 'static,
    {
        let permit = self.checks.clone().acquire_owned().await?;
        let (this, request, document) = (self.clone(), request.clone(), document.clone());
        let run = move || {
            let _permit = permit;
            let context = Context {
                policy: &this.policy,
                offerings: &this.cache.offerings(),
                schemas: &this.schemas,
                user: &request.user_info,
                namespace_labels: related.namespace_labels.as_deref(),
                instance: related.instance.as_ref(),
                fresh_id: &uuid::Uuid::new_v4().to_string(),
            };
            let mut object = document.new.clone();
            let mut verdict = object.admit(document.old.as_ref(), &context);
            let signer =
                Signer { key: SigningKey::new(this.cache.signing_key.get()), now: Timestamp::now().as_second() };
            object.sign(document.old.as_ref(), &context, &signer, &mut verdict);
            (object, verdict)
        };
        tokio::task::spawn_blocking(run).await.context("the rules failed")
    }

    async fn fetch_related(
        &self,
        namespace: Option<&str>,
        instance: Option<&ObjectKey>,
    ) -> kube::Result<RelatedObjects> {
        let mut live = RelatedObjects::default();
        if let Some(name) = namespace {
            let namespace = Api::<Namespace>::all(self.client.clone()).get_metadata_opt(name).await?;
            live.namespace_labels =
                Some(Arc::new(namespace.and_then(|found| found.metadata.labels).unwrap_or_default()));
        }
        if let Some(key) = instance {
            live.instance = self.fetch(key).await?.as_ref().map(InstanceSummary::of);
        }
        Ok(live)
    }

    async fn fetch<K: Kind + Clone + Debug + DeserializeOwned>(&self, key: &ObjectKey) -> kube::Result<Option<K>> {
        K::api(&self.client, Scope::Namespaced, key.namespace.as_deref()).get_opt(&key.name).await
    }
}

/// `None` if the reference is not a valid name, and so is unsafe in a URL. The rules deny such a binding.
fn instance_of(binding: &Binding) -> Option<ObjectKey> {
    let (namespace, name) = (binding.instance_namespace(), &binding.spec.instance_ref.name);
    let valid = [namespace, name].into_iter().all(catalog_rules::syntax::is_dns_subdomain);
    valid.then(|| ObjectKey { namespace: Some(namespace.into()), name: name.clone() })
}
