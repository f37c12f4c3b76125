use anyhow::{Result, bail};
use catalog_api::{DeletionPolicy, Instance, InstanceSpec, Scope, UpgradePolicy, keys};
use catalog_rules::{
    offerings::{class_name, is_bindable, plan_name},
    parameters::{Purpose, provision_defaults},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    catalog::Catalog,
    cluster::{Cluster, Connection, DryRun, describe_error, is_forbidden, is_unreachable, set_marker},
    flags::LabelFlags,
    help::examples,
    parameters::{self, ParameterFlags, prompt::ParameterPrompt},
    svcat,
    terminal::{self, prompt},
    value_parsers::one_of,
    views,
    write::{self, ChosenPlan, PlanFlags, WriteFlags},
};

/// Order a service
///
/// On a terminal it asks for what is missing: the class, the plan and each required parameter. Repeating the same
/// request does not create a second instance.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Choose the class, plan and parameters interactively", "provision orders-db --wait"),
    ("Give every value as a flag", "provision orders-db --class postgresql --plan instant -p connectionLimit=20 --wait"),
    ("Label it, to select it later with -l", "provision cache --class redis --labels team=shop,tier=test"),
    ("Keep a password out of the instance", "provision cache --class redis --secret 'admin.password=cache-admin[password]'"),
    ("Write a manifest for git", "provision orders-db --class postgresql --plan instant --dry-run=server -o yaml"),
]))]
pub struct Args {
    /// A name for the instance
    name: Option<String>,
    /// Its id at the broker [default: a new UUID]
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    #[command(flatten)]
    flags: ProvisionFlags,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let name = match self.name {
            Some(name) => name,
            None if prompt::is_possible() => prompt::line("Name of the instance")?,
            None => bail!("give the instance a name: {}", terminal::command("provision NAME --class CLASS")),
        };
        let spec = InstanceSpec { external_id: self.external_id.unwrap_or_default(), ..InstanceSpec::default() };
        self.flags.create(connection, Instance::new(&name, None, spec)).await
    }
}

/// The flags of a new instance.
#[derive(clap::Args)]
pub struct ProvisionFlags {
    #[command(flatten)]
    plan_flags: PlanFlags,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    flags: WriteFlags,
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    policies: Policies,
    /// Refuse its deletion until `unprotect`
    #[arg(long, help_heading = "Policies")]
    protect: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
pub struct Policies {
    /// What deleting the instance does to the service at the broker
    #[arg(long, value_parser = one_of(DELETION_POLICIES), value_name = "POLICY", ignore_case = true)]
    deletion_policy: Option<DeletionPolicy>,
    /// Whether a new version of the plan waits for `upgrade`
    #[arg(long, value_parser = one_of(UPGRADE_POLICIES), value_name = "POLICY", ignore_case = true)]
    upgrade_policy: Option<UpgradePolicy>,
    /// Update the instance whenever a Secret or ConfigMap of parameters changes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    watch_params: Option<bool>,
}

const DELETION_POLICIES: &[(&str, DeletionPolicy)] =
    &[("delete", DeletionPolicy::Delete), ("retain", DeletionPolicy::Retain)];
const UPGRADE_POLICIES: &[(&str, UpgradePolicy)] =
    &[("manual", UpgradePolicy::Manual), ("automatic", UpgradePolicy::Automatic)];

impl Policies {
    pub fn is_set(&self) -> bool {
        self.deletion_policy.is_some() || self.upgrade_policy.is_some() || self.watch_params.is_some()
    }

    pub fn apply(&self, spec: &mut InstanceSpec) {
        spec.deletion_policy = self.deletion_policy.or(spec.deletion_policy);
        spec.upgrade_policy = self.upgrade_policy.or(spec.upgrade_policy);
        spec.watch_parameters_from_changes = self.watch_params.unwrap_or(spec.watch_parameters_from_changes);
    }
}

impl ProvisionFlags {
    /// Fills in `instance`, which has only its name and perhaps an id, and creates it.
    pub async fn create(&self, connection: &Connection, mut instance: Instance) -> Result<()> {
        write::check_name(&instance)?;
        let dry_run = self.flags.dry_run.mode;
        let cluster = match Cluster::open(connection) {
            Err(error) if dry_run != DryRun::Client || self.plan_flags.class.is_none() => return Err(error),
            cluster => cluster.ok(),
        };
        instance.metadata.namespace =
            cluster.as_ref().map(|cluster| cluster.namespace.clone()).or(connection.namespace.clone());
        let chosen = self.choose(cluster.as_ref()).await?;
        self.complete(&mut instance, chosen.as_ref())?;
        let Some(cluster) = cluster.as_ref().filter(|_| dry_run == DryRun::None) else {
            return write::print_dry_run(cluster.as_ref(), &instance, &self.flags).await;
        };

        let is_bindable = chosen.as_ref().is_none_or(|chosen| is_bindable(&chosen.class, &chosen.plan));
        let catalog = chosen.as_ref().map(|chosen| Catalog::new(vec![chosen.class.clone()], vec![chosen.plan.clone()]));
        let catalog = catalog.unwrap_or_default();
        let created =
            write::create_or_get(cluster, &instance, |each| comparable(each, &instance, chosen.as_ref())).await?;
        svcat::announce_wait(self.flags.waits_visibly(), "Waiting for the instance to be provisioned...")?;
        let created =
            self.flags.wait.ready(cluster, created, format!("Instance {} is ready.", instance.name())).await?;
        self.flags.output.one(&created, || match svcat::is_active() {
            true => svcat::views::instance(&created, None),
            false => views::instance::summary(&created, &catalog),
        })?;
        if !self.flags.wait.wait {
            cluster.suggest("Check its status", format!("describe instance {}", created.name()));
        }
        if is_bindable {
            cluster.suggest("Get credentials", format!("bind {} --wait", created.name()));
        }
        Ok(())
    }

