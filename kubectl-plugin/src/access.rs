//! What the current namespace may order.

use std::sync::Arc;

use anyhow::Result;
use catalog_api::{Broker, Class, LabelSelector, Plan, Style};
use catalog_rules::{
    access::{Labels, allows},
    offerings::{Offerings, ResolveError},
};
use kube::ResourceExt;

use crate::{
    catalog::{Catalog, is_live},
    cluster::{Cluster, Query, unless_forbidden},
    terminal,
};

#[derive(Default)]
pub struct Access {
    /// The cluster-scoped brokers. A namespaced broker has no namespace selector.
    brokers: Offerings,
    /// The namespace's labels. `None` if no plan has a selector, or the user may not read the namespace.
    pub labels: Option<Labels>,
}

impl Access {
    pub async fn load(cluster: &Cluster, catalog: &Catalog) -> Result<Self> {
        let mut access = Self::default();
        for broker in cluster.list_visible::<Broker>(&Query::cluster_scope()).await? {
            access.brokers.insert_broker(broker);
        }
        let is_restricted = |class| catalog.plans_of(class).any(|plan| access.selectors(class, plan).next().is_some());
        if catalog.classes.iter().any(is_restricted) {
            access.labels =
                unless_forbidden(cluster.own_namespace().await)?.map(|namespace| namespace.labels().clone());
            if access.labels.is_none() {
                terminal::warn(format!(
                    "you may not read namespace {}, so some plans may be closed to it",
                    cluster.namespace
                ));
            }
        }
        Ok(access)
    }

    /// The selectors that a namespace has to match, each with the kind of object that sets it.
    pub fn selectors<'a>(
        &'a self,
        class: &'a Class,
        plan: &'a Plan,
    ) -> impl Iterator<Item = (&'static str, &'a LabelSelector)> {
        let broker = self.brokers.broker(class.namespace(), class.broker_name());
        let of_broker = broker.and_then(|broker| broker.spec.namespace_selector.as_ref());
        [
            ("broker", of_broker),
            ("class", class.spec.namespace_selector.as_ref()),
            ("plan", plan.spec.namespace_selector.as_ref()),
        ]
        .into_iter()
        .filter_map(|(level, selector)| Some((level, selector?)))
    }

    pub fn is_open(&self, class: &Class, plan: &Plan) -> bool {
        self.labels
            .as_ref()
            .is_none_or(|labels| self.selectors(class, plan).all(|(_, selector)| allows(Some(selector), labels)))
    }

    pub fn orderable<'a>(&self, catalog: &'a Catalog, class: &Class) -> Vec<&'a Plan> {
        catalog.plans_of(class).filter(|plan| is_live(class) && is_live(plan) && self.is_open(class, plan)).collect()
    }

    pub fn open_classes<'a>(&self, catalog: &'a Catalog) -> Vec<&'a Class> {
        catalog.classes.iter().filter(|class| !self.orderable(catalog, class).is_empty()).collect()
    }

    /// The object name of the plan that admission would fill in.
    pub fn default_plan(&self, catalog: &Catalog, class: &Class, style: Style) -> Result<String, ResolveError> {
        let mut offerings = self.brokers.clone();
        catalog.plans_of(class).for_each(|plan| drop(offerings.insert_plan(plan.clone())));
        Ok(offerings.default_plan(&Arc::new(class.clone()), style, self.labels.as_ref())?.name().to_owned())
    }
}
