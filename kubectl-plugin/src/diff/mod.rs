//! Predicts what an apply does at the brokers. The manifests are merged as kubectl would, admitted by the webhook's
//! rules, and given to the controller's state machine.

mod apply;
mod binding;
mod checksums;
mod instance;
mod report;
mod sources;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail};
use catalog_api::{Broker, Instance, Object, SigningKey, keys};
use catalog_input::Budget;
use catalog_lifecycle::{Desired, State};
use catalog_osb::ApiVersion;
use catalog_planning::prediction::Prediction;
use catalog_rules::policies::Holding;
pub use report::{Action, BrokerCall, Item, Report};
use serde_json::{Value, json};
use sources::Sources;
use tokio::sync::OnceCell;

use crate::{
    cluster::{CatalogKind, Cluster, describe_error, is_refusal},
    state::HasStatus,
    terminal::{self, text::counted},
    unreadable,
    validation::{self, Environment, Keep, Key, Origin, Severity, key},
};

struct Predictor<'a> {
    cluster: &'a Cluster,
    /// The manager of a server-side apply. `None` for a client-side one.
    field_manager: Option<&'a str>,
    environment: Environment<'a>,
    sources: Sources,
    /// It is read when the first instance needs it.
    signing_key: OnceCell<Option<SigningKey>>,
    /// The instances that have been predicted so far, as the apply leaves them.
    applied: BTreeMap<Key, Applied>,
}

struct Applied {
    instance: Instance,
    /// What it counts as under a limit, once the broker has been called.
    holding: Holding,
    /// It can be bound to with no further action by anyone.
    is_provisioned: bool,
}

pub async fn predict(cluster: &Cluster, files: &[PathBuf], field_manager: Option<&str>) -> Result<Report> {
    let budget = Budget::default();
    let (mut problems, mut objects) = validation::read(files, &cluster.namespace, &budget, Keep::Manifests)?;
    let mut environment = Environment::load(Some(cluster), &[], &objects, &budget).await?;
    let (instances, bindings) = (std::mem::take(&mut objects.instances), std::mem::take(&mut objects.bindings));
    let (sources, has_policies) = (Sources::new(&objects.core), !objects.policies.is_empty());
    problems.admit(objects, &mut environment).await?;
    problems
        .diagnostics
        .iter()
        .filter(|it| it.severity == Severity::Error)
        .for_each(|error| terminal::info(error.line()));
    if problems.errors > 0 {
        bail!("the manifests cannot be applied: they have {}", counted(problems.errors, "error"));
    }

    let mut predictor = Predictor {
        cluster,
        field_manager,
        environment,
        sources,
        signing_key: OnceCell::new(),
        applied: BTreeMap::new(),
    };
    let mut report = Report::default();
    for (origin, instance) in &instances {
        report.items.push(predictor.instance(instance, Some(origin)).await?);
    }
    for instance in predictor.affected_without_manifest(has_policies) {
        report.items.push(predictor.instance(&instance, None).await?);
    }
    for (origin, binding) in &bindings {
        report.items.push(predictor.binding(binding, origin).await?);
    }
    report.items.iter().for_each(|item| report.monthly_cost_change.add(&item.monthly_cost_change, 1.0));
    Ok(report)
}

impl Predictor<'_> {
    /// The stored instances that have no manifest, but follow or wait for something that has one.
    fn affected_without_manifest(&self, has_policies: bool) -> Vec<Instance> {
        let is_affected = |it: &&Instance| {
            let has_source = self.sources.has_manifest_for(it.key().0, &it.spec.parameters_from);
            if it.is_ready() { has_source && it.spec.watch_parameters_from_changes } else { has_source || has_policies }
        };
        let stored = self.environment.instances.values().filter(|it| !self.applied.contains_key(&key(*it)));
        stored.filter(is_affected).cloned().collect()
    }

    /// The object as it reaches admission. `Err` has the API server's refusal.
    async fn merged<K: CatalogKind>(&self, live: Option<&K>, origin: &Origin) -> Result<Result<K, String>> {
        live.into_iter().try_for_each(|live| unreadable::ensure_readable(live, &[]))?;
        if let Some((live, manager)) = live.zip(self.field_manager) {
            return match apply::server_side(self.cluster, live, &origin.manifest, manager).await {
                Err(error) if is_refusal(&error) => Ok(Err(describe_error(&error))),
                merged => merged.map(Ok),
            };
        }
        let mut merged: Value = apply::client_side(live.map(|live| json!(live)), &origin.manifest);
        if let Some(live) = live {
            let mut stored = json!(live.meta());
            for field in ["uid", "creationTimestamp", "deletionTimestamp"] {
                merged["metadata"][field] = stored[field].take();
            }
        }
        Ok(Ok(serde_json::from_str(&merged.to_string())?))
    }
}

/// Does what the API server does to an admitted object when it stores it.
fn store<Spec: PartialEq, Status: Clone>(object: &mut Object<Spec, Status>, live: Option<&Object<Spec, Status>>) {
    object.metadata.generation = Some(live.map_or(1, |live| live.generation() + i64::from(live.spec != object.spec)));
    if let Some(live) = live {
        object.status = live.status.clone();
    }
}

fn api_version(broker: Option<&Broker>) -> ApiVersion {
    broker.and_then(catalog_planning::known_api_version).unwrap_or_default()
}

fn desired<Spec, Status>(object: &Object<Spec, Status>, broker: Option<&Broker>, can_be_adopted: bool) -> Desired {
    let paused = object.is_annotated(keys::PAUSED) || broker.is_some_and(|broker| broker.is_annotated(keys::PAUSED));
    Desired { paused, ..catalog_planning::prediction::desired(object, can_be_adopted) }
}

/// Adds why the controller stops short of the spec, if it does. That is no change unless the apply changes the object.
fn with_outcome(mut item: Item, prediction: &Prediction, is_changed: bool) -> Item {
    let why = match (prediction.state, &prediction.blocker, &prediction.record.refusal) {
        (State::Paused, ..) => "it or its broker is paused".to_owned(),
        (_, Some(blocker), _) => blocker.message.clone(),
        (State::Refused(_), _, Some(refusal)) => format!("the broker has refused this: {}", refusal.message),
        _ => return item,
    };
    if is_changed && item.action == Action::None {
        return item.stopped(Action::Blocked, [why]);
    }
    item.warnings.push(why);
    item
}
