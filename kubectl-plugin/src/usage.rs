//! Instances counted and priced by namespace, class and plan.

use std::collections::{BTreeMap, HashSet};

use catalog_api::{Binding, Instance};
use serde::Serialize;

use crate::{
    catalog::Catalog,
    cluster::instance_key,
    cost::{Cost, Money},
    views::offering::costs,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub items: Vec<Group>,
    pub instances: usize,
    pub monthly_cost: Money,
    /// Instances that are not free, and whose plan gives no recurring cost.
    pub unpriced: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub namespace: String,
    pub class: String,
    pub plan: String,
    pub broker: String,
    pub instances: usize,
    /// Names of the instances that nothing is bound to.
    pub unbound: Vec<String>,
    pub free: bool,
    /// Of all the group's instances.
    pub monthly_cost: Option<Money>,
}

impl Usage {
    pub fn of(instances: &[Instance], bindings: &[Binding], catalog: &Catalog) -> Self {
        let bound: HashSet<_> = bindings.iter().map(instance_key).collect();
        let (mut usage, mut groups) = (Self { instances: instances.len(), ..Self::default() }, BTreeMap::new());
        for instance in instances {
            let namespace = instance.namespace().unwrap_or_default();
            let key =
                [namespace, catalog.class_name(instance), catalog.plan_name(instance), catalog.broker_name(instance)];
            let group = groups.entry(key).or_insert_with(|| {
                let [namespace, class, plan, broker] = key.map(str::to_owned);
                Group { namespace, class, plan, broker, ..Group::default() }
            });
            group.instances += 1;
            if !bound.contains(&(namespace, instance.name())) && instance.status.shared_bindings.is_empty() {
                group.unbound.push(instance.name().into());
            }
            let plan = catalog.plan_of(instance);
            match plan.and_then(|plan| Cost::monthly(&costs(plan))) {
                Some(cost) => {
                    group.monthly_cost.get_or_insert_default().add(&cost, 1.0);
                    usage.monthly_cost.add(&cost, 1.0);
                }
                None if plan.is_some_and(|plan| plan.spec.free) => group.free = true,
                None => usage.unpriced += 1,
            }
        }
        Self { items: groups.into_values().collect(), ..usage }
    }
}
