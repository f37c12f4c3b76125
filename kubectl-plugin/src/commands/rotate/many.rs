//! `rotate` of the bindings that flags select.
//!
//! A rotation, unlike an upgrade, leaves nothing that shows it to be done. So each binding gets an annotation that names
//! the batch, in the write that asks for its rotation.

use anyhow::{Result, ensure};
use catalog_api::{Binding, keys, names};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::Args;
use crate::{
    batch::{Operation, Stage},
    cluster::{CatalogKind, Cluster},
    terminal::{self, Page},
    views::{self, binding::overlap},
};

/// An older batch is not continued, because the credentials that it issued may be the reason for a new rotation.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);

struct Rotation<'a> {
    args: &'a Args,
    /// Stands for the flags that say what to rotate, and how.
    command: String,
    started: Timestamp,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let mut bindings = args.filter.bindings(cluster, &args.selection).await?;
    bindings.retain(|binding| !binding.is_deleting());
    ensure!(!bindings.is_empty(), args.filter.nothing_matches::<Binding>(cluster, &args.selection));
    for binding in bindings.extract_if(.., |it| args.rotates_now() && it.status.credentials.issued_at.is_none()) {
        terminal::warn(format!("binding {} has no credentials to rotate yet", binding.namespaced_name()));
    }

    let query = args.filter.widen(args.selection.query(cluster));
    let command = serde_json::to_string(&(args.filter.values(), query.namespace, query.labels, args.revoke))?;
    let mut rotation = Rotation { args, command: names::label_value(&command)[..16].into(), started: Timestamp::now() };
    if args.rotates_now() && !args.restart {
        rotation.continue_unfinished(&bindings);
    }
    let unfinished = bindings.iter().filter_map(|binding| Some((binding, rotation.stage(binding)?)));
    let batch = args.batch.choose(cluster, &rotation, unfinished).await?;
    let row = |binding: &Binding| {
        let mut edited = binding.clone();
        args.edit(&mut edited);
        let ((namespace, name), overlap) =
            (binding.key(), if args.revoke { "revoked at once".into() } else { overlap(&edited) });
        let restarts = if edited.restarts_workloads() { "yes" } else { "no" };
        [name, namespace, binding.secret_name(), &overlap, restarts].map(Into::into)
    };
    let titles = ["NAME", "NAMESPACE", "SECRET", "OLD CREDENTIALS", "RESTARTS WORKLOADS"];
    terminal::print(&Page::table(&titles, batch.objects().map(row)))?;
    batch.run(cluster, &rotation, &args.confirmation, args.wait.limits.waiter(cluster), drop).await
}

impl Rotation<'_> {
    /// Takes the start of the latest batch of the same command, if a binding that existed then is not done.
    fn continue_unfinished(&mut self, bindings: &[Binding]) {
        let now = self.started;
        let latest = bindings.iter().filter_map(|binding| self.start_of_batch(binding)).max();
        let Some(started) = latest.filter(|started| (now - MAX_AGE..=now).contains(started)) else { return };
        self.started = started;
        let existed = |binding: &&Binding| binding.creation_timestamp().is_some_and(|created| created.0 <= started);
        if bindings.iter().filter(existed).all(|binding| self.stage(binding).is_none()) {
            return self.started = now;
        }
        let done = bindings.iter().filter(|binding| self.stage(binding).is_none()).count();
        terminal::info(format!(
            "Going on with the rotation that began {}, and has done {done} of {}. To rotate all of them again, add --restart.",
            views::relative(started),
            bindings.len()
        ));
    }

    fn start_of_batch(&self, binding: &Binding) -> Option<Timestamp> {
        binding.annotation(keys::ROTATION_BATCH)?.strip_prefix(&self.command)?.strip_prefix('/')?.parse().ok()
    }

    /// `None` if nothing is left to do for the binding.
    fn stage(&self, binding: &Binding) -> Option<Stage> {
        if !self.args.rotates_now() {
            let mut edited = binding.clone();
            self.args.edit(&mut edited);
            return (edited.spec != binding.spec).then_some(Stage::NotStarted);
        }
        match self.start_of_batch(binding) == Some(self.started) {
            true => (!self.is_done(binding, binding)).then(|| Stage::of_requested(binding)),
            false => Some(Stage::NotStarted),
        }
    }
}

impl Operation for Rotation<'_> {
    type Kind = Binding;
    const VERB: &'static str = "Apply this to";
    const DONE: &'static str = "done";

    async fn request(&self, cluster: &Cluster, binding: &Binding, _: bool) -> Result<Binding> {
        let edit = |binding: &mut Binding| {
            self.args.edit(binding);
            if self.args.rotates_now() {
                binding
                    .annotations_mut()
                    .insert(keys::ROTATION_BATCH.into(), format!("{}/{}", self.command, self.started));
            }
        };
        cluster.change(binding, edit).await
    }

    fn is_done(&self, requested: &Binding, current: &Binding) -> bool {
        !self.args.rotates_now() || self.args.is_served(requested, current)
    }

    fn success(&self, binding: &Binding) -> String {
        let what = if self.args.rotates_now() { "has new credentials" } else { "has the new schedule" };
        format!("Binding {} {what}.", binding.namespaced_name())
    }
}
