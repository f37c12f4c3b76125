mod many;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use catalog_api::{Instance, InstanceSpec, Plan, SigningKey, Style};
use catalog_lifecycle::Origin;
use catalog_planning::Order;
use catalog_rules::{
    cost::price,
    offerings::{Offer, plan_name},
    parameters::Purpose,
};
use serde_json::{Value, json};

use super::provision::Policies;
use crate::{
    batch::BatchFlags,
    catalog::{Catalog, plan_in},
    cluster::{CatalogKind, Cluster},
    completion,
    filter::Filter,
    flags::Selection,
    help::examples,
    parameters::{self, ParameterFlags},
    terminal::{self, Page, prompt::Confirmation},
    unreadable::ensure_readable,
    views::{self, difference},
    write::{WriteFlags, instance_fields},
};

/// `--plan` is not among these, so that `update $NAME --plan large` with an empty variable stays an error.
const SELECTORS: [&str; 5] = ["class", "broker", "namespace_selector", "all_namespaces", "selector"];

/// Change the plan, parameters or policies of one instance, or of many
///
/// It shows the difference first, and on a terminal asks. Parameters that you do not name stay as they are. Of many
/// instances it waits for each, and after a failure starts no more. A rerun goes on with the rest.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Move to another plan, and wait until the broker has done it", "update orders-db --plan background --wait"),
    ("See what changing a parameter would do", "update orders-db -p connectionLimit=50 --dry-run=server"),
    ("Keep the service if the instance is ever deleted", "update orders-db --deletion-policy retain"),
    ("Move ten instances off a plan", "update --class postgresql --plan instant -A --to-plan background --limit 10"),
]))]
// `-p` is a parameter here.
#[command(mut_arg("plan", |plan| plan.short(None).help("With a NAME, the plan to move to. Otherwise, only those on this plan")))]
pub struct Args {
    /// The instance
    #[arg(value_name = "NAME", add = completion::instances(), required_unless_present_any = SELECTORS, conflicts_with_all = SELECTORS)]
    instance: Option<String>,
    /// The plan to move to
    #[arg(long, value_name = "PLAN", add = completion::plans())]
    to_plan: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    batch: BatchFlags,
    /// Read the plan's name as an object name
    #[arg(short, long)]
    kube_name: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    flags: WriteFlags,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// Remove a parameter, by its dotted path
    #[arg(long, value_name = "KEY", help_heading = "Parameters")]
    unset: Vec<String>,
    /// Drop the parameters and sources that are not given here
    #[arg(long, help_heading = "Parameters")]
    replace_params: bool,
    #[command(flatten)]
    policies: Policies,
}

/// An instance with the change, and the lines that show the change.
struct Edit {
    after: Instance,
    changes: Page,
}

impl Args {
    pub async fn run(mut self, cluster: &Cluster) -> Result<()> {
        let Some(name) = self.instance.clone() else { return many::run(self, cluster).await };
        ensure!(self.to_plan.is_none() || self.filter.plan.is_none(), "with a NAME, give either --plan or --to-plan");
        self.to_plan = self.to_plan.or(self.filter.plan.take());
        let before: Instance = cluster.get(&name).await?;
        let catalog = Catalog::for_instances(cluster, std::slice::from_ref(&before)).await?;
        let Edit { after, changes } = self.edit(cluster, &before, &catalog, &mut HashMap::new()).await?;

        let cluster = &self.flags.dry_run.apply(cluster);
        let mut instance = if changes.is_empty() {
            terminal::info(format!("Instance {name} already has the requested spec; nothing to change."));
            before
        } else {
            self.show(&changes)?;
            if !cluster.is_dry_run() && self.confirmation.is_needed() {
                // A dry run comes first, so that the user is not asked to confirm an update that admission rejects.
                write_spec(&cluster.rehearsal(), &before, &after.spec).await?;
                self.confirmation.require(&format!("Update instance {name}?"))?;
            }
            write_spec(cluster, &before, &after.spec).await?
        };
        if let Some(waiter) = self.flags.wait.waiter(cluster) {
            instance = waiter.ready(&instance).await?;
            terminal::done(format!("Instance {name} is up to date."));
        } else if !changes.is_empty() {
            terminal::info(if cluster.is_dry_run() {
                "Nothing was changed (dry run)."
            } else {
                "The update is requested."
            });
        }
        self.flags.output.one(&instance, Default::default)
    }

    fn has_change(&self) -> bool {
        self.to_plan.is_some()
            || self.replace_params
            || !self.unset.is_empty()
            || self.parameters.is_set()
            || self.policies.is_set()
    }

    fn show(&self, changes: &Page) -> Result<()> {
        if self.flags.output.is_table() {
            return terminal::print(changes);
        }
        terminal::info_page(changes);
        Ok(())
    }

