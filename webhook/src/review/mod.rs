//! Handles one AdmissionReview: reads the caches, runs the rules, checks their requirements, and responds.
//!
//! A single mutating call both defaults and validates. A separate validating call would double the cost, and could not
//! tell the origin annotation that the first call wrote from one that a restored object already had.

mod document;
mod parts;
mod related;
mod requirements;
#[cfg(test)]
mod tests;
mod wire;

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use catalog_api::{Binding, Broker, Class, Instance, Kind, Object, Plan, Policy, Scope, SigningKey, Template};
use catalog_json::Extent;
use catalog_rules::Findings;
use catalog_rules::admission::signature::Signer;
use catalog_rules::admission::{Admit, Context, Settings, Verdict, check_deletion};
use catalog_rules::schema::Schemas;
use catalog_runtime::{BlockingPool, Budget, ObjectKey, reads};
use document::Document;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use related::RelatedObjects;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wire::{Operation, Outcome, Request, Review};

use crate::cache::Cache;
use crate::metrics::ReviewMetrics;

/// The deadline is just under the API server's webhook timeout, so that the user sees the cause.
const DEADLINE: Duration = Duration::from_secs(9);
/// The bytes of the reviews in progress, in all and for one namespace. A small review is not counted.
const MAX_BYTES: usize = 32 << 20;
const MAX_BYTES_IN_NAMESPACE: u32 = 12 << 20;
const MAX_UNCOUNTED_BYTES: usize = 32 << 10;
/// How many lists of instances are read at once, each for another namespace.
const MAX_LISTS: usize = 4;
/// A binding that has grown to etcd's limit of 1.5 MiB cannot be deleted, and so not revoked. Its status takes the rest.
const MAX_SHARED_BINDING_BYTES: usize = 768 << 10;

pub struct Reviewer {
    client: Client,
    cache: Arc<Cache>,
    settings: Settings,
    schemas: Schemas,
    /// Parsing and the rules run off the async threads, since they can take a second and cannot be interrupted.
    blocking: BlockingPool,
    in_progress: Budget,
    lists: Budget,
    metrics: ReviewMetrics,
}

/// Defaults and validates an object of one kind. The second argument is the stored object, on an update.
type Rules<K> = fn(&mut K, Option<&K>, &Context, &Signer) -> Verdict;

/// What the rules made of a request, before its requirements are checked.
struct Judgement {
    verdict: Verdict,
    patch: json_patch::Patch,
    key: ObjectKey,
    /// The instance that a binding names.
    instance: Option<ObjectKey>,
    related: RelatedObjects,
    /// The verdict could be different for an object that the cache lacks.
    missed_cache: bool,
    /// The rules have counted the instances of the namespace.
    has_counted: bool,
}

impl Reviewer {
    pub fn new(client: Client, cache: Arc<Cache>, settings: Settings, metrics: ReviewMetrics) -> Self {
        Self {
            client,
            cache,
            settings,
            schemas: Schemas::default(),
            blocking: BlockingPool::default(),
            in_progress: Budget::new(MAX_BYTES, MAX_BYTES_IN_NAMESPACE),
            lists: Budget::new(MAX_LISTS, 1),
            metrics,
        }
    }

