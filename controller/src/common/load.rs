//! Gets the whole object that a reconcile is for, within its namespace's share of the memory for large inputs.

use std::time::Duration;

use catalog_api::Object;
use catalog_runtime::{ObjectKey, Reservation, low_priority, reads, request_time};
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;

use super::kinds::ManagedKind;
use crate::cache::{IndexedKind, MAX_CACHED_BYTES, Objects, State};
use crate::context::Context;
use crate::queue::WorkItem;

/// How often a shared binding that waits for its turn checks whether it has been revoked.
const REVOCATION_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// For each second that the API server takes over a namespace's large objects, the next of them wait this many seconds.
const PAUSE_PER_SECOND_SPENT: u32 = 3;

pub struct Loaded<K> {
    pub object: K,
    /// The fields that the object lacks because they cannot be read.
    pub unreadable: Vec<String>,
    pub allowance: Allowance,
}

/// The bytes of large inputs that one reconcile may hold.
pub struct Allowance {
    /// Whose share they count against. See [`share_of`].
    share: String,
    reservation: Option<Reservation>,
    reserved: usize,
    object_bytes: usize,
    /// Whether the API server's time for this reconcile delays the namespace's next large objects.
    charges_request_time: bool,
    /// The most that the reconcile has read, or tried to read, from Secrets and ConfigMaps at once.
    pub source_bytes: usize,
}

/// The reconcile ends, and the next one waits for room before it starts.
#[derive(Debug, thiserror::Error)]
#[error("other large objects of this namespace are being reconciled")]
pub struct OverBudget;

/// `None` if the object is gone. `source_bytes` is what its last reconcile needed.
pub async fn load<Spec: Clone, Status: Clone>(
    context: &Context,
    item: &WorkItem,
    source_bytes: usize,
) -> anyhow::Result<Option<Loaded<Object<Spec, Status>>>>
where
    Object<Spec, Status>: ManagedKind,
{
    let key = &item.request.key;
    let (cached, object_bytes, is_usable) = {
        let cache = context.cache.read();
        let Some(compact) = cache.get::<Object<Spec, Status>>(key) else { return Ok(None) };
        let is_readable = cache.unreadable_field::<Object<Spec, Status>>(key).is_none();
        let cached = Box::new(compact.parse());
        let object_bytes = counted_bytes(&cache, key, &*cached, compact.bytes as usize);
        (cached, object_bytes, compact.is_whole() && is_readable)
    };
    let mut allowance = Allowance {
        share: share_of(&*cached),
        reservation: None,
        reserved: 0,
        object_bytes,
        charges_request_time: false,
        source_bytes: 0,
    };
    if object_bytes.max(source_bytes) <= MAX_CACHED_BYTES && is_usable {
        return Ok(Some(Loaded { object: *cached, unreadable: Vec::new(), allowance }));
    }
    let api = cached.own_api(context.client());
    let may_be_revoked = cached.sharing_namespace().is_some() && !cached.is_deleting();
    // A guest could make the writes of one revocation slow in order to delay the owner's next revocation.
    allowance.charges_request_time = cached.revoking_namespace().is_none();
    drop(cached);
    item.release_worker();
    allowance.reserved = object_bytes + source_bytes;
    tokio::select! {
        () = allowance.wait_for_turn(context) => {}
        // A revocation has another share, so it must not go on waiting for that of the binding's namespace.
        () = wait_for_deletion::<Object<Spec, Status>>(context, key), if may_be_revoked => {
            drop(allowance);
            return Box::pin(load(context, item, source_bytes)).await;
        }
    }
    low_priority::switch().await;
    let read = Box::pin(reads::get(&api, &key.name)).await?;
    Ok(read.map(|read| Loaded { object: read.object, unreadable: read.unreadable, allowance }))
}

/// The revocations of one owner's shared instances have a share of their own. The guest's other objects then cannot delay
/// a revocation, and the guest's deleted bindings cannot delay the owner's objects.
fn share_of<K: IndexedKind>(object: &K) -> String {
    match object.revoking_namespace() {
        Some(owner) => format!("{owner}/revocations"),
        None => object.meta().namespace.clone().unwrap_or_default(),
    }
}

async fn wait_for_deletion<K: IndexedKind>(context: &Context, key: &ObjectKey) {
    while context.cache.read().get::<K>(key).is_some_and(|cached| cached.summary.state != State::Deleting) {
        tokio::time::sleep(REVOCATION_CHECK_INTERVAL).await;
    }
}

/// The size for which a reconcile takes memory and is paced. The cache drops `managedFields`, but every response has
/// them, and the API server parses them for each write of the object or of its Secret.
fn counted_bytes<K: ManagedKind>(cache: &Objects, key: &ObjectKey, cached: &K, cached_bytes: usize) -> usize {
    // Nothing limits the size of `managedFields`, so a namespace could use them to delay the revocation of its access.
    if cached.revoking_namespace().is_some() {
        return cached_bytes;
    }
    let secret = cached.own_secret().map(|name| ObjectKey::new(key.namespace.as_deref(), name));
    let secret_bytes = secret.map_or(0, |secret| cache.large_bytes::<PartialObjectMeta<Secret>>(&secret));
    cached_bytes.max(cache.large_bytes::<K>(key)) + secret_bytes
}

