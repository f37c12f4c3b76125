//! Keeps a ServiceDirectory in each namespace that an instance is shared with, because its users cannot list the
//! owner's instances. One work item stands for all of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_api::{DIRECTORY_NAME, Directory, DirectorySpec, Instance, SharedInstance};
use catalog_rules::wording::printable;
use catalog_runtime::{IndexKey, ObjectKey, Requeue, low_priority, reads, writes};
use kube::api::{Patch, PatchParams};
use kube::core::{Selector, SelectorExt};

use crate::cache::{Namespace, Objects};
use crate::context::Context;
use crate::queue::{Dependency, WorkItem};

const MAX_ENTRIES: usize = 500;
/// This keeps one namespace that shares with everyone from crowding the others out.
const MAX_ENTRIES_OF_ONE_OWNER: usize = 100;
/// A namespace's own broker chooses the names of its classes and plans, and each entry is copied to many namespaces.
const MAX_NAME_CHARS: usize = 100;
/// One change can rewrite the directory of every namespace, and etcd keeps each version until it compacts.
const WRITTEN_BYTES_PER_SECOND: f64 = (256 << 10) as f64;
/// Reconciles are spaced so that they compute for about a tenth of the time, however often shared instances change.
const PAUSE_FACTOR: u32 = 9;
const MAX_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Entries {
    listed: Vec<Arc<SharedInstance>>,
    omitted: i64,
}

pub async fn reconcile(context: &Context, item: &WorkItem) -> anyhow::Result<Requeue> {
    [Dependency::SharedInstances, Dependency::AnyNamespace, Dependency::Directories]
        .into_iter()
        .for_each(|it| item.watch(it));
    let shared: Vec<_> =
        context.cache.read().find::<Instance>(Dependency::SharedInstances).map(|(key, _)| key.clone()).collect();
    let stored = context.cache.read().directories.clone();
    if shared.is_empty() && stored.is_empty() {
        return Ok(Requeue::OnChange);
    }
    item.release_worker();
    low_priority::switch().await;
    let served = context.served_namespaces();
    let is_served = |name: &str| served.iter().any(|served| served.is_none_or(|served| served == name));
    let mut namespaces =
        Vec::from_iter(context.cache.read().namespaces.iter().map(|(name, it)| (name.clone(), it.clone())));
    namespaces.retain(|(name, namespace)| is_served(name) && !namespace.terminating);

    let mut outcome = Ok(Requeue::OnChange);
    let (mut wanted, mut computing) = entries_by_namespace(context, &shared, &namespaces).await;
    for (namespace, _) in &namespaces {
        let started = Instant::now();
        let spec = wanted.remove(namespace.as_str()).map(Entries::into_spec);
        let has_changed = spec.as_ref().map(IndexKey::of).as_ref() != stored.get(namespace);
        computing += started.elapsed();
        if has_changed {
            let bytes = serde_json::to_vec(&spec)?.len();
            // A failure in one namespace must not keep the others from being written.
            outcome = write(context, namespace, spec).await.and(outcome);
            if !pause(context, Duration::from_secs_f64(bytes as f64 / WRITTEN_BYTES_PER_SECOND)).await {
                return outcome;
            }
        }
    }
    pause(context, MAX_PAUSE.min(computing * PAUSE_FACTOR)).await;
    outcome
}

/// Returns false, at once, if the controller is shutting down.
async fn pause(context: &Context, duration: Duration) -> bool {
    context.daemon.shutdown.run_until_cancelled(tokio::time::sleep(duration)).await.is_some()
}

/// `shared` is in the order of namespace and name. The time that is returned leaves out the waits for the thread.
async fn entries_by_namespace<'a>(
    context: &Context,
    shared: &[ObjectKey],
    namespaces: &'a [(String, Arc<Namespace>)],
) -> (BTreeMap<&'a str, Entries>, Duration) {
    let (mut all, mut computing) = (BTreeMap::<_, Entries>::new(), Duration::ZERO);
    for key in shared {
        let started = Instant::now();
        let Some((selector, entry)) = entry_of(&context.cache.read(), key) else { continue };
        for (name, _) in namespaces.iter().filter(|(name, it)| *name != entry.namespace && selector.matches(&it.labels))
        {
            all.entry(name.as_str()).or_default().add(&entry);
        }
        computing += started.elapsed();
        tokio::task::yield_now().await;
    }
    (all, computing)
}

fn entry_of(cache: &Objects, key: &ObjectKey) -> Option<(Selector, Arc<SharedInstance>)> {
    let instance = Some(cache.get::<Instance>(key)?.parse()).filter(|instance| !instance.is_deleting())?;
    let offer = cache.offerings.resolve(&instance, None).ok()?;
    let entry = SharedInstance {
        namespace: key.namespace.clone()?,
        name: key.name.clone(),
        class: listed_name(&offer.class.spec.external_name),
        plan: listed_name(&offer.plan.spec.external_name),
        fixed_parameters: instance.spec.shared_binding_parameters.is_some(),
    };
    Some((Selector::try_from(instance.spec.shared_with?).ok()?, Arc::new(entry)))
}

/// It is cut a second time, because the escape of one character can take ten.
fn listed_name(name: &str) -> String {
    printable(&printable(name, MAX_NAME_CHARS), MAX_NAME_CHARS)
}

impl Entries {
    fn add(&mut self, entry: &Arc<SharedInstance>) {
        let earlier = self.listed.len().checked_sub(MAX_ENTRIES_OF_ONE_OWNER).map(|index| &self.listed[index]);
        if self.listed.len() == MAX_ENTRIES || earlier.is_some_and(|earlier| earlier.namespace == entry.namespace) {
            self.omitted += 1;
        } else {
            self.listed.push(entry.clone());
        }
    }

    fn into_spec(self) -> DirectorySpec {
        DirectorySpec { instances: self.listed.into_iter().map(Arc::unwrap_or_clone).collect(), omitted: self.omitted }
    }
}

async fn write(context: &Context, namespace: &str, spec: Option<DirectorySpec>) -> anyhow::Result<()> {
    let exists = spec.is_some();
    let directory = Directory::new(DIRECTORY_NAME, Some(namespace), spec.unwrap_or_default());
    let api = directory.own_api(context.client());
    if !exists {
        return writes::delete(&api, &directory.metadata).await.map(drop);
    }
    let options = PatchParams::apply(crate::COMPONENT).force();
    api.patch(DIRECTORY_NAME, &options, &Patch::Apply(&directory)).await.map(drop).map_err(reads::api_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_with_its_escapes() {
        assert_eq!(listed_name("small"), "small");
        assert_eq!(listed_name(&"x".repeat(500)), "x".repeat(100) + "...");
        assert_eq!(listed_name(&"\u{10ffff}".repeat(500)), r"\u{10ffff}".repeat(10) + "...");
    }

    #[test]
    fn one_owner_cannot_fill_a_directory() {
        let mut entries = Entries::default();
        for (owner, count) in [("a", 1000), ("b", 1), ("c", 100), ("d", 100), ("e", 100), ("f", 100)] {
            let entry = Arc::new(SharedInstance { namespace: owner.into(), ..SharedInstance::default() });
            (0..count).for_each(|_| entries.add(&entry));
        }
        let spec = entries.into_spec();
        assert_eq!((spec.instances.len(), spec.omitted, &*spec.instances[100].namespace), (500, 901, "b"));
    }
}
