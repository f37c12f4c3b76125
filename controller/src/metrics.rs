//! The gauges that are computed from the cache at each scrape. No label grows with the number of instances.

use std::sync::Arc;

use catalog_api::{Binding, ConditionType, Conditions, Instance, Progress};
use catalog_rules::offerings::Offerings;
use catalog_runtime::Sample;
use jiff::Timestamp;

use crate::context::Context;
use crate::queue::Controller;

pub fn register(context: &Arc<Context>) {
    let gauge = |name, help, samples: fn(&Context) -> Vec<Sample>| {
        let scraped = context.clone();
        context.daemon.metrics.computed(name, help, move || samples(&scraped));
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
        let kinds = [Controller::Broker, Controller::Instance, Controller::Binding];
        kinds.map(|kind| (vec![("kind", kind.to_string())], context.queue.depth(kind) as f64)).into()
    });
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
    fn by_state<'a>(kind: Controller, objects: impl Iterator<Item = (bool, &'a Conditions)>) -> Vec<Sample> {
        let states = objects.map(|(deleting, conditions)| match deleting {
            true => "deleting",
            false if conditions.holds(ConditionType::Stalled) => "stalled",
            false if conditions.is_ready() => "ready",
            false => "progressing",
        });
        let states: Vec<_> = states.collect();
        let count = |state: &str| states.iter().filter(|other| **other == state).count() as f64;
        ["ready", "progressing", "stalled", "deleting"]
            .map(|state| (vec![("kind", kind.to_string()), ("state", state.into())], count(state)))
            .into()
    }
    let cache = context.cache.read();
    let brokers = cache.offerings.brokers().map(|broker| (broker.is_deleting(), &broker.status.conditions));
    let instances = cache.all::<Instance>().map(|object| (object.is_deleting(), &object.status.progress.conditions));
    let bindings = cache.all::<Binding>().map(|object| (object.is_deleting(), &object.status.progress.conditions));
    [
        by_state(Controller::Broker, brokers),
        by_state(Controller::Instance, instances),
        by_state(Controller::Binding, bindings),
    ]
    .concat()
}

fn oldest_operations(context: &Context) -> Vec<Sample> {
    fn starts(progress: &Progress) -> impl Iterator<Item = Timestamp> {
        let retries = progress.retry.iter().flat_map(|retry| &retry.since);
        progress.operation_start_time.iter().chain(retries).map(|start| start.0)
    }
    fn oldest(kind: Controller, starts: impl Iterator<Item = Timestamp>) -> Sample {
        let age = starts.min().map_or(0.0, |start| Timestamp::now().duration_since(start).as_secs_f64());
        (vec![("kind", kind.to_string())], age.max(0.0))
    }
    let cache = context.cache.read();
    let retired = cache.all::<Binding>().flat_map(|binding| &binding.status.credentials.retired);
    let unbinds = retired.filter_map(|retired| Some(retired.operation_start_time.as_ref()?.0));
    vec![
        oldest(Controller::Instance, cache.all::<Instance>().flat_map(|instance| starts(&instance.status.progress))),
        oldest(
            Controller::Binding,
            cache.all::<Binding>().flat_map(|binding| starts(&binding.status.progress)).chain(unbinds),
        ),
    ]
}
