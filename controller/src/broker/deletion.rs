//! Deleting what is no longer offered, and brokers themselves, once nothing needs them.

mod saving;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use catalog_api::{Broker, Kind, Reason, keys};
use catalog_rules::wording::list;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Resource;
use serde::de::DeserializeOwned;

use super::apply::WRITES_AT_ONCE;
use super::diff::is_managed;
use super::entry::{Entry, EntrySpec};
use crate::cache::Cache;
use crate::context::Context;
use crate::managed::Obstacle;
use crate::queue::{Next, Run};
use crate::topic::Topic;
use crate::writes;

/// Saves admins' settings, and deletes the retired entries that no instance uses.
///
/// One with settings stays, so that an admin can still see and change what it has if the broker offers it again.
pub async fn sweep_retired(context: &Context, run: &Run, broker: &Broker) -> anyhow::Result<()> {
    if !saving::save_settings(context, broker).await? {
        return Ok(());
    }
    let (namespace, name) = (broker.namespace(), broker.name());
    let (classes, plans) = {
        let cache = context.cache.read();
        let is_unused = |topic| {
            run.depend_on(topic);
            cache.instances.find(topic).next().is_none()
        };
        let mut plans = cache.offerings.plans_of_broker(namespace, name);
        plans.retain(|plan| {
            plan.status.removed_from_broker_catalog
                && plan.admin_settings().is_empty()
                && is_unused(Topic::UsersOfName(namespace, plan.name()))
                && is_unused(Topic::UsersOfPlan(namespace, name, &plan.spec.external_id))
        });
        let mut classes = cache.offerings.classes_of_broker(namespace, name);
        classes.retain(|class| {
            class.status.removed_from_broker_catalog
                && class.admin_settings().is_empty()
                && is_unused(Topic::UsersOfName(namespace, class.name()))
        });
        (managed(classes), managed(plans))
    };
    delete(context, plans).await?;
    delete(context, classes).await
}

pub async fn finalize(context: &Context, run: &Run, broker: &Broker) -> anyhow::Result<Next> {
    if !broker.has_finalizer() {
        return Ok(Next::OnChange);
    }
    let (namespace, name) = (broker.namespace(), broker.name());
    let users = users(&context.cache.read(), run, broker);
    if !users.is_empty() {
        let place = namespace.map_or("--scope cluster".into(), |namespace| format!("--namespace {namespace}"));
        let message = format!(
            "The broker is being deleted, but is in use. To keep it, run `kubectl catalog recover broker {name} {place}`. \
             Otherwise it is deleted once these are gone: {}",
            list(&users)
        );
        let mut status = broker.status.clone();
        status.saved_settings = saving::current_settings(context, broker);
        super::show(&mut status, &Obstacle::waiting(Reason::DeletionBlockedByInstances, message.clone()));
        status.observed_generation = Some(broker.generation());
        status.conditions.observe(broker.generation());
        if super::save(context, broker, status).await? && broker.status.observed_generation != Some(broker.generation())
        {
            let reason = Reason::DeletionBlockedByInstances.as_str();
            context.daemon.events.warning(broker.object_ref(&broker.scope()), reason, &message);
        }
        return Ok(Next::OnChange);
    }

    // The garbage collector would take minutes over a large catalog, during which it could still be ordered from.
    let (classes, plans) = {
        let offerings = &context.cache.read().offerings;
        (managed(offerings.classes_of_broker(namespace, name)), managed(offerings.plans_of_broker(namespace, name)))
    };
    delete(context, classes).await?;
    delete(context, plans).await?;
    writes::remove_finalizer(&broker.own_api(context.client()), &broker.metadata, keys::FINALIZER).await?;
    Ok(Next::OnChange)
}

/// The instances that need the broker; with none left, the bindings that outlived theirs.
pub fn users(cache: &Cache, run: &Run, broker: &Broker) -> BTreeSet<String> {
    let (namespace, name) = (broker.namespace(), broker.name());
    run.depend_on(Topic::UsersOfBroker(namespace, name));
    // What the Go release stored names only its class, until it is sent to the broker from here.
    run.depend_on(Topic::UsersOfBroker(namespace, ""));
    let by_class = cache.offerings.classes_of_broker(namespace, name).into_iter();
    let by_class = by_class.flat_map(|class| cache.instances.find(Topic::UsersOfName(namespace, class.name())));
    let by_class =
        by_class.filter(|instance| instance.status.progress.target.is_none() && instance.spec.broker_name.is_empty());
    let named =
        |kind: &str, namespace: Option<&str>, name: &str| format!("{kind} {}/{name}", namespace.unwrap_or_default());
    let instances = cache.instances.find(Topic::UsersOfBroker(namespace, name)).chain(by_class);
    let instances: BTreeSet<_> = instances.map(|it| named("instance", it.namespace(), it.name())).collect();
    if !instances.is_empty() {
        return instances;
    }
    cache
        .bindings
        .find(Topic::UsersOfBroker(namespace, name))
        .map(|it| named("binding", it.namespace(), it.name()))
        .collect()
}

fn managed<Spec: EntrySpec>(entries: Vec<&Arc<Entry<Spec>>>) -> Vec<Arc<Entry<Spec>>> {
    entries.into_iter().filter(|entry| is_managed(entry) && !entry.is_deleting()).cloned().collect()
}

async fn delete<Spec: EntrySpec>(context: &Context, entries: Vec<Arc<Entry<Spec>>>) -> anyhow::Result<()>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let delete = |entry: Arc<Entry<Spec>>| async move {
        writes::delete(&entry.own_api(context.client()), &entry.metadata).await.map(drop)
    };
    stream::iter(entries).map(delete).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}
