//! Instances counted and priced by namespace, class and plan.

use std::collections::{BTreeMap, HashSet};

use catalog_api::{Binding, Instance};
use serde::Serialize;

use crate::{
    catalog::Catalog,
    cluster::instance_key,
    cost::{Cost, Money, costs, is_free},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub items: Vec<Group>,
    pub instances: usize,
    pub monthly_cost: Money,
    /// Instances that are not free, and whose plan gives no recurring cost.
    pub unpriced: usize,
    /// Instances that have other costs besides the monthly one.
    pub partly_priced: usize,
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
    /// The costs of one instance that have no monthly sum.
    pub other_costs: Vec<String>,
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
                Group { namespace, class, plan, broker, free: true, ..Group::default() }
            });
            group.instances += 1;
            if !bound.contains(&(namespace, instance.name())) && instance.status.shared_bindings.is_empty() {
                group.unbound.push(instance.name().into());
            }
            let plan = catalog.plan_of(instance);
            let (listed, free) = (plan.map(costs).unwrap_or_default(), plan.is_some_and(is_free));
            let others = Vec::from_iter(Cost::not_monthly(&listed).map(Cost::to_string));
            // A plan that is not free and lists only zeros has a price that the catalog does not give.
            match Cost::monthly(&listed).filter(|_| free || !listed.iter().all(Cost::is_zero)) {
                Some(cost) => {
                    group.monthly_cost.get_or_insert_default().add(&cost, 1.0);
                    usage.monthly_cost.add(&cost, 1.0);
                    usage.partly_priced += usize::from(!others.is_empty());
                }
                None => usage.unpriced += usize::from(!free),
            }
            // A retired plan and its successor may share a name, and so a group.
            group.free &= free;
            for other in others {
                if !group.other_costs.contains(&other) {
                    group.other_costs.push(other);
                }
            }
        }
        Self { items: groups.into_values().collect(), ..usage }
    }
}
