//! The controller's metrics. No label grows with the number of instances.

use std::sync::Weak;
use std::time::Duration;

use catalog_api::{ConditionType, Conditions, Progress};
use catalog_osb::{BrokerError, Catalog, Fetched, Operation, Outcome, Poll, Reply};
use catalog_rules::offerings::Offerings;
use catalog_runtime::{ObjectKey, Sample, UnsuffixedCounter};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::context::Context;
use crate::queue::JobKind;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    calls: Family<Labels, Counter>,
    calls_as_go_counted: Family<Labels, UnsuffixedCounter>,
    durations: Family<Labels, Histogram>,
}

impl Metrics {
    pub fn register(registry: &catalog_runtime::Metrics, context: &Weak<Context>) -> Self {
        let gauge = |name, help, samples: fn(&Context) -> Vec<Sample>| {
            let context = context.clone();
            registry
                .computed(name, help, move || context.upgrade().map(|context| samples(&context)).unwrap_or_default());
        };
        gauge("broker_service_class_count", "Classes in a broker's catalog", |context| {
            per_broker(context, |offerings, namespace, broker| {
                let classes = offerings.classes_of_broker(namespace, broker);
                classes.iter().filter(|class| !class.status.removed_from_broker_catalog).count()
            })
        });
        gauge("broker_service_plan_count", "Plans in a broker's catalog", |context| {
            per_broker(context, |offerings, namespace, broker| {
                let plans = offerings.plans_of_broker(namespace, broker);
                plans.iter().filter(|plan| !plan.status.removed_from_broker_catalog).count()
            })
        });
        gauge("objects", "Brokers, instances and bindings by state", objects);
        gauge("oldest_operation_age_seconds", "Age of the oldest unfinished operation", oldest_operations);
        gauge("queue_depth", "Objects that wait for a worker or for their broker", |context| {
            let kinds = [JobKind::Broker, JobKind::Instance, JobKind::Binding];
            kinds.map(|kind| (vec![("kind", kind.name().into())], context.queue.depth(kind) as f64)).into()
        });
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.005, 2.5, 12));
        Self {
            calls: registry.register("osb_requests", "Calls to brokers by outcome", Family::default()),
            calls_as_go_counted: registry.register(
                "osb_request_count",
                "Calls to brokers by status",
                Family::default(),
            ),
            durations: registry.register(
                "osb_request_duration_seconds",
                "How long calls to brokers take",
                Family::new_with_constructor(histogram),
            ),
        }
    }

    pub fn count_call<T: Labelled>(&self, broker: &ObjectKey, reply: &Reply<T>, elapsed: Duration) {
        let name = ("broker", broker.name.clone());
        let operation = ("operation", reply.operation.name().to_owned());
        let namespace = ("namespace", broker.namespace.clone().unwrap_or_default());
        let outcome = ("outcome", reply.outcome.label().into());
        self.calls.get_or_create(&vec![name.clone(), namespace, operation.clone(), outcome]).inc();
        self.durations.get_or_create(&vec![operation]).observe(elapsed.as_secs_f64());
        let status = reply.status.map_or("client-error".into(), |status| format!("{}xx", status / 100));
        let labels = vec![name, ("method", go_method(reply.operation).into()), ("status", status)];
        self.calls_as_go_counted.get_or_create(&labels).inc();
    }
}

fn go_method(operation: Operation) -> &'static str {
    match operation {
        Operation::Catalog => "GetCatalog",
        Operation::Provision => "ProvisionInstance",
        Operation::Update => "UpdateInstance",
        Operation::Deprovision => "DeprovisionInstance",
        Operation::FetchInstance => "GetInstance",
        Operation::PollInstance => "PollLastOperation",
        Operation::Bind => "Bind",
        Operation::Unbind => "Unbind",
        Operation::FetchBinding => "GetBinding",
        Operation::PollBinding => "PollBindingLastOperation",
    }
}