    /// The answer to an AdmissionReview. An error means that `body` is not one.
    pub async fn answer(self: &Arc<Self>, body: &[u8]) -> serde_json::Result<Value> {
        let started = Instant::now();
        let request = Arc::new(serde_json::from_slice::<Review>(body)?.request);
        let kinds = Scope::BOTH.into_iter().flat_map(|scope| {
            [Broker::kind_in, Class::kind_in, Plan::kind_in, Instance::kind_in, Binding::kind_in, Template::kind_in]
                .map(|kind| kind(scope))
        });
        let kind = kinds
            .chain([Policy::kind_in(Scope::Cluster), "Namespace"])
            .find(|kind| *kind == request.kind.kind)
            .unwrap_or("other");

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
        let (namespace, bytes) =
            (request.namespace.as_deref().unwrap_or_default(), request.objects().map(str::len).sum());
        let mut reservation = None;
        anyhow::ensure!(
            bytes <= MAX_UNCOUNTED_BYTES || self.in_progress.try_extend(namespace, &mut reservation, bytes),
            "too many large objects of this namespace are being reviewed at once"
        );
        match (kind.trim_start_matches("Cluster"), request.operation) {
            ("ServiceInstance" | "Namespace", Operation::Delete) => {
                self.compute(request, |_, request| match document::metadata_of(request.old_object.as_deref()) {
                    Ok(metadata) => check_deletion(&request.kind.kind, &metadata).into(),
                    Err(error) => Findings { errors: vec![error], warnings: Vec::new() }.into(),
                })
                .await
            }
            (_, Operation::Delete) => Ok(Outcome::default()),
            ("ServiceInstance", _) => self.admit(request, admit_and_sign, |_: &Instance| None).await,
            ("ServiceBinding", _) => self.admit(request, admit_and_sign, instance_of).await,
            ("ServiceBroker", _) => self.admit(request, admit_and_sign, |_: &Broker| None).await,
            ("ServiceClass", _) => self.admit(request, admit_and_sign, |_: &Class| None).await,
            ("ServicePlan", _) => self.admit(request, admit_and_sign, |_: &Plan| None).await,
            ("ServicePolicy", _) => self.admit(request, admit_and_sign, |_: &Policy| None).await,
            ("ServiceTemplate", _) => self.admit(request, admit_template, |_| None).await,
            _ => anyhow::bail!("this webhook does not know the kind; reinstall its configuration"),
        }
    }

    async fn admit<Spec, Status>(
        self: &Arc<Self>,
        request: &Arc<Request>,
        rules: Rules<Object<Spec, Status>>,
        instance_of: fn(&Object<Spec, Status>) -> Option<ObjectKey>,
    ) -> anyhow::Result<Outcome>
    where
        Object<Spec, Status>: Clone + Send + Sync + 'static,
        Spec: Default + PartialEq + Serialize + DeserializeOwned,
        Status: Default + DeserializeOwned,
    {
        let judge = |live| self.compute(request, move |this, request| this.judge(request, rules, instance_of, live));
        let mut judged = judge(None).await?;
        // The cache may be stale, so the objects are read from the API server before a denial or after a cache miss.
        // Doing that for every review would be too slow.
        if let Ok(first) = &judged
            && (first.missed_cache || !first.verdict.findings.errors.is_empty())
        {
            let live = self.read_related(request.namespace.as_deref(), first).await?;
            if live != first.related {
                judged = judge(Some(live)).await?;
            }
        }
        let Judgement { mut verdict, patch, key, .. } = match judged {
            Ok(judgement) => judgement,
            Err(findings) => return Ok(findings.into()),
        };
        self.check_requirements(request, &key, &mut verdict).await?;
        Ok(Outcome { findings: verdict.findings, patch })
    }

