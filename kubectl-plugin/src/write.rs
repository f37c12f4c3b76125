//! Shared by the commands that write an object: choosing a plan, dry runs, and idempotent creation.

use anyhow::{Context, Result, bail, ensure};
use catalog_api::{Class, Instance, JsonObject, Plan, Scope, Style, keys};
use catalog_rules::cost::{is_free, price};
use catalog_rules::syntax::is_dns_subdomain;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    access::Access,
    catalog::{Catalog, only_class, plan_in},
    cluster::{Cluster, Detail, DryRun, status_of},
    completion,
    flags::{DryRunFlag, Naming},
    output::Output,
    state::HasStatus,
    terminal::{self, Page, prompt},
    unreadable::ensure_readable,
    views::difference,
    wait::WaitFlags,
};

#[derive(clap::Args)]
pub struct PlanFlags {
    /// The class, as the marketplace names it
    #[arg(long, add = completion::classes())]
    pub class: Option<String>,
    /// The plan [default: the class's only or default plan]
    #[arg(long, add = completion::plans())]
    pub plan: Option<String>,
    #[command(flatten)]
    pub naming: Naming,
}

pub struct ChosenPlan {
    pub class: Class,
    pub plan: Plan,
    /// Whether the name alone would leave open which broker is meant.
    pub needs_broker: bool,
}

impl PlanFlags {
    /// Looks up the class and the plan. On a terminal it prompts for whichever the flags do not determine.
    pub async fn resolve(&self, cluster: &Cluster) -> Result<ChosenPlan> {
        let classes = self.naming.classes_named(cluster, &cluster.here(), self.class.as_deref()).await?;
        if self.class.is_none() && !prompt::is_possible() {
            bail!("name a class with --class\nList the classes: {}", terminal::command("marketplace"));
        }
        let catalog = Catalog::of_classes(cluster, classes, &cluster.here(), Detail::Brief).await?;
        let access = Access::load(cluster, &catalog).await?;
        let class = self.class_in(&catalog, &access)?;
        let plan = self.plan_of(class, &catalog, &access)?;
        let has_same_name =
            |other: &&Class| other.spec.external_name == class.spec.external_name && other.scope() == class.scope();
        Ok(ChosenPlan {
            needs_broker: self.naming.broker.is_some() || catalog.classes.iter().filter(has_same_name).count() > 1,
            plan: cluster.with_schemas(plan).await?,
            class: class.clone(),
        })
    }

    fn class_in<'a>(&self, catalog: &'a Catalog, access: &Access) -> Result<&'a Class> {
        let open = access.open_classes(catalog);
        match (&self.class, open.as_slice()) {
            // No class is available to this namespace. The request is sent anyway, because admission explains why.
            (Some(_), []) => only_class(&catalog.classes),
            (Some(_), [only]) => Ok(only),
            (None, []) => bail!("there is nothing that this namespace may order"),
            _ if !prompt::is_possible() => only_class(open),
            _ => {
                let several_brokers = open.iter().any(|class| class.broker_name() != open[0].broker_name());
                let choices = open.iter().map(|class| {
                    let broker =
                        if several_brokers { format!(" (from {})", class.broker_name()) } else { String::new() };
                    (format!("{}{broker}", class.spec.external_name), class.spec.description.clone())
                });
                Ok(open[prompt::choose("Class", &Vec::from_iter(choices), 0)?])
            }
        }
    }

    fn plan_of<'a>(&self, class: &Class, catalog: &'a Catalog, access: &Access) -> Result<&'a Plan> {
        if let Some(name) = &self.plan {
            return plan_in(catalog, class, name, self.naming.style());
        }
        let open = access.orderable(catalog, class);
        let default = access.default_plan(catalog, class, self.naming.style());
        let default_at = open.iter().position(|plan| default.as_deref() == Ok(plan.name()));
        if open.len() > 1 && prompt::is_possible() {
            let about = |plan: &Plan| format!("{} ({})", plan.spec.description, price(plan));
            let choices = open.iter().map(|plan| (plan.spec.external_name.clone(), about(plan)));
            // Without a default plan a free one is preselected, so that pressing Enter costs nothing.
            let offered = default_at.or(open.iter().position(|plan| is_free(plan))).unwrap_or(0);
            return Ok(open[prompt::choose("Plan", &Vec::from_iter(choices), offered)?]);
        }
        match default {
            Err(why) if open.len() > 1 => Err(why).context("name a plan with --plan"),
            Err(why) => Err(why.into()),
            Ok(_) => Ok(open[default_at.context("the default plan is being deleted: name a plan with --plan")?]),
        }
    }
}

