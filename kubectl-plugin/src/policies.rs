//! The ClusterServicePolicies, as far as the user may read them.

use std::collections::BTreeMap;

use anyhow::Result;
use catalog_api::{Class, Plan, Policy};
use catalog_rules::offerings::Offerings;
use catalog_rules::policies::{NamespacePolicies, PlanName, Policies};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::cluster::{Cluster, is_forbidden, status_of, unless_forbidden};

/// Empty if the user may not list them, or if the catalog is of a release that has none.
pub async fn list(cluster: &Cluster) -> Result<Vec<Policy>> {
    match cluster.api_everywhere::<Policy>().list(&Default::default()).await.map_err(Into::into) {
        Err(error) if is_forbidden(&error) || status_of(&error).is_some_and(|status| status.code == 404) => {
            Ok(Vec::new())
        }
        listed => Ok(listed?.items),
    }
}

async fn of_own_namespace(cluster: &Cluster) -> Result<NamespacePolicies> {
    let all = Policies::from_iter(list(cluster).await?);
    if all.is_empty() {
        return Ok(NamespacePolicies::default());
    }
    let namespace =
        unless_forbidden(cluster.api_everywhere::<Namespace>().get_opt(&cluster.namespace).await)?.flatten();
    Ok(all.of_namespace(namespace.as_ref().map(Namespace::labels)))
}

/// Tells which plans are deprecated for the user's namespace.
pub struct Deprecations {
    policies: NamespacePolicies,
    /// It has the classes only. A copy of a class is subject to the policies of its original.
    offerings: Offerings,
}

impl Deprecations {
    pub async fn load(cluster: &Cluster) -> Result<Self> {
        let (policies, mut offerings) = (of_own_namespace(cluster).await?, Offerings::default());
        if !policies.is_empty() {
            let classes = cluster.list::<Class>(&cluster.here()).await?;
            classes.into_iter().for_each(|class| drop(offerings.insert_class(class)));
        }
        Ok(Self { policies, offerings })
    }

    /// The message for each of these plans that is deprecated, by the plan's name.
    pub fn of<'a>(&self, class: &Class, plans: &[&'a Plan]) -> BTreeMap<&'a str, String> {
        let original = self.offerings.original_class(class).map_or(class, AsRef::as_ref);
        let entry = |plan: &&'a Plan| {
            let name = PlanName::new(&original.spec.external_name, &plan.spec.external_name);
            Some((&*plan.spec.external_name, self.policies.deprecation(&name)?.to_string()))
        };
        plans.iter().filter_map(entry).collect()
    }
}