    /// Looks up the class and the plan. `None` if the catalog cannot be read; the names are then used unchecked.
    async fn choose(&self, cluster: Option<&Cluster>) -> Result<Option<ChosenPlan>> {
        let why = match cluster {
            None => "no cluster is configured".into(),
            Some(cluster) => match self.plan_flags.resolve(cluster).await {
                Err(error) if self.plan_flags.class.is_none() => return Err(error),
                Err(error) if is_forbidden(&error) => "you may not read the catalog".into(),
                Err(error) if is_unreachable(&error) && self.flags.dry_run.mode == DryRun::Client => {
                    describe_error(&error)
                }
                chosen => return chosen.map(Some),
            },
        };
        terminal::warn(format!("{why}; without the plan's schema each --param is a string, unless it is KEY:=JSON"));
        Ok(None)
    }

    fn complete(&self, instance: &mut Instance, chosen: Option<&ChosenPlan>) -> Result<()> {
        self.labels.apply(instance);
        if self.protect {
            set_marker(instance.labels_mut(), keys::PROTECTED, true);
        }
        let is_adopted = instance.is_annotated(keys::ADOPT);
        let (spec, style) = (&mut instance.spec, self.plan_flags.naming.style());
        let scope =
            chosen.map(|chosen| chosen.class.scope()).or(self.plan_flags.naming.scope.only).unwrap_or(Scope::Cluster);
        let class = chosen.map(|chosen| class_name(&chosen.class, style)).or(self.plan_flags.class.as_deref());
        let plan = chosen.map(|chosen| plan_name(&chosen.plan, style)).or(self.plan_flags.plan.as_deref());
        let broker = chosen.filter(|chosen| chosen.needs_broker).map(|chosen| chosen.class.broker_name());
        spec.choose_class(scope, style, class.unwrap_or_default());
        spec.choose_plan(scope, style, plan.unwrap_or_default());
        spec.broker_name = broker.or(self.plan_flags.naming.broker.as_deref()).unwrap_or_default().into();
        self.policies.apply(spec);

        let mut values;
        let schema = parameters::schema(chosen.map(|chosen| &chosen.plan), Purpose::Create);
        (values, spec.parameters_from) = self.parameters.for_new_object(schema)?;
        if let Some(ChosenPlan { class, plan, .. }) = chosen.filter(|_| !is_adopted) {
            let defaults = provision_defaults(class, plan);
            let form = ParameterPrompt { plan, purpose: Purpose::Create, defaults, sources: &spec.parameters_from };
            form.finish(&mut values, self.flags.dry_run.mode)?;
        }
        spec.parameters = parameters::for_spec(values);
        Ok(())
    }
}

/// The fields that make two requests the same. Apart from parameters, a field counts only if `wanted` sets it.
fn comparable(instance: &Instance, wanted: &Instance, chosen: Option<&ChosenPlan>) -> Value {
    let (requested, mut fields) = (write::instance_fields(wanted), write::instance_fields(instance));
    fields.retain(|field, _| requested.contains_key(field) || field == "parameters" || field == "parametersFrom");
    let mut comparable = Value::from(fields);
    let spec = &instance.spec;
    let class = chosen.map(|chosen| &chosen.class).filter(|class| spec.class_ref(class.scope()) == Some(class.name()));
    let plan = chosen.map(|chosen| &chosen.plan).filter(|plan| spec.plan_ref(plan.scope()) == Some(plan.name()));
    // An instance that resolved to the same objects is the same, in whichever style it names them.
    comparable["class"] =
        json!(if class.is_some() { &wanted.spec } else { spec }.class_choice().map(|class| class.value));
    if wanted.spec.plan_choice().is_some() {
        comparable["plan"] =
            json!(if plan.is_some() { &wanted.spec } else { spec }.plan_choice().map(|plan| plan.value));
    }
    if wanted.label(keys::PROTECTED).is_some() {
        comparable["protected"] = instance.is_protected().into();
    }
    comparable
}
