//! An instance's bindings, as far as they concern the instance: they block its deletion, and its owner can revoke those
//! in other namespaces.

use std::sync::Arc;

use catalog_api::{self as api, Binding, Instance, Reason, SharedBinding, keys};
use catalog_lifecycle::{RevokeAnnotation, WriteResult};
use catalog_rules::access::is_shared_with;
use catalog_rules::wording::list;
use catalog_runtime::writes;

use crate::common::conditions::{Severity, Summary};
use crate::context::Context;
use crate::queue::{Dependency, WorkItem};

#[derive(Default)]
pub struct Bindings(Vec<InstanceBinding>);

struct InstanceBinding {
    binding: Arc<Binding>,
    is_in_other_namespace: bool,
    /// It is in the instance's namespace, or in one that the instance is shared with.
    is_allowed: bool,
}

impl Bindings {
    /// This is empty for an instance that is neither shared nor being deleted, so that its bindings do not requeue it.
    pub fn of(context: &Context, item: &WorkItem, instance: &Instance) -> Self {
        let is_shared = instance.spec.shared_with.is_some() || !instance.status.shared_bindings.is_empty();
        if !is_shared && !instance.is_deleting() {
            return Self::default();
        }
        let dependency = Dependency::BindingsOf(instance.namespace().unwrap_or_default(), instance.name());
        item.watch(dependency);
        let cache = context.cache.read();
        let entries = cache.find::<Binding>(dependency).filter_map(|binding| {
            let (namespace, is_in_other_namespace) =
                (binding.namespace()?, binding.namespace() != instance.namespace());
            if is_in_other_namespace {
                item.watch(Dependency::Namespace(namespace));
            }
            let labels = cache.namespaces.get(namespace).map(|namespace| &namespace.labels);
            let is_allowed =
                !is_in_other_namespace || labels.is_some_and(|labels| is_shared_with(instance, namespace, labels));
            let target = binding.status.progress.target.as_ref();
            let is_for_earlier_instance = target.is_some_and(|target| target.instance_id != instance.spec.external_id);
            let is_finalized = binding.is_deleting() && !binding.has_finalizer();
            // A binding from a namespace that the instance is not shared with counts only if it may have credentials.
            let counts = is_allowed || binding.status.unbind_status == api::DeletionStatus::Required;
            (counts && !is_for_earlier_instance && !is_finalized).then(|| InstanceBinding {
                binding: binding.clone(),
                is_in_other_namespace,
                is_allowed,
            })
        });
        Self(entries.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn shared(&self) -> Vec<SharedBinding> {
        let elsewhere = self.0.iter().filter(|entry| entry.is_in_other_namespace);
        let shared = elsewhere.map(|InstanceBinding { binding, is_allowed, .. }| SharedBinding {
            namespace: binding.namespace().unwrap_or_default().into(),
            name: binding.name().into(),
            consented: *is_allowed,
        });
        shared.collect()
    }

    pub fn summary(&self, cascades: bool) -> Summary {
        let names = list(self.0.iter().map(InstanceBinding::name));
        if cascades {
            let message = format!("Deleting its bindings first: {names}");
            return Summary::new(Severity::Progressing, Reason::ServiceBindingsDeletion, message);
        }
        let all_are_deleting = self.0.iter().all(|entry| entry.binding.is_deleting());
        let message = format!("The instance is deleted once its bindings are gone: {names}");
        let severity = if all_are_deleting { Severity::InFlight } else { Severity::Warning };
        Summary::new(severity, Reason::DeprovisionBlockedByExistingCredentials, message)
    }

    pub async fn delete_all(&self, context: &Context) -> anyhow::Result<WriteResult> {
        delete(context, self.0.iter().collect()).await
    }

    /// The owner has no rights in the namespaces that it shares with, so it revokes their bindings with an annotation.
    pub fn revoke_annotation(&self, instance: &Instance) -> Option<RevokeAnnotation> {
        instance.annotation(keys::REVOKE)?;
        if self.listed_for_revocation(instance).next().is_none() {
            return Some(RevokeAnnotation::Done);
        }
        let is_pending =
            self.listed_for_revocation(instance).any(|entry| !entry.is_allowed && !entry.binding.is_deleting());
        is_pending.then_some(RevokeAnnotation::Pending)
    }

    /// A listed binding is deleted only if the instance is no longer shared with its namespace.
    pub async fn delete_revoked(&self, context: &Context, instance: &Instance) -> anyhow::Result<WriteResult> {
        delete(context, self.listed_for_revocation(instance).filter(|entry| !entry.is_allowed).collect()).await
    }

    fn listed_for_revocation(&self, instance: &Instance) -> impl Iterator<Item = &InstanceBinding> {
        let names = instance.annotation(keys::REVOKE).unwrap_or_default();
        self.0.iter().filter(move |entry| names.split(',').any(|name| name.trim() == entry.name()))
    }
}

impl InstanceBinding {
    fn name(&self) -> String {
        match self.binding.namespace().filter(|_| self.is_in_other_namespace) {
            Some(namespace) => format!("{namespace}/{}", self.binding.name()),
            None => self.binding.name().into(),
        }
    }
}

/// A binding that has changed meanwhile is not deleted now. Its change requeues the instance.
async fn delete(context: &Context, entries: Vec<&InstanceBinding>) -> anyhow::Result<WriteResult> {
    for InstanceBinding { binding, .. } in entries {
        if !binding.is_deleting() {
            writes::delete(&binding.own_api(context.client()), &binding.metadata).await?;
        }
    }
    Ok(WriteResult::Written)
}
