use anyhow::{Result, bail};
use catalog_api::{DeletionPolicy, Instance, InstanceSpec, UpgradePolicy, keys};
use catalog_rules::{
    offerings::{class_name, is_bindable, plan_name},
    parameters::{Purpose, provision_defaults},
};
use clap::ValueEnum;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    catalog::Catalog,
    cluster::{Cluster, Connection, describe_error, is_forbidden, is_unreachable, switch},
    flags::DryRun,
    help::examples,
    order::{self, Choice, Chosen, WriteFlags},
    parameters::{self, ParameterFlags, ask::Form},
    terminal::{self, prompt},
    views,
};

/// Order a service
///
/// On a terminal it asks for what is missing: the class, the plan and each required parameter. The same order given
/// twice makes one instance.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Be asked for everything", "provision orders-db --wait"),
    ("Say it all", "provision orders-db --class postgresql --plan instant -p connectionLimit=20 --wait"),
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
    order: Order,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let name = match self.name {
            Some(name) => name,
            None if prompt::is_possible() => prompt::line("Name of the instance")?,
            None => bail!("give the instance a name: {}", terminal::command("provision NAME --class CLASS")),
        };
        let spec = InstanceSpec { external_id: self.external_id.unwrap_or_default(), ..InstanceSpec::default() };
        self.order.place(connection, Instance::new(&name, None, spec)).await
    }
}

/// The flags of a new instance.
#[derive(clap::Args)]
pub struct Order {
    #[command(flatten)]
    choice: Choice,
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
    #[arg(long, value_enum, value_name = "POLICY", ignore_case = true)]
    deletion_policy: Option<OnDeletion>,
    /// Whether a new version of the plan waits for `upgrade`
    #[arg(long, value_enum, value_name = "POLICY", ignore_case = true)]
    upgrade_policy: Option<OnUpgrade>,
    /// Update the instance whenever a Secret or ConfigMap of parameters changes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    watch_params: Option<bool>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnDeletion {
    Delete,
    Retain,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnUpgrade {
    Manual,
    Automatic,
}

impl Policies {
    pub fn apply(&self, spec: &mut InstanceSpec) {
        spec.deletion_policy = match self.deletion_policy {
            Some(OnDeletion::Delete) => Some(DeletionPolicy::Delete),
            Some(OnDeletion::Retain) => Some(DeletionPolicy::Retain),
            None => spec.deletion_policy,
        };
        spec.upgrade_policy = match self.upgrade_policy {
            Some(OnUpgrade::Manual) => Some(UpgradePolicy::Manual),
            Some(OnUpgrade::Automatic) => Some(UpgradePolicy::Automatic),
            None => spec.upgrade_policy,
        };
        spec.watch_parameters_from_changes = self.watch_params.unwrap_or(spec.watch_parameters_from_changes);
    }
}

impl Order {
    /// Completes `instance`, which has its name and perhaps an id, and creates it.
    pub async fn place(&self, connection: &Connection, mut instance: Instance) -> Result<()> {
        order::check_name(&instance)?;
        let dry_run = self.flags.dry_run;
        let cluster = match Cluster::open(connection).await {
            Err(error) if dry_run != DryRun::Client || self.choice.class.is_none() => return Err(error),
            cluster => cluster.ok(),
        };
        instance.metadata.namespace =
            cluster.as_ref().map(|cluster| cluster.namespace.clone()).or(connection.namespace.clone());
        let chosen = self.choose(cluster.as_ref()).await?;
        self.complete(&mut instance, chosen.as_ref())?;
        let Some(cluster) = cluster.as_ref().filter(|_| dry_run == DryRun::None) else {
            return order::rehearse(cluster.as_ref(), &instance, &self.flags).await;
        };

        let is_bindable = chosen.as_ref().is_none_or(|chosen| is_bindable(&chosen.class, &chosen.plan));
        let catalog = chosen.as_ref().map(|chosen| Catalog::new(vec![chosen.class.clone()], vec![chosen.plan.clone()]));
        let catalog = catalog.unwrap_or_default();
        let mut placed = order::place(cluster, &instance, |each| essence(each, &instance, chosen.as_ref())).await?;
        if let Some(waiter) = self.flags.wait.waiter(cluster) {
            placed = waiter.ready(&placed).await?;
            terminal::done(format!("Instance {} is ready.", placed.name()));
        }
        self.flags.output.one(&placed, || views::instance::summary(&placed, &catalog))?;
        if !self.flags.wait.wait {
            terminal::suggest("See how it goes", cluster.aimed(format!("describe instance {}", placed.name())));
        }
        if is_bindable {
            terminal::suggest("Get credentials", cluster.aimed(format!("bind {} --wait", placed.name())));
        }
        Ok(())
    }

