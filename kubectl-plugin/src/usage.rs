//! Instances counted and priced by class and plan, for each namespace or each value of a namespace label.

use std::collections::{BTreeMap, HashMap, HashSet};

use catalog_api::{Binding, Instance};
use catalog_rules::cost::{Cost, Money, costs, is_free};
use serde::Serialize;

use crate::{
    catalog::Catalog,
    cluster::{CatalogKind, instance_key},
};

/// A label, and its value on each namespace that has it.
pub struct Grouping {
    pub label: String,
    pub values: HashMap<String, String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The monthly cost for each value of `label`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub monthly_cost_by_label: BTreeMap<String, Money>,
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
    #[serde(flatten)]
    pub owner: Owner,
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Owner {
    Namespace(String),
    /// It is empty for the namespaces that lack the label.
    LabelValue(String),
}

impl Default for Owner {
    fn default() -> Self {
        Self::Namespace(String::new())
    }
}

impl Owner {
    pub fn name(&self) -> &String {
        let (Self::Namespace(name) | Self::LabelValue(name)) = self;
        name
    }
}

impl Usage {
    pub fn of(instances: &[Instance], bindings: &[Binding], catalog: &Catalog, grouping: Option<&Grouping>) -> Self {
        let bound: HashSet<_> = bindings.iter().map(instance_key).collect();
        let (mut usage, mut groups) = (Self { instances: instances.len(), ..Self::default() }, BTreeMap::new());
        for instance in instances {
            let namespace = instance.namespace().unwrap_or_default();
            let owner =
                grouping.map_or(namespace, |grouping| grouping.values.get(namespace).map_or("", String::as_str));
            let key = [owner, catalog.class_name(instance), catalog.plan_name(instance), catalog.broker_name(instance)];
            let group = groups.entry(key).or_insert_with(|| {
                let [owner, class, plan, broker] = key.map(str::to_owned);
                let owner = if grouping.is_some() { Owner::LabelValue(owner) } else { Owner::Namespace(owner) };
                Group { owner, class, plan, broker, free: true, ..Group::default() }
            });
            group.instances += 1;
            if !bound.contains(&(namespace, instance.name())) && instance.status.shared_bindings.is_empty() {
                group.unbound.push(if grouping.is_some() {
                    instance.namespaced_name()
                } else {
                    instance.name().into()
                });
            }
            let plan = catalog.plan_of(instance);
            let (listed, free) = (plan.map(costs).unwrap_or_default(), plan.is_some_and(is_free));
            let others = Vec::from_iter(Cost::not_monthly(&listed).map(Cost::to_string));
            // A plan that is not free and lists only zeros has a price that the catalog does not give.
            match Cost::monthly(&listed).filter(|_| free || !listed.iter().all(Cost::is_zero)) {
                Some(cost) => {
                    group.monthly_cost.get_or_insert_default().add(&cost, 1.0);
                    usage.monthly_cost.add(&cost, 1.0);
                    if grouping.is_some() {
                        usage.monthly_cost_by_label.entry(owner.into()).or_default().add(&cost, 1.0);
                    }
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
        Self { items: groups.into_values().collect(), label: grouping.map(|grouping| grouping.label.clone()), ..usage }
    }
}