fn per_broker(context: &Context, count: fn(&Offerings, Option<&str>, &str) -> usize) -> Vec<Sample> {
    let offerings = &context.cache.read().offerings;
    let samples = offerings.brokers().map(|broker| {
        let labels =
            vec![("broker", broker.name().into()), ("namespace", broker.namespace().unwrap_or_default().into())];
        (labels, count(offerings, broker.namespace(), broker.name()) as f64)
    });
    samples.collect()
}

fn objects(context: &Context) -> Vec<Sample> {
    fn by_state<'a>(kind: JobKind, objects: impl Iterator<Item = (bool, &'a Conditions)>) -> Vec<Sample> {
        let states = objects.map(|(deleting, conditions)| match deleting {
            true => "deleting",
            false if conditions.holds(ConditionType::Stalled) => "stalled",
            false if conditions.is_ready() => "ready",
            false => "progressing",
        });
        let states: Vec<_> = states.collect();
        let count = |state: &str| states.iter().filter(|other| **other == state).count() as f64;
        ["ready", "progressing", "stalled", "deleting"]
            .map(|state| (vec![("kind", kind.name().into()), ("state", state.into())], count(state)))
            .into()
    }
    let cache = context.cache.read();
    let brokers = cache.offerings.brokers().map(|broker| (broker.is_deleting(), &broker.status.conditions));
    let instances = cache.instances.all().map(|object| (object.is_deleting(), &object.status.progress.conditions));
    let bindings = cache.bindings.all().map(|object| (object.is_deleting(), &object.status.progress.conditions));
    [by_state(JobKind::Broker, brokers), by_state(JobKind::Instance, instances), by_state(JobKind::Binding, bindings)]
        .concat()
}

fn oldest_operations(context: &Context) -> Vec<Sample> {
    fn starts(progress: &Progress) -> impl Iterator<Item = Timestamp> {
        let retries = progress.retry.iter().flat_map(|retry| &retry.since);
        progress.operation_start_time.iter().chain(retries).map(|start| start.0)
    }
    fn oldest(kind: JobKind, starts: impl Iterator<Item = Timestamp>) -> Sample {
        let age = starts.min().map_or(0.0, |start| Timestamp::now().duration_since(start).as_secs_f64());
        (vec![("kind", kind.name().into())], age.max(0.0))
    }
    let cache = context.cache.read();
    let retired = cache.bindings.all().flat_map(|binding| &binding.status.credentials.retired);
    let unbinds = retired.filter_map(|retired| Some(retired.operation_start_time.as_ref()?.0));
    vec![
        oldest(JobKind::Instance, cache.instances.all().flat_map(|instance| starts(&instance.status.progress))),
        oldest(
            JobKind::Binding,
            cache.bindings.all().flat_map(|binding| starts(&binding.status.progress)).chain(unbinds),
        ),
    ]
}

/// What a call came to, as the label `outcome`.
pub trait Labelled {
    fn label(&self) -> &'static str;
}

impl<T> Labelled for Outcome<T> {
    fn label(&self) -> &'static str {
        match self {
            Outcome::Done { .. } => "done",
            Outcome::Accepted { .. } => "accepted",
            Outcome::Gone => "gone",
            Outcome::Conflict(_) => "conflict",
            Outcome::Refused(_) => "refused",
            Outcome::TryLater(_) => "later",
            Outcome::Unclear { .. } => "unclear",
        }
    }
}

impl Labelled for Poll {
    fn label(&self) -> &'static str {
        match self {
            Poll::InProgress { .. } => "in_progress",
            Poll::Succeeded { .. } => "done",
            Poll::Failed(_) => "failed",
            Poll::Gone(_) | Poll::NotFound(_) => "gone",
            Poll::Error(_) => "unclear",
        }
    }
}

impl<T> Labelled for Fetched<T> {
    fn label(&self) -> &'static str {
        match self {
            Fetched::Found(_) => "done",
            Fetched::NotFound(_) => "gone",
            Fetched::Error(_) => "unclear",
        }
    }
}

impl Labelled for Result<Catalog, BrokerError> {
    fn label(&self) -> &'static str {
        match self {
            Ok(_) => "done",
            // Negotiating the API version is not a failure of the broker.
            Err(problem) if problem.status == Some(412) => "refused",
            Err(_) => "unclear",
        }
    }
}
