//! An instance's bindings: those that hold up its deletion, and those from other namespaces.

use std::sync::Arc;

use catalog_api::{Binding, DeletionStatus, Instance, Reason, SharedBinding, keys};
use catalog_rules::access::is_shared_with;
use catalog_rules::wording::list;
use serde_json::json;

use crate::context::Context;
use crate::managed::conditions::{Headline, Tone};
use crate::queue::Run;
use crate::topic::Topic;
use crate::writes;

#[derive(Default)]
pub struct Bindings(Vec<Dependant>);

struct Dependant {
    binding: Arc<Binding>,
    is_foreign: bool,
    consented: bool,
}

impl Bindings {
    /// Empty for an instance that is neither shared nor being deleted, which has no use for them.
    pub fn of(context: &Context, run: &Run, instance: &Instance) -> Self {
        let is_shared = instance.spec.shared_with.is_some() || !instance.status.shared_bindings.is_empty();
        if !is_shared && !instance.is_deleting() {
            return Self::default();
        }
        let topic = Topic::BindingsOf(instance.namespace().unwrap_or_default(), instance.name());
        run.depend_on(topic);
        let cache = context.cache.read();
        let dependants = cache.bindings.find(topic).filter_map(|binding| {
            let (namespace, is_foreign) = (binding.namespace()?, binding.namespace() != instance.namespace());
            if is_foreign {
                run.depend_on(Topic::Namespace(namespace));
            }
            let labels = cache.namespaces.get(namespace).map(|namespace| &namespace.labels);
            let consented = !is_foreign || labels.is_some_and(|labels| is_shared_with(instance, namespace, labels));
            let target = binding.status.progress.target.as_ref();
            let is_of_a_namesake = target.is_some_and(|target| target.instance_id != instance.spec.external_id);
            let is_released = binding.is_deleting() && !binding.has_finalizer();
            // A stranger's binding that never got credentials has no hold on the instance.
            let has_a_hold = consented || binding.status.unbind_status == DeletionStatus::Required;
            (has_a_hold && !is_of_a_namesake && !is_released).then(|| Dependant {
                binding: binding.clone(),
                is_foreign,
                consented,
            })
        });
        Self(dependants.collect())
    }

    pub fn hold_up_deletion(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn shared(&self) -> Vec<SharedBinding> {
        let foreign = self.0.iter().filter(|dependant| dependant.is_foreign);
        let shared = foreign.map(|Dependant { binding, consented, .. }| SharedBinding {
            namespace: binding.namespace().unwrap_or_default().into(),
            name: binding.name().into(),
            consented: *consented,
        });
        shared.collect()
    }

    pub fn headline(&self, cascades: bool) -> Headline {
        let names = list(self.0.iter().map(Dependant::name));
        if cascades {
            return Headline::new(
                Tone::Progress,
                Reason::ServiceBindingsDeletion,
                format!("Deleting its bindings first: {names}"),
            );
        }
        let is_passing = self.0.iter().all(|dependant| dependant.binding.is_deleting());
        let message = format!("The instance is deleted once its bindings are gone: {names}");
        Headline::new(
            if is_passing { Tone::Busy } else { Tone::Trouble },
            Reason::DeprovisionBlockedByExistingCredentials,
            message,
        )
    }

    pub async fn delete_all(&self, context: &Context) -> anyhow::Result<()> {
        delete(context, self.0.iter().collect()).await
    }

    /// An owner has no rights in the namespaces that it shares with, so it revokes through an annotation.
    pub async fn revoke_listed(&self, context: &Context, instance: &Instance) -> anyhow::Result<()> {
        let Some(listed) = instance.annotation(keys::REVOKE) else { return Ok(()) };
        let is_listed = |dependant: &&Dependant| listed.split(',').any(|name| name.trim() == dependant.name());
        let listed: Vec<_> = self.0.iter().filter(is_listed).collect();
        // Once served it is taken off, or it would hit a later binding of the same name.
        if listed.is_empty() {
            let changes = json!({ "metadata": { "annotations": { keys::REVOKE: null } } });
            writes::merge(&instance.own_api(context.client()), &instance.metadata, changes).await?;
        }
        delete(context, listed.into_iter().filter(|dependant| !dependant.consented).collect()).await
    }
}

impl Dependant {
    fn name(&self) -> String {
        match self.binding.namespace().filter(|_| self.is_foreign) {
            Some(namespace) => format!("{namespace}/{}", self.binding.name()),
            None => self.binding.name().into(),
        }
    }
}

/// One that has changed meanwhile brings another pass.
async fn delete(context: &Context, dependants: Vec<&Dependant>) -> anyhow::Result<()> {
    for Dependant { binding, .. } in dependants {
        if !binding.is_deleting() {
            writes::delete(&binding.own_api(context.client()), &binding.metadata).await?;
        }
    }
    Ok(())
}
