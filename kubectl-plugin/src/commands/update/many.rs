//! `update` of the instances that flags select.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use catalog_api::{Instance, InstanceSpec};

use super::{Args, Edit, write_spec};
use crate::{
    batch::{Operation, Stage},
    cluster::{CatalogKind, Cluster},
    state::HasStatus,
    terminal::{self, Color, Page},
};

/// The new spec of each instance that needs one, by namespace and name.
struct Update(HashMap<String, InstanceSpec>);

pub async fn run(mut args: Args, cluster: &Cluster) -> Result<()> {
    ensure!(
        args.has_change(),
        "name a change, such as --param; without a NAME, --plan selects instances and --to-plan moves them"
    );
    args.filter.includes_leaving = args.to_plan.is_some();
    let (mut instances, catalog) = args.filter.instances(cluster, &args.selection).await?;
    instances.retain(|instance| !instance.is_deleting());
    ensure!(!instances.is_empty(), args.filter.nothing_matches::<Instance>(cluster, &args.selection));

    // Every edit is worked out first, so that a mistake in the flags changes no instance.
    let (mut update, mut differences, mut unfinished) = (Update(HashMap::new()), HashMap::new(), Vec::new());
    let mut with_schemas = HashMap::new();
    for instance in &instances {
        let edit = args.edit(cluster, instance, &catalog, &mut with_schemas).await;
        let Edit { after, changes } = edit.with_context(|| format!("cannot update {}", instance.namespaced_name()))?;
        if !changes.is_empty() {
            update.0.insert(instance.namespaced_name(), after.spec);
            differences.insert(instance.namespaced_name(), changes);
            unfinished.push((instance, Stage::NotStarted));
        } else if !instance.is_ready() {
            unfinished.push((instance, Stage::of_requested(instance)));
        }
    }
    if unfinished.is_empty() {
        terminal::info("Every selected instance already has the requested spec; nothing to change.");
        return args.flags.output.list::<Instance>(&[], Page::default);
    }
    let cluster = &args.flags.dry_run.apply(cluster);
    let (batch, mut page) = (args.batch.choose(cluster, &update, unfinished).await?, Page::default());
    for (name, changes) in batch.objects().filter_map(|it| differences.remove_entry(&it.namespaced_name())) {
        page.append(Page::of_lines([Color::Bold.of(name)]).with_details(changes));
    }
    args.show(&page)?;
    let (waiter, mut written) = (args.flags.wait.limits.waiter(cluster), Vec::new());
    let outcome = batch.run(cluster, &update, &args.confirmation, waiter, |instance| written.push(instance)).await;
    args.flags.output.list(&written, Page::default).and(outcome)
}

impl Operation for Update {
    type Kind = Instance;
    const VERB: &str = "Update";
    const DONE: &str = "updated";

    async fn request(&self, cluster: &Cluster, instance: &Instance, _: bool) -> Result<Instance> {
        match self.0.get(&instance.namespaced_name()) {
            Some(spec) => write_spec(cluster, instance, spec).await,
            None => cluster.change(instance, |instance| instance.spec.update_requests += 1).await,
        }
    }

    fn is_done(&self, _: &Instance, current: &Instance) -> bool {
        current.is_ready()
    }

    fn success(&self, instance: &Instance) -> String {
        format!("Instance {} is up to date.", instance.namespaced_name())
    }
}
