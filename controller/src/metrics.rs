//! The gauges that are computed from the cache at each scrape. No label grows with the number of instances.

use std::sync::Arc;

use catalog_api::{Binding, Broker, Class, ConditionType, Instance, Plan};
use catalog_rules::offerings::Offerings;
use catalog_runtime::Sample;
use jiff::Timestamp;
use strum::IntoEnumIterator;

use crate::cache::{IndexedKind, Objects, State};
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
    gauge("broker_calls_failing", "Whether a broker has the condition CallsFailing", |context| {
        per_broker(context, |offerings, namespace, broker| {
            let broker = offerings.broker(namespace, broker);
            broker.is_some_and(|broker| broker.status.conditions.holds(ConditionType::CallsFailing)).into()
        })
    });
    gauge("objects", "Brokers, instances and bindings by state", objects);
    gauge("unreadable_objects", "Objects with a field that cannot be read", unreadable_objects);
    gauge("oldest_operation_age_seconds", "Age of the oldest unfinished operation", |context| {
        let cache = context.cache.read();
        vec![oldest_operation::<Instance>(&cache), oldest_operation::<Binding>(&cache)]
    });
    gauge("queue_stalled_seconds", "For how long objects have been queued while no reconcile started", |context| {
        vec![(vec![], context.queue.stalled_for().as_secs_f64())]
    });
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
    fn by_state(kind: Controller, states: impl Iterator<Item = State>) -> Vec<Sample> {
        let states: Vec<_> = states.collect();
        let count = |state| states.iter().filter(|other| **other == state).count() as f64;
        let labels = |state| vec![("kind", kind.to_string()), ("state", <&str>::from(state).into())];
        State::iter().map(|state| (labels(state), count(state))).collect()
    }
    let cache = context.cache.read();
    let brokers = cache.offerings.brokers().map(|broker| State::of(broker.is_deleting(), &broker.status.conditions));
    [
        by_state(Controller::Broker, brokers),
        by_state(Controller::Instance, cache.all::<Instance>().map(|instance| instance.summary.state)),
        by_state(Controller::Binding, cache.all::<Binding>().map(|binding| binding.summary.state)),
    ]
    .concat()
}

fn unreadable_objects(context: &Context) -> Vec<Sample> {
    let cache = context.cache.read();
    let counts = [
        ("broker", cache.count_unreadable::<Broker>()),
        ("class", cache.count_unreadable::<Class>()),
        ("plan", cache.count_unreadable::<Plan>()),
        ("instance", cache.count_unreadable::<Instance>()),
        ("binding", cache.count_unreadable::<Binding>()),
    ];
    counts.map(|(kind, count)| (vec![("kind", kind.into())], count as f64)).into()
}

fn oldest_operation<K: IndexedKind>(cache: &Objects) -> Sample {
    let start = cache.all::<K>().filter_map(|object| object.summary.busy_since).min();
    let age = start.map_or(0.0, |start| Timestamp::now().duration_since(start).as_secs_f64());
    (vec![("kind", K::CONTROLLER.to_string())], age.max(0.0))
}
