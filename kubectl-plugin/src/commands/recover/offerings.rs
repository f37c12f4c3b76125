//! The classes and plans of a broker that is being recovered.

use std::collections::BTreeSet;

use anyhow::Result;
use catalog_api::{AdminFields, Broker, Class, OfferingKind, Plan, SavedSettings, Scope, SettingsSnapshot};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, core::ObjectMeta};

use super::backup::Backup;
use crate::{
    catalog::Offering,
    cluster::{CatalogKind, Cluster, Query},
};

const CONCURRENCY: usize = 8;

pub struct Offerings {
    classes: Vec<Class>,
    plans: Vec<Plan>,
}

impl Offerings {
    pub async fn of(cluster: &Cluster, broker: &Broker) -> Result<Self> {
        let query = Query { scope: Some(broker.scope()), namespace: broker.metadata.namespace.clone(), labels: None };
        let (mut classes, mut plans) = tokio::try_join!(cluster.list::<Class>(&query), cluster.list::<Plan>(&query))?;
        classes.retain(|class| {
            class.broker_name() == broker.name() && class.is_from_catalog(&class.spec.external_id, broker.name())
        });
        plans.retain(|plan| {
            plan.broker_name() == broker.name() && plan.is_from_catalog(&plan.spec.external_id, broker.name())
        });
        Ok(Self { classes, plans })
    }

    pub fn settings(&self, saved: &[SavedSettings]) -> SettingsSnapshot {
        SettingsSnapshot::new(saved, &self.classes, &self.plans)
    }

    pub fn owned_by(&self, broker: &Broker) -> BTreeSet<String> {
        let all = self.classes.iter().map(|class| &class.metadata).chain(self.plans.iter().map(|plan| &plan.metadata));
        let owned =
            all.filter(|one| controller_of(one).is_some_and(|owner| Some(&owner.uid) == broker.metadata.uid.as_ref()));
        owned.filter_map(|one| one.uid.clone()).collect()
    }

    /// Restores the owner references, and the settings of classes and plans that a relist recreated without them.
    pub async fn restore(&mut self, cluster: &Cluster, backup: &Backup, broker: &Broker) -> Result<()> {
        let restorer = Restorer { cluster, backup, broker };
        self.classes = restorer.all(&self.classes, |class| (OfferingKind::Class, &class.spec.external_id)).await?;
        self.plans = restorer.all(&self.plans, |plan| (OfferingKind::Plan, &plan.spec.external_id)).await?;
        Ok(())
    }
}

struct Restorer<'a> {
    cluster: &'a Cluster,
    backup: &'a Backup,
    broker: &'a Broker,
}

impl Restorer<'_> {
    async fn all<Spec: AdminFields + PartialEq>(
        &self,
        entries: &[Offering<Spec>],
        key: fn(&Offering<Spec>) -> (OfferingKind, &str),
    ) -> Result<Vec<Offering<Spec>>>
    where
        Offering<Spec>: CatalogKind,
    {
        let restore = async |entry: &Offering<Spec>| {
            let saved = self.backup.broker.status.saved_settings.iter().find(|saved| saved.key() == key(entry));
            let mut edited = entry.clone();
            self.edit(&mut edited, saved);
            if edited == *entry {
                Ok(edited)
            } else {
                self.cluster.change(entry, |entry| self.edit(entry, saved)).await
            }
        };
        stream::iter(entries).map(|entry| restore(entry)).buffered(CONCURRENCY).try_collect().await
    }

    fn edit<Spec: AdminFields>(&self, entry: &mut Offering<Spec>, saved: Option<&SavedSettings>) {
        let is_original = entry.metadata.uid.as_ref().is_some_and(|uid| self.backup.dependents.contains(uid));
        // A relist gives an owner only to what is still in the catalog, and the controller retires and deletes a
        // cluster-scoped class or plan only if it has one.
        if is_original && entry.scope() == Scope::Cluster && controller_of(&entry.metadata).is_none() {
            let owner = self.broker.controller_owner_ref(&Scope::Cluster);
            let owner = owner.map(|owner| OwnerReference { block_owner_deletion: Some(false), ..owner });
            entry.metadata.owner_references.get_or_insert_default().extend(owner);
        }
        if let Some(saved) = saved.filter(|_| !is_original && entry.admin_settings().is_empty()) {
            entry.add_admin_settings(&saved.settings);
        }
    }
}

fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
