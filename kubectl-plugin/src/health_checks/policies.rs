//! Finds policies that do not do what they seem to, the instances of deprecated plans, and unfinished undeletions.

use std::collections::BTreeMap;

use anyhow::Result;
use catalog_api::{Class, ConditionType, Instance};
use catalog_rules::{admission::check_against_catalog, offerings::Offerings};

use super::{Finding, Health, objects::visible};
use crate::{
    cluster::{CatalogKind, Cluster, Detail, Query, unless_forbidden},
    policies,
    state::HasStatus,
    terminal::text::{counted, some_of},
    undeletions,
};

const MAX_LINES: usize = 20;

pub async fn health(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    let policies = policies::list(cluster).await?;
    if policies.is_empty() {
        return Ok(None);
    }
    let mut details = deprecations(&visible::<Instance>(cluster, namespace).await?.0);
    // Only someone who sees every namespace's classes can tell that a policy matches none.
    if let Some(classes) = unless_forbidden(cluster.list_everywhere::<Class>().await)? {
        let mut offerings = Offerings::default();
        classes.into_iter().for_each(|class| drop(offerings.insert_class(class)));
        cluster
            .list_plans(&Query::default(), Detail::Brief)
            .await?
            .into_iter()
            .for_each(|plan| drop(offerings.insert_plan(plan)));
        for policy in &policies {
            let warnings = check_against_catalog(policy, &offerings).warnings;
            details.extend(warnings.into_iter().map(|warning| format!("{}: {warning}", policy.name())));
        }
    }
    let health = if details.is_empty() { Health::Ok } else { Health::Warning };
    let summary = if policies.len() == 1 { "1 policy".into() } else { format!("{} policies", policies.len()) };
    let more = (details.len() > MAX_LINES).then(|| format!("and {} more", details.len() - MAX_LINES));
    Ok(Some(health.because(summary).with(details.into_iter().take(MAX_LINES)).with(more)))
}

fn deprecations(instances: &[Instance]) -> Vec<String> {
    let mut by_message = BTreeMap::<_, Vec<_>>::new();
    for instance in instances {
        if let Some(deprecated) = instance.conditions().holding(ConditionType::Deprecated) {
            by_message.entry(&deprecated.message).or_default().push(instance.namespaced_name());
        }
    }
    let line = |(message, names): (_, Vec<_>)| {
        format!("{message}. It has {}: {}", counted(names.len(), "instance"), some_of(&names, 10))
    };
    by_message.into_iter().map(line).collect()
}

pub async fn undeletions(cluster: &Cluster, namespace: Option<&str>) -> Result<Option<Finding>> {
    let unfinished = undeletions::list(cluster, namespace).await?;
    let line = |instance: &Instance| {
        let command = cluster.command_in(instance.namespace(), format!("undelete {}", instance.name()));
        format!(
            "{} is not back yet. This finishes it, or says what it waits for: {command}",
            instance.namespaced_name()
        )
    };
    let lines = unfinished.iter().take(MAX_LINES).map(|undeletion| line(&undeletion.instance));
    Ok((!unfinished.is_empty())
        .then(|| Health::Warning.because(format!("{} not finished", unfinished.len())).with(lines)))
}
