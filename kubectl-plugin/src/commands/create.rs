use anyhow::{Result, ensure};
use catalog_api::{Class, ClassSpec, Plan, PlanSpec, Scope, Style, keys, names};
use kube::{Resource, ResourceExt};

use crate::{
    catalog::{Catalog, classes_named, is_live, only_class},
    cluster::{Cluster, Detail},
    completion,
    flags::{DryRunFlag, SCOPES},
    help::examples,
    output::Output,
    svcat,
    terminal::Page,
    unreadable::ensure_readable,
    value_parsers::one_of,
    views,
};

/// Copy a class under a new name
#[derive(clap::Subcommand)]
pub enum Args {
    /// Copy a class and its plans under a new name, so that it can be given other default parameters
    ///
    /// A relist leaves the copy alone. It serves for ordering: an instance then follows the original, as policies do.
    #[command(after_help = examples(&[("Copy a class of the cluster", "create class company-db --from postgresql --scope cluster")]))]
    Class {
        /// The name of the copy
        name: String,
        /// The class to copy
        #[arg(short, long, value_name = "CLASS", add = completion::classes())]
        from: String,
        /// The scope of the original and the copy
        #[arg(long, value_parser = one_of(SCOPES), default_value = "namespace", ignore_case = true)]
        scope: Scope,
        #[command(flatten)]
        dry_run: DryRunFlag,
        #[command(flatten)]
        output: Output,
    },
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let Self::Class { name, from, scope, dry_run, output } = self;
        let cluster = &dry_run.apply(cluster);
        let query = cluster.here().in_scope(Some(scope));
        let classes = classes_named(cluster.list(&query).await?, &from, Style::ExternalName)?;
        let original = only_class(&classes)?;
        ensure_readable(original, &["spec"])?;
        let listed = Catalog::of_classes(cluster, vec![original.clone()], &query, Detail::Full).await?;
        let plans: Vec<_> = listed.plans.iter().filter(|plan| is_live(original) && is_live(plan)).collect();
        plans.iter().try_for_each(|plan| ensure_readable(*plan, &["spec"]))?;
        ensure!(!plans.is_empty(), "class {from} has no plan that can be ordered, so a copy would have none");
        ensure!(name != from, "the copy needs another name than {from}");

        let spec =
            ClassSpec { external_name: name.clone(), plan_count: Some(plans.len() as i64), ..original.spec.clone() };
        let mut copy = Class::new(&name, original.namespace(), spec);
        let shareable = original.annotation(keys::SHAREABLE);
        copy.annotations_mut().extend(shareable.map(|value| (keys::SHAREABLE.to_owned(), value.to_owned())));
        let copy = cluster.create(&copy, false).await?;
        let mut copies = Vec::new();
        for plan in plans {
            match cluster.create(&copy_of_plan(plan, &copy), false).await {
                Ok(created) => copies.push(created),
                Err(error) => {
                    // The garbage collector deletes the plans that were copied.
                    cluster.delete(&copy).await.ok();
                    return Err(
                        error.context(format!("cannot copy plan {}, so no class is created", plan.spec.external_name))
                    );
                }
            }
        }
        output.one(&copy, || match svcat::is_active() {
            _ if dry_run.is_set() => {
                Page::of_lines([format!("class {name} would be created{}", dry_run.mode.remark())])
            }
            true => svcat::views::classes(&[&copy]),
            false => views::offering::class_details(&copy, &Catalog::new(vec![copy.clone()], copies)),
        })
    }
}

/// It has no maintenance version, because no relist would keep that current, and a broker refuses an outdated one.
fn copy_of_plan(plan: &Plan, class: &Class) -> Plan {
    let name = names::object_name(&format!("{}-{}", class.name(), plan.name()));
    let mut copy = Plan::new(&name, class.namespace(), PlanSpec { maintenance_info: None, ..plan.spec.clone() });
    copy.set_class_name(class.name());
    let is_default = plan.annotation(keys::DEFAULT_PLAN);
    copy.annotations_mut().extend(is_default.map(|value| (keys::DEFAULT_PLAN.to_owned(), value.to_owned())));
    copy.owner_references_mut().extend(class.owner_ref(&class.scope()));
    copy
}
