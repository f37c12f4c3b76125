//! Deletes the classes and plans that have left the catalog, and finalizes a deleted broker, once nothing uses them.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use catalog_api::{Binding, Broker, Instance, Kind, Reason, keys};
use catalog_planning::Blocker;
use catalog_rules::wording::list;
use catalog_runtime::{ObjectKey, Requeue, writes};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Resource;
use serde::de::DeserializeOwned;

use super::entry::{Entry, EntrySpec, is_managed};
use super::write_turn::WriteTurn;
use super::{saved_settings, status};
use crate::cache::Objects;
use crate::context::Context;
use crate::legacy;
use crate::queue::{Dependency, WorkItem};

/// Saves admins' settings, and deletes the retired entries that no instance uses.
///
/// An entry with settings stays, so that an admin can still see and change them before the broker offers it again.
pub async fn delete_unused_entries(context: &Context, item: &WorkItem, broker: &Broker) -> anyhow::Result<()> {
    if !saved_settings::save_settings(context, broker).await? {
        return Ok(());
    }
    let (namespace, name) = (broker.namespace(), broker.name());
    let is_unused = |cache: &Objects, dependency: Dependency<'_>| {
        item.watch(dependency);
        cache.find::<Instance>(dependency).next().is_none() && undeleted(cache, broker).next().is_none()
    };
    let unused_plans = |cache: &Objects| {
        let mut plans = cache.offerings.plans_of_broker(namespace, name);
        plans.retain(|plan| {
            plan.status.removed_from_broker_catalog
                && plan.admin_settings().is_empty()
                && is_unused(cache, Dependency::UsersOfName(namespace, plan.name()))
                && is_unused(cache, Dependency::UsersOfPlan(namespace, name, &plan.spec.external_id))
        });
        managed(plans)
    };
    let unused_classes = |cache: &Objects| {
        let mut classes = cache.offerings.classes_of_broker(namespace, name);
        classes.retain(|class| {
            class.status.removed_from_broker_catalog
                && class.admin_settings().is_empty()
                && is_unused(cache, Dependency::UsersOfName(namespace, class.name()))
        });
        managed(classes)
    };
    delete(context, broker, unused_plans).await?;
    delete(context, broker, unused_classes).await
}

pub async fn finalize(context: &Context, item: &WorkItem, broker: &Broker) -> anyhow::Result<Requeue> {
    if !broker.has_finalizer() {
        return Ok(Requeue::OnChange);
    }
    let (namespace, name) = (broker.namespace(), broker.name());
    let users = users(&context.cache.read(), item, broker);
    if !users.is_empty() {
        let place = namespace.map_or("--scope cluster".into(), |namespace| format!("--namespace {namespace}"));
        let message = format!(
            "The broker is being deleted, but is in use. To keep it, run `kubectl catalog recover broker {name} {place}`. \
             Otherwise it is deleted once these are gone: {}",
            list(&users)
        );
        let mut status = broker.status.clone();
        status.saved_settings = saved_settings::current_settings(context, broker);
        status::set_not_ready(&mut status, &Blocker::waiting(Reason::DeletionBlockedByInstances, message.clone()));
        status.observed_generation = Some(broker.generation());
        status.conditions.observe(broker.generation());
        if status::save(context, broker, status).await?
            && broker.status.observed_generation != Some(broker.generation())
        {
            let reason = Reason::DeletionBlockedByInstances.as_str();
            context.daemon.events.warning(broker.object_ref(&broker.scope()), reason, &message);
        }
        return Ok(Requeue::OnChange);
    }

    // The garbage collector would take minutes over a large catalog, during which it could still be ordered from.
    delete(context, broker, |cache| managed(cache.offerings.classes_of_broker(namespace, name))).await?;
    delete(context, broker, |cache| managed(cache.offerings.plans_of_broker(namespace, name))).await?;
    writes::remove_finalizer(&broker.own_api(context.client()), &broker.metadata, keys::FINALIZER).await?;
    Ok(Requeue::OnChange)
}

/// Names the broker's instances or, if it has none, the bindings whose instance is gone.
pub fn users(cache: &Objects, item: &WorkItem, broker: &Broker) -> BTreeSet<String> {
    let (namespace, name) = (broker.namespace(), broker.name());
    item.watch(Dependency::UsersOfBroker(namespace, name));
    let instances = cache.find::<Instance>(Dependency::UsersOfBroker(namespace, name)).map(|(key, _)| key);
    let instances = instances.chain(legacy::instances_of_broker(cache, item, broker));
    let instances: BTreeSet<_> =
        instances.chain(undeleted(cache, broker)).map(|key| format!("instance {key}")).collect();
    if !instances.is_empty() {
        return instances;
    }
    cache.find::<Binding>(Dependency::UsersOfBroker(namespace, name)).map(|(key, _)| format!("binding {key}")).collect()
}

/// The broker's instances that are being undeleted. They do not hold a namespace, which has to go before they come back.
fn undeleted<'a>(cache: &'a Objects, broker: &Broker) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
    let key = Some(ObjectKey::of(&broker.metadata)).filter(|_| !cache.is_terminating(broker.namespace()));
    cache.undeletions().filter(move |it| Some(&it.broker) == key.as_ref()).map(|it| &it.instance)
}

fn managed<Spec: EntrySpec>(entries: Vec<&Arc<Entry<Spec>>>) -> Vec<Arc<Entry<Spec>>> {
    entries.into_iter().filter(|entry| is_managed(entry) && !entry.is_deleting()).cloned().collect()
}

async fn delete<Spec: EntrySpec>(
    context: &Context,
    broker: &Broker,
    select: impl Fn(&Objects) -> Vec<Arc<Entry<Spec>>>,
) -> anyhow::Result<()>
where
    Entry<Spec>: Kind + DeserializeOwned + Debug,
{
    if select(&context.cache.read()).is_empty() {
        return Ok(());
    }
    let turn = WriteTurn::wait(context, broker).await;
    // An instance may have come to use an entry during the wait.
    let entries = select(&context.cache.read());
    let delete = |entry: Arc<Entry<Spec>>| async move {
        writes::delete(&entry.own_api(context.client()), &entry.metadata).await.map(drop)
    };
    turn.run(stream::iter(entries).map(delete).buffer_unordered(turn.concurrent_writes()).try_collect()).await
}