    /// `None` if the catalog cannot be read, and the names have to be taken on trust.
    async fn choose(&self, cluster: Option<&Cluster>) -> Result<Option<Chosen>> {
        let why = match cluster {
            None => "no cluster is configured".into(),
            Some(cluster) => match self.choice.settle(cluster).await {
                Err(error) if self.choice.class.is_none() => return Err(error),
                Err(error) if is_forbidden(&error) => "you may not read the catalog".into(),
                Err(error) if is_unreachable(&error) && self.flags.dry_run == DryRun::Client => describe_error(&error),
                chosen => return chosen.map(Some),
            },
        };
        terminal::warn(format!("{why}; without the plan's schema each --param is a string, unless it is KEY:=JSON"));
        Ok(None)
    }

    fn complete(&self, instance: &mut Instance, chosen: Option<&Chosen>) -> Result<()> {
        if self.protect {
            switch(instance.labels_mut(), keys::PROTECTED, true);
        }
        let is_adopted = instance.is_annotated(keys::ADOPT);
        let (spec, style) = (&mut instance.spec, self.choice.naming.style());
        let scope = chosen.map_or(self.choice.assumed_scope(), |chosen| chosen.class.scope());
        let class = chosen.map(|chosen| class_name(&chosen.class, style)).or(self.choice.class.as_deref());
        let plan = chosen.map(|chosen| plan_name(&chosen.plan, style)).or(self.choice.plan.as_deref());
        let broker = chosen.filter(|chosen| chosen.needs_broker).map(|chosen| chosen.class.broker_name());
        spec.choose_class(scope, style, class.unwrap_or_default());
        spec.choose_plan(scope, style, plan.unwrap_or_default());
        spec.broker_name = broker.or(self.choice.naming.broker.as_deref()).unwrap_or_default().into();
        self.policies.apply(spec);

        spec.parameters_from = self.parameters.sources();
        let mut values = json!({});
        self.parameters
            .apply(&mut values, &[parameters::schema(chosen.map(|chosen| &chosen.plan), Purpose::Create)])?;
        if let Some(Chosen { class, plan, .. }) = chosen.filter(|_| !is_adopted) {
            let defaults = provision_defaults(class, plan);
            let form = Form { plan, purpose: Purpose::Create, defaults, sources: &spec.parameters_from };
            form.finish(&mut values, self.flags.dry_run)?;
        }
        spec.parameters = parameters::for_spec(values);
        Ok(())
    }
}

/// What two orders must agree in to be the same. An id or a policy counts only if `wanted` gives one.
fn essence(instance: &Instance, wanted: &Instance, chosen: Option<&Chosen>) -> Value {
    let (requested, mut fields) = (order::instance_fields(wanted), order::instance_fields(instance));
    fields.retain(|field, _| requested.contains_key(field) || field == "parameters" || field == "parametersFrom");
    let mut essence = Value::from(fields);
    let spec = &instance.spec;
    let class = chosen.map(|chosen| &chosen.class).filter(|class| spec.class_ref(class.scope()) == Some(class.name()));
    let plan = chosen.map(|chosen| &chosen.plan).filter(|plan| spec.plan_ref(plan.scope()) == Some(plan.name()));
    // An instance that resolved to the same objects is the same, in whichever style it names them.
    essence["class"] = json!(if class.is_some() { &wanted.spec } else { spec }.class_choice().map(|class| class.value));
    if wanted.spec.plan_choice().is_some() {
        essence["plan"] = json!(if plan.is_some() { &wanted.spec } else { spec }.plan_choice().map(|plan| plan.value));
    }
    if wanted.label(keys::PROTECTED).is_some() {
        essence["protected"] = instance.is_protected().into();
    }
    essence
}