    /// Parses the objects and runs the rules, with the related objects from the cache unless `live` has them. Nothing that
    /// is parsed outlives the call.
    fn judge<Spec, Status>(
        &self,
        request: &Request,
        rules: Rules<Object<Spec, Status>>,
        instance_of: fn(&Object<Spec, Status>) -> Option<ObjectKey>,
        live: Option<RelatedObjects>,
    ) -> Result<Judgement, Findings>
    where
        Object<Spec, Status>: Clone,
        Spec: Default + PartialEq + Serialize + DeserializeOwned,
        Status: Default + DeserializeOwned,
    {
        let document = Document::<Spec, Status>::parse(request)?;
        let (namespace, instance) = (document.new.namespace(), instance_of(&document.new));
        let labels = namespace.map(|name| self.cache.namespace_labels(name));
        let lacks_namespace = labels.as_ref().is_some_and(Option::is_none);
        let related = live.unwrap_or_else(|| RelatedObjects {
            namespace_labels: labels.map(Option::unwrap_or_default),
            instance: instance.as_ref().and_then(|key| self.cache.instance(key)),
            instances_in_namespace: None,
        });
        let has_counted = Cell::new(false);
        let instances_in_namespace = || {
            has_counted.set(true);
            let cached = || self.cache.instances_in(namespace.unwrap_or_default());
            related.instances_in_namespace.clone().unwrap_or_else(cached)
        };
        let context = Context {
            settings: &self.settings,
            offerings: &self.cache.offerings(),
            schemas: &self.schemas,
            policies: &self.cache.policies(),
            user: &request.user_info,
            field_manager: request.options.as_ref().and_then(|it| it.field_manager.as_deref()).unwrap_or_default(),
            now: Timestamp::now(),
            instances_in_namespace: &instances_in_namespace,
            namespace_labels: related.namespace_labels.as_deref(),
            has_namespace: &|name| self.cache.namespace_labels(name).is_some(),
            instance: related.instance.as_ref(),
            fresh_id: &uuid::Uuid::new_v4().to_string(),
        };
        let mut object = document.new.clone();
        let signer = Signer { key: SigningKey::new(self.cache.signing_key.get()) };
        let mut verdict = rules(&mut object, document.old.as_ref(), &context, &signer);
        verdict.findings.warnings.splice(..0, document.warnings.clone());

        let is_shared = instance.as_ref().is_some_and(|instance| instance.namespace != request.namespace);
        let [bytes, stored_bytes] = document.bytes;
        if is_shared && bytes > MAX_SHARED_BINDING_BYTES.max(stored_bytes) && !context.is_controller() {
            let limit = MAX_SHARED_BINDING_BYTES >> 10;
            verdict
                .findings
                .invalid("spec", format!("a binding to a shared instance must be at most {limit} KiB in all"));
        }
        let spec_changes = document.old.as_ref().is_none_or(|old| old.spec != object.spec);
        let lacks_object = lacks_namespace || (instance.is_some() && related.instance.is_none());
        Ok(Judgement {
            verdict,
            patch: document.patch(&object),
            key: ObjectKey::of(&object.metadata),
            instance,
            has_counted: has_counted.get(),
            related,
            missed_cache: lacks_object && (spec_changes || is_shared),
        })
    }

    async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        request: &Arc<Request>,
        work: impl FnOnce(&Self, &Request) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let (this, shared) = (self.clone(), request.clone());
        let cost = request.objects().map(|text| Extent::of(text).parsed_bytes).sum();
        let namespace = request.namespace.as_deref().unwrap_or_default();
        self.blocking.run(namespace, cost, move || work(&this, &shared)).await.context("the rules failed")
    }

    async fn fetch<K: Kind + Clone + Debug + DeserializeOwned>(&self, key: &ObjectKey) -> anyhow::Result<Option<K>> {
        let api = K::api(&self.client, Scope::Namespaced, key.namespace.as_deref());
        Ok(reads::get(&api, &key.name).await?.map(|read| read.object))
    }
}

fn admit_and_sign<K: Admit>(object: &mut K, old: Option<&K>, context: &Context, signer: &Signer) -> Verdict {
    let mut verdict = object.admit(old, context);
    object.sign(old, context, signer, &mut verdict);
    verdict
}

fn admit_template(template: &mut Template, old: Option<&Template>, context: &Context, _: &Signer) -> Verdict {
    catalog_template::admit(template, old, context.schemas)
}

/// `None` if the reference is not a valid name, and so is unsafe in a URL. The rules deny such a binding.
fn instance_of(binding: &Binding) -> Option<ObjectKey> {
    let (namespace, name) = (binding.instance_namespace(), &binding.spec.instance_ref.name);
    let valid = [namespace, name].into_iter().all(catalog_rules::syntax::is_dns_subdomain);
    valid.then(|| ObjectKey { namespace: Some(namespace.into()), name: name.clone() })
}