impl Allowance {
    async fn wait_for_turn(&mut self, context: &Context) {
        self.reservation = Some(context.large_inputs.reserve(&self.share, self.reserved).await);
        tokio::time::sleep(context.large_object_rate.delay(&self.share, self.object_bytes)).await;
    }

    /// Makes room for `bytes` from Secrets and ConfigMaps. It does not wait, because the reconcile may hold a worker or a
    /// broker's permit.
    pub async fn hold_sources(&mut self, context: &Context, bytes: usize) -> Result<(), OverBudget> {
        if bytes <= MAX_CACHED_BYTES {
            return Ok(());
        }
        self.source_bytes = self.source_bytes.max(bytes);
        let lacking = (self.object_bytes + bytes).saturating_sub(self.reserved);
        if !context.large_inputs.try_extend(&self.share, &mut self.reservation, lacking) {
            return Err(OverBudget);
        }
        self.reserved += lacking;
        low_priority::switch().await;
        Ok(())
    }

    /// Call it at the end of the reconcile, while the reservation still keeps the next large objects from starting.
    pub fn charge_request_time(&self, context: &Context) {
        if self.charges_request_time {
            context.large_object_rate.postpone(&self.share, request_time::spent() * PAUSE_PER_SECOND_SPENT);
        }
    }

    /// An estimate of what one request for this object takes as text.
    pub fn request_bytes(&self) -> usize {
        self.object_bytes + self.source_bytes
    }
}

#[cfg(test)]
mod tests {
    use catalog_api::Binding;
    use catalog_api::keys::FINALIZER;
    use catalog_runtime::{Change, Delivery, Source};
    use serde_json::json;

    use super::*;
    use crate::cache::Cache;
    use crate::queue::WorkQueue;

    #[test]
    fn a_revocation_counts_against_neither_namespace_and_ends_with_the_finalizer() {
        let (cache, key) = (Cache::new(WorkQueue::new(1), "catalog"), ObjectKey::new(Some("guest"), "app"));
        let deleted = Some("2026-01-01T00:00:00Z");
        for (owner, deletion, finalizer, expected) in [
            ("owner", None, FINALIZER, "guest"),
            ("owner", deleted, FINALIZER, "owner/revocations"),
            ("owner", deleted, "example.com/keep", "guest"),
            ("guest", deleted, FINALIZER, "guest"),
        ] {
            let binding = json!({
                "metadata": {"namespace": "guest", "name": "app", "deletionTimestamp": deletion, "finalizers": [finalizer]},
                "spec": {"instanceRef": {"namespace": owner, "name": "db"}, "parameters": {"a": "x".repeat(100_000)}},
            });
            let binding: Binding = serde_json::from_value(binding).unwrap();
            cache.on_informer_event(Change::Applied(binding), Delivery { source: Source::Watch, bytes: 0 });
            let cached = cache.read().get::<Binding>(&key).unwrap().parse();
            assert_eq!(share_of(&cached), expected, "{owner} {deletion:?} {finalizer}");
        }
    }

    #[test]
    fn large_managed_fields_count_except_against_a_revocation() {
        let (cache, key) = (Cache::new(WorkQueue::new(1), "catalog"), ObjectKey::new(Some("guest"), "app"));
        let deleted = Some("2026-01-01T00:00:00Z");
        for (owner, deletion, binding_bytes, secret_bytes, expected) in [
            ("guest", None, 3_000, 1_000, 2_000),
            ("guest", None, 500_000, 1_000, 500_000),
            ("guest", None, 3_000, 300_000, 302_000),
            ("guest", deleted, 500_000, 300_000, 800_000),
            ("owner", None, 500_000, 300_000, 800_000),
            ("owner", deleted, 500_000, 300_000, 2_000),
            ("guest", None, 3_000, 1_000, 2_000),
        ] {
            let binding = json!({
                "metadata": {"namespace": "guest", "name": "app", "deletionTimestamp": deletion, "finalizers": [FINALIZER]},
                "spec": {"instanceRef": {"namespace": owner, "name": "db"}, "secretName": "login"},
            });
            let binding: Binding = serde_json::from_value(binding).unwrap();
            let secret = json!({"metadata": {"namespace": "guest", "name": "login"}});
            let secret: PartialObjectMeta<Secret> = serde_json::from_value(secret).unwrap();
            let of = |bytes| Delivery { source: Source::Watch, bytes };
            cache.on_informer_event(Change::Applied(binding.clone()), of(binding_bytes));
            cache.on_informer_event(Change::Applied(secret), of(secret_bytes));
            assert_eq!(counted_bytes(&cache.read(), &key, &binding, 2_000), expected, "{owner} {deletion:?}");
        }
    }
}