    /// `with_schemas` keeps the plans that have been read in full.
    async fn edit(
        &self,
        cluster: &Cluster,
        before: &Instance,
        catalog: &Catalog,
        with_schemas: &mut HashMap<String, Plan>,
    ) -> Result<Edit> {
        ensure_readable(before, &["spec"])?;
        let plan = self.plan_after(before, catalog)?;
        if let Some(plan) = plan.filter(|plan| !with_schemas.contains_key(&plan.namespaced_name())) {
            with_schemas.insert(plan.namespaced_name(), cluster.with_schemas(plan).await?);
        }
        let after = self.edited(before, catalog, plan.and_then(|plan| with_schemas.get(&plan.namespaced_name())))?;
        let mut fields = [diff_fields(before, catalog.plan_of(before)), diff_fields(&after, plan)];
        if fields[0] != fields[1] {
            let running = views::instance::version(before);
            let after = version_after(&after, catalog, plan).unwrap_or(running.into());
            for (side, version) in fields.iter_mut().zip([running, &after]).filter(|(_, version)| !version.is_empty()) {
                side["version"] = version.into();
            }
        }
        Ok(Edit { changes: difference::between(&fields[0], &fields[1]), after })
    }

    fn style(&self) -> Style {
        if self.kube_name { Style::ObjectName } else { Style::ExternalName }
    }

    fn plan_after<'a>(&self, instance: &Instance, catalog: &'a Catalog) -> Result<Option<&'a Plan>> {
        match (&self.to_plan, catalog.class_of(instance)) {
            (Some(name), Some(class)) => plan_in(catalog, class, name, self.style()).map(Some),
            _ => Ok(catalog.plan_of(instance)),
        }
    }

    fn edited(&self, before: &Instance, catalog: &Catalog, plan: Option<&Plan>) -> Result<Instance> {
        let mut after = before.clone();
        let spec = &mut after.spec;
        if let Some(name) = self
            .to_plan
            .as_deref()
            .filter(|_| plan.is_none() || plan.map(Plan::name) != catalog.plan_of(before).map(Plan::name))
        {
            // The plan has to be named in the same style as the class.
            let class = before.spec.class_choice().context("the instance names no class")?;
            ensure!(
                plan.is_some() || class.style == self.style(),
                "cannot look up plan {name:?}: its class is not listed"
            );
            spec.choose_plan(class.scope, class.style, plan.map_or(name, |plan| plan_name(plan, class.style)));
        }
        self.policies.apply(spec);
        if self.replace_params {
            (spec.parameters, spec.parameters_from) = (None, Vec::new());
        }
        for source in self.parameters.sources() {
            spec.parameters_from.retain(|old| *old == source || source.path.is_empty() || old.path != source.path);
            if !spec.parameters_from.contains(&source) {
                spec.parameters_from.push(source);
            }
        }

        let purposes = if before.is_provisioned() {
            [Purpose::Update, Purpose::Create]
        } else {
            [Purpose::Create, Purpose::Update]
        };
        let mut values = Value::from(spec.parameters.clone().unwrap_or_default());
        self.unset.iter().try_for_each(|key| self.unset(&mut values, key))?;
        self.parameters.apply(&mut values, &purposes.map(|purpose| parameters::schema(plan, purpose)))?;
        spec.parameters = parameters::for_spec(values);
        Ok(after)
    }

    /// Among many instances, some may lack the parameter, as all do at a rerun.
    fn unset(&self, values: &mut Value, key: &str) -> Result<()> {
        if self.instance.is_some() {
            return parameters::unset(values, key);
        }
        let is_index = key.rsplit('.').next().is_some_and(|last| last.parse::<usize>().is_ok());
        ensure!(!is_index, "--unset {key}: a rerun would remove another item of that list; set the whole list instead");
        parameters::unset(values, key).or(Ok(()))
    }
}

async fn write_spec(cluster: &Cluster, before: &Instance, spec: &InstanceSpec) -> Result<Instance> {
    let edit = |current: &mut Instance| {
        ensure!(current.generation() == before.generation(), "the instance was changed meanwhile: run this again");
        current.spec = spec.clone();
        Ok(())
    };
    cluster.try_change(before, edit).await
}

/// The maintenance version that the controller sends with the change. A change of plan takes that plan's version.
fn version_after(after: &Instance, catalog: &Catalog, plan: Option<&Plan>) -> Option<String> {
    let (class, plan) = catalog.class_of(after).zip(plan).filter(|_| after.is_provisioned())?;
    let offer = Offer { broker: None, class: class.clone().into(), plan: plan.clone().into() };
    let record = catalog_planning::instance::record(after, &after.status, &SigningKey::default());
    let order = Order {
        instance: after,
        offer: &offer,
        record: &record,
        origin: Origin::Generated,
        api_version: Default::default(),
    };
    Some(order.maintenance_version().into())
}

/// The fields that are compared to show what an update changes.
fn diff_fields(instance: &Instance, plan: Option<&Plan>) -> Value {
    let mut diff_fields = Value::from(instance_fields(instance));
    diff_fields["plan"] =
        json!(plan.map(|plan| &*plan.spec.external_name).or(instance.spec.plan_choice().map(|plan| plan.value)));
    if let Some(plan) = plan {
        diff_fields["cost"] = price(plan).into();
    }
    if !instance.spec.parameters_from.is_empty() {
        diff_fields["parametersFrom"] = instance.spec.parameters_from.iter().map(views::source_line).collect();
    }
    diff_fields
}
