use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use catalog_api::{Instance, LabelSelector, RawObject, keys};
use catalog_rules::parameters::Purpose;
use futures::future::OptionFuture;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    catalog::Catalog, cluster::Cluster, completion, flags::DryRunFlag, help::examples, namespaces, parameters,
    terminal, views,
};

/// Let other namespaces bind to an instance
///
/// Each namespace gets its own credentials and Secret. Their bindings block the instance's deletion.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Add two namespaces to those that may bind", "share orders-db reports billing"),
    ("Let every namespace with a label bind", "share orders-db --selector team=shop"),
    ("Let them only read", "share orders-db reports --bind-param role=reader"),
]))]
pub struct Args {
    /// The instance
    #[arg(add = completion::instances())]
    instance: String,
    /// The namespaces to add
    #[arg(value_name = "NAMESPACE", value_delimiter = ',', required_unless_present_any = ["selector", "bind_param", "any_params"], add = completion::namespaces())]
    names: Vec<String>,
    /// Share with the namespaces that have these labels, and no others
    #[arg(short = 'l', long, conflicts_with = "names", value_parser = namespaces::parse_selector)]
    selector: Option<LabelSelector>,
    /// Fix a parameter of their bindings, as for bind --param (repeatable). They can then set no others
    #[arg(long, value_name = "KEY=VALUE")]
    bind_param: Vec<String>,
    /// Let their bindings have any parameters again
    #[arg(long, conflicts_with = "bind_param")]
    any_params: bool,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let cluster = &self.dry_run.apply(cluster);
        let instance: Instance = cluster.get(&self.instance).await?;
        let fixed = self.fixed_parameters(cluster, &instance).await?;
        let share = |instance: &mut Instance| {
            if self.any_params || fixed.is_some() {
                instance.spec.shared_binding_parameters.clone_from(&fixed);
            }
            if self.names.is_empty() && self.selector.is_none() {
                ensure!(instance.spec.shared_with.is_some(), "the instance is not shared yet: name a namespace");
                return Ok(());
            }
            instance.spec.shared_with = Some(self.selector_after(instance.spec.shared_with.as_ref())?);
            // A leftover revoke annotation would also revoke bindings that are created from now on.
            instance.annotations_mut().remove(keys::REVOKE);
            Ok(())
        };
        let shared = cluster.try_change(&instance, share).await?;
        let with = shared.spec.shared_with.as_ref().map(views::namespaces).unwrap_or_default();
        cluster.report(format!("instance {} is shared with {with}", self.instance))?;
        let namespace = self.names.first().map_or("NAMESPACE", String::as_str);
        let bind = format!("bind {}/{} -n {namespace}", cluster.namespace, self.instance);
        terminal::suggest("They bind with", terminal::command(bind));
        Ok(())
    }

    async fn fixed_parameters(&self, cluster: &Cluster, instance: &Instance) -> Result<Option<RawObject>> {
        if self.bind_param.is_empty() {
            return Ok(None);
        }
        let catalog = Catalog::for_instances(cluster, std::slice::from_ref(instance)).await?;
        let plan =
            OptionFuture::from(catalog.plan_of(instance).map(|plan| cluster.with_schemas(plan))).await.transpose()?;
        let mut values = json!({});
        parameters::assign(&mut values, &self.bind_param, &[parameters::schema(plan.as_ref(), Purpose::Bind)])?;
        Ok(parameters::for_spec(values))
    }

    fn selector_after(&self, before: Option<&LabelSelector>) -> Result<LabelSelector> {
        if let Some(selector) = &self.selector {
            return Ok(selector.clone());
        }
        let mut names = before.map(names_in).transpose()?.unwrap_or_default();
        names.extend(self.names.iter().cloned());
        namespaces::by_name(names)
    }
}

pub fn names_in(selector: &LabelSelector) -> Result<BTreeSet<String>> {
    namespaces::named_in(selector).with_context(|| {
        let now = views::namespaces(selector);
        format!(
            "the instance is shared by label, with {now}: change the labels or the --selector, or unshare it from all"
        )
    })
}