/// Called before any prompt, so that the user does not answer them all only to have the name rejected.
pub fn check_name<K: HasStatus>(object: &K) -> Result<()> {
    let (name, noun) = (object.name_any(), K::SINGULAR);
    ensure!(is_dns_subdomain(&name), "{name:?} cannot name this {noun}: use lower-case letters, digits, '-' and '.'");
    Ok(())
}

/// The flags of a command that creates or updates an object.
#[derive(clap::Args)]
pub struct WriteFlags {
    #[command(flatten)]
    pub wait: WaitFlags,
    #[command(flatten)]
    pub dry_run: DryRunFlag,
    #[command(flatten)]
    pub output: Output,
}

impl WriteFlags {
    /// Whether it waits, and a line about that would not spoil the output.
    pub fn waits_visibly(&self) -> bool {
        self.wait.wait && self.output.is_table()
    }
}

/// Prints the manifest of a dry run, without the fields that the cluster fills in.
pub async fn print_dry_run<K: HasStatus>(cluster: Option<&Cluster>, wanted: &K, flags: &WriteFlags) -> Result<()> {
    let mut shown = wanted.clone();
    if let Some(cluster) = cluster {
        if flags.dry_run.mode == DryRun::Server {
            match cluster.create(wanted, true).await {
                // The name is checked last, so admission has accepted the rest.
                Err(error) if already_exists(&error) => terminal::warn(format!("{} already exists", wanted.title())),
                result => drop(result?),
            }
        }
        // Without a namespace, the manifest can be applied anywhere.
        if cluster.connection.namespace.is_none() && !K::has_cluster_kind() {
            shown.meta_mut().namespace = None;
        }
    }
    flags
        .output
        .one(&shown, || Page::of_lines([format!("{} would be created{}", wanted.title(), flags.dry_run.mode.remark())]))
}

/// Creates the object, or returns the existing one if it has the same labels and `comparable` gives the same value.
pub async fn create_or_get<K: HasStatus>(cluster: &Cluster, wanted: &K, comparable: impl Fn(&K) -> Value) -> Result<K> {
    let (api, name) = (cluster.api_of(wanted), wanted.name_any());
    // The object is read first, because admission would reject a repeat for reusing the id or the Secret.
    let existing = match api.get_opt(&name).await {
        Ok(Some(existing)) => existing,
        _ => match cluster.create(wanted, false).await {
            Err(error) if already_exists(&error) => api.get(&name).await?,
            created => return created,
        },
    };
    if existing.is_terminating() {
        bail!("{} is still being deleted: wait until it is gone, or choose another name", existing.title());
    }
    ensure_readable(&existing, &["spec"])?;
    // The protection is compared by the caller, which words it as its flag.
    let labels = Vec::from_iter(wanted.labels().keys().filter(|key| *key != keys::PROTECTED));
    let comparable = |object: &K| {
        let mut fields = comparable(object);
        labels.iter().for_each(|key| fields["labels"][*key] = json!(object.labels().get(*key)));
        fields
    };
    let differences = difference::between(&comparable(&existing), &comparable(wanted));
    if !differences.is_empty() {
        let lines = console::strip_ansi_codes(&differences.render())
            .lines()
            .map(|line| format!("\n  {line}"))
            .collect::<String>();
        let remedy = match K::SINGULAR {
            _ if labels.iter().any(|key| existing.labels().get(*key) != wanted.labels().get(*key)) => {
                "Choose another name, or change its labels with kubectl label.".into()
            }
            "instance" => format!("To change it: {}", cluster.command(format!("update {name}"))),
            "binding" => "Choose another name with --name, or change it with kubectl edit.".into(),
            _ => "Choose another name, or change it with kubectl edit.".into(),
        };
        bail!("{} already exists, and differs from the request:{lines}\n{remedy}", existing.title());
    }
    terminal::info(format!("The {} already exists with the requested spec.", existing.title()));
    Ok(existing)
}

fn already_exists(error: &anyhow::Error) -> bool {
    status_of(error).is_some_and(|status| status.is_already_exists())
}

/// The fields that a spec sets, as they are serialized. An empty object counts as not set.
pub fn spec_fields(spec: impl Serialize) -> JsonObject {
    let Value::Object(mut fields) = json!(spec) else { return JsonObject::new() };
    fields.retain(|_, value| *value != json!({}));
    fields
}

/// [`spec_fields`] without the class and the plan, which an instance can name in several styles.
pub fn instance_fields(instance: &Instance) -> JsonObject {
    let mut spec = instance.spec.clone();
    spec.choose_class(Scope::Cluster, Style::ObjectName, "");
    spec.choose_plan(Scope::Cluster, Style::ObjectName, "");
    spec_fields(spec)
}
