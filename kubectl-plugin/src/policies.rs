//! The ClusterServicePolicies, as far as the user may read them.

use std::collections::BTreeMap;

use anyhow::Result;
use catalog_api::{Class, Plan, Policy};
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

pub async fn of_own_namespace(cluster: &Cluster) -> Result<NamespacePolicies> {
    let all = Policies::from_iter(list(cluster).await?);
    if all.is_empty() {
        return Ok(NamespacePolicies::default());
    }
    let namespace =
        unless_forbidden(cluster.api_everywhere::<Namespace>().get_opt(&cluster.namespace).await)?.flatten();
    Ok(all.of_namespace(namespace.as_ref().map(Namespace::labels)))
}

/// The message for each of these plans that is deprecated, by the plan's name.
pub fn deprecations<'a>(policies: &NamespacePolicies, class: &Class, plans: &[&'a Plan]) -> BTreeMap<&'a str, String> {
    let entry = |plan: &&'a Plan| {
        let name = PlanName::new(&class.spec.external_name, &plan.spec.external_name);
        Some((&*plan.spec.external_name, policies.deprecation(&name)?.to_string()))
    };
    plans.iter().filter_map(entry).collect()
}
