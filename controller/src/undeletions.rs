//! Brings a deleted instance back. Kubernetes cannot cancel a deletion, so the object is replaced:
//!
//! 1. The instance's reconcile saves it as an [`Undeletion`], and removes its finalizer without calling the broker.
//! 2. Once the name is free and the namespace exists, [`reconcile`] creates the object again. Another client, such as a
//!    GitOps tool, may be quicker.
//! 3. The new object's reconcile writes the saved status into it, and removes the `Undeletion`.

use anyhow::Context as _;
use catalog_api::{Instance, Reason, Undeletion, keys};
use catalog_rules::admission::signature;
use catalog_runtime::{ObjectKey, Requeue, reads, writes};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::cache::MAX_CACHED_BYTES;
use crate::context::Context;
use crate::queue::{Controller, Dependency, WorkItem};

/// A Secret holds at most 1 MiB.
const MAX_BYTES: usize = 1000 << 10;

/// The item has the key of the Secret.
pub async fn reconcile(context: &Context, item: &WorkItem) -> anyhow::Result<Requeue> {
    let secret_name = &item.request.key.name;
    // All of these Secrets are in the controller's namespace, so the work queue cannot make the teams take turns.
    let team = context.cache.read().undeletion(secret_name).and_then(|it| it.instance.namespace.clone());
    let Some(team) = team else { return Ok(Requeue::Never) };
    item.release_worker();
    let _turn = context.undeletions.reserve(&team, 1).await;
    let Some((_, undeletion)) = read(context, secret_name).await? else { return Ok(Requeue::Never) };
    let created = create_again(context, item, &undeletion).await;
    // The wait comes last, so that the instance is created from a Secret that has just been read.
    let bytes = serde_json::to_vec(&undeletion.instance)?.len();
    if bytes > MAX_CACHED_BYTES {
        tokio::time::sleep(context.large_object_rate.delay(&team, bytes)).await;
    }
    created.map(|()| Requeue::OnChange)
}

async fn create_again(context: &Context, item: &WorkItem, undeletion: &Undeletion) -> anyhow::Result<()> {
    let (namespace, name) = (undeletion.instance.namespace().unwrap_or_default(), &undeletion.name);
    item.watch(Dependency::Instance(namespace, name));
    item.watch(Dependency::Namespace(namespace));
    let key = ObjectKey::new(Some(namespace), name);
    let (is_taken, has_namespace) = {
        let cache = context.cache.read();
        (cache.get::<Instance>(&key).is_some(), cache.namespaces.get(namespace).is_some_and(|it| !it.terminating))
    };
    if is_taken {
        context.queue.enqueue(Controller::Instance, key);
    } else if has_namespace {
        let instance = new_object(context, undeletion);
        let api = instance.own_api(context.client());
        // The cache may not show yet that the name is taken, in which case the watch requeues this item.
        if let Err(error) = writes::put(&api, &instance).await
            && reads::get(&api, name).await?.is_none()
        {
            let message = format!("The instance cannot be created again, which is retried: {error:#}");
            context.daemon.events.warning(instance.object_ref(&()), Reason::ErrorFromAPIServer.as_str(), &message);
            return Err(error.context(format!("cannot create instance {key} again")));
        }
    }
    Ok(())
}

/// The undeletion that waits for an instance of this name, with the metadata of its Secret.
pub async fn find(context: &Context, instance: &ObjectKey) -> anyhow::Result<Option<(ObjectMeta, Undeletion)>> {
    let namespace = instance.namespace.as_deref().unwrap_or_default();
    if !context.cache.read().undeletions().any(|undeleted| undeleted.instance == *instance) {
        return Ok(None);
    }
    read(context, &Undeletion::secret_name(namespace, &instance.name)).await
}

pub async fn save(context: &Context, mut undeletion: Undeletion) -> anyhow::Result<()> {
    let bytes = |secret: &Secret| secret.data.iter().flatten().map(|(_, text)| text.0.len()).sum::<usize>();
    if bytes(&undeletion.to_secret()) > MAX_BYTES {
        drop_copies_of_parameters(&mut undeletion.instance);
    }
    let (api, mut secret) = (context.daemon.secrets(), undeletion.to_secret());
    let earlier = reads::get(&api, &secret.name_any()).await?;
    secret.metadata.resource_version = earlier.and_then(|earlier| earlier.object.metadata.resource_version);
    let written = writes::put(&api, &secret).await.context("cannot save the instance for its undeletion")?;
    context.cache.write_through_secret(&written.metadata);
    Ok(())
}

pub async fn remove(context: &Context, secret: &ObjectMeta) -> anyhow::Result<()> {
    anyhow::ensure!(writes::delete(&context.daemon.secrets(), secret).await?, "its undeletion has changed meanwhile");
    context.cache.write_through_secret_deletion(secret);
    Ok(())
}

async fn read(context: &Context, secret_name: &str) -> anyhow::Result<Option<(ObjectMeta, Undeletion)>> {
    let Some(secret) = reads::get(&context.daemon.secrets(), secret_name).await? else { return Ok(None) };
    let undeletion = Undeletion::from_secret(&secret.object).ok();
    let unreadable = || format!("Secret {secret_name} in the controller's namespace holds no instance; delete it");
    Ok(Some((secret.object.metadata, undeletion.with_context(unreadable)?)))
}

/// The checksums stay, and they are what requests are compared by.
fn drop_copies_of_parameters(instance: &mut Instance) {
    instance.annotations_mut().remove(keys::LAST_APPLIED);
    let status = &mut instance.status;
    (status.approval, status.progress.refusal) = (None, None);
    for sent in status.progress.external_properties.iter_mut().chain(&mut status.progress.in_progress_properties) {
        sent.parameters = None;
    }
}

/// Owner references are left out, because the garbage collector would delete the object again if its owner is gone.
fn new_object(context: &Context, Undeletion { instance: deleted, name, .. }: &Undeletion) -> Instance {
    let mut instance = Instance::new(name, deleted.namespace(), deleted.spec.clone());
    instance.metadata.labels.clone_from(&deleted.metadata.labels);
    instance.metadata.annotations.clone_from(&deleted.metadata.annotations);
    instance.metadata.finalizers = Some(vec![keys::FINALIZER.into()]);
    for key in [keys::UNDELETE, keys::DELETE_NOW, keys::ABANDON, keys::DECISION, keys::SIGNATURE] {
        instance.annotations_mut().remove(key);
    }
    let key = context.signing_key();
    if signature::is_checked(deleted, &key) {
        let signature = signature::signature(&instance, &Timestamp::now().as_second().to_string(), &key);
        instance.annotations_mut().insert(keys::SIGNATURE.into(), signature);
    }
    instance
}
