//! What the broker knows of an instance or a binding, and the Secret that holds it.
//!
//! This is a stored format: a later release has to read what this one writes, so a new field needs a default. A record
//! holds passwords, and so has no `Debug`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use catalog_api::{ByteString, Generator, JsonObject};
use catalog_chart::Releases;
use catalog_osb::response::Resource;
use catalog_runtime::{Daemon, IndexKey, reads, writes};
pub use catalog_template::record::{Instance, Revision};
use catalog_template::record::{KEY, SECRET_TYPE, TEMPLATE_LABEL};
use catalog_template::{Scope, Subject, digest};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ListParams, ObjectMeta};
use rand::distr::{Alphanumeric, SampleString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::account::Address;

/// On every Secret that the broker keeps for itself, and on its ClusterServiceBroker.
pub const OWN_LABEL: [&str; 2] = ["servicecatalog.k8s.io/template-broker", "true"];
/// On a binding's record: the name of its instance's record.
const INSTANCE_LABEL: &str = "servicecatalog.k8s.io/instance-record";
/// On a record: `namespace/name` of the ServiceInstance, for people to find it by and for the work queue.
pub const INSTANCE_ANNOTATION: &str = "servicecatalog.k8s.io/instance";
const DEFAULT_GENERATED_LENGTH: usize = 32;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<State> {
    #[serde(skip)]
    pub metadata: ObjectMeta,
    /// The hash of the record as it is stored.
    #[serde(skip)]
    stored: Option<IndexKey>,

    pub state: State,
    pub operation: Operation,
    /// The value of the owner label of its objects. It is random, so that nobody can prepare an object that has it.
    pub owner: String,
    pub generated: BTreeMap<String, String>,
    /// Every object that may have been created, in the order of creation.
    pub inventory: Vec<Entry>,
    /// The volume claims that StatefulSets may have made. They outlast a StatefulSet that is pruned.
    pub claims: BTreeSet<ClaimTemplate>,
    /// The object that each resource was last rendered to, by the resource's id. For a chart the keys are `ID/KIND/NAME`.
    pub addresses: BTreeMap<String, Address>,
    /// What the platform is told of the resources.
    pub reported: Vec<Resource>,
    /// By the id of the chart's resource.
    #[serde(default)]
    pub releases: BTreeMap<String, Releases>,
    #[serde(default)]
    pub deletion: DeletionStep,
}

/// How far a deprovision has come. The hooks are those of the instance's charts.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DeletionStep {
    #[default]
    PreDeleteHooks,
    Objects,
    PostDeleteHooks,
    ObjectsOfHooks,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub id: String,
    pub instance_id: String,
    pub namespace: String,
    pub parameters: JsonObject,
    /// They are there once the bind has succeeded.
    pub credentials: Option<JsonObject>,
    /// The resources of `onUnbind` have become ready, or have been given up on.
    pub is_revoked: bool,
}

/// The last operation, which may have ended.
#[derive(Deserialize, Serialize)]
pub struct Operation {
    pub kind: OperationKind,
    pub phase: Phase,
    pub started: Timestamp,
    /// It counts the record's operations.
    pub number: u32,
    /// What it waits for, or why it failed.
    pub description: String,
    /// This deprovision has found that no binding is left.
    #[serde(default)]
    pub unbound: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OperationKind {
    Create,
    Update,
    Delete,
}

/// As JSON it is the `state` of the protocol's `last_operation`.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[serde(rename = "in progress")]
    InProgress,
    Succeeded,
    Failed,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub address: Address,
    /// It is empty until the object is known to exist.
    pub uid: String,
    /// The digest of the manifest that was last written.
    pub digest: String,
    /// The number of the operation in which it was created.
    pub operation: u32,
    pub keep: bool,
    /// An operation has succeeded without it, and it has yet to be deleted.
    pub is_obsolete: bool,
    /// It is a Job that has completed, and so must not run again when it is deleted.
    pub has_completed: bool,
}

/// One of a StatefulSet's `volumeClaimTemplates`.
#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimTemplate {
    pub namespace: String,
    pub stateful_set: String,
    pub name: String,
}

impl ClaimTemplate {
    /// Whether the StatefulSet gives one of its claims this name.
    pub fn names(&self, claim: &str) -> bool {
        let ordinal = claim.strip_prefix(&format!("{}-{}-", self.name, self.stateful_set));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    }
}

pub fn instance_name(id: &str) -> String {
    format!("template-instance-{}", digest(id, 32))
}

pub fn binding_name(instance_id: &str, id: &str) -> String {
    format!("template-binding-{}-{}", digest(instance_id, 32), digest(id, 32))
}

pub fn is_of_binding(name: &str) -> bool {
    name.starts_with("template-binding-")
}

pub fn is_record(name: &str) -> bool {
    is_of_binding(name) || name.starts_with("template-instance-")
}

/// The part of a record's name that an instance and its bindings share.
pub fn instance_digest(name: &str) -> &str {
    name.split('-').nth(2).unwrap_or_default()
}

/// The namespace and name of the ServiceInstance that a record is for.
pub fn service_instance(record: &ObjectMeta) -> Option<(&str, &str)> {
    record.annotations.as_ref()?.get(INSTANCE_ANNOTATION)?.split_once('/')
}

pub fn random_text(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

impl Record<Instance> {
    pub fn of_instance(instance: Instance) -> Self {
        let (name, label) = (instance_name(&instance.id), (TEMPLATE_LABEL, instance.template.clone()));
        Self::new(metadata(name, label, &instance), instance)
    }

    /// The revision that was last asked for.
    pub fn latest(&self) -> &Revision {
        self.state.update.as_ref().unwrap_or(&self.state.current)
    }

    pub fn scope(&self, revision: &Revision) -> Scope {
        self.state.scope(revision, &self.generated)
    }
}

impl Record<Binding> {
    pub fn of_binding(binding: Binding, instance: &Record<Instance>) -> Self {
        let name = binding_name(&binding.instance_id, &binding.id);
        Self::new(metadata(name, (INSTANCE_LABEL, instance.name().into()), &instance.state), binding)
    }

    pub fn add_to_scope(&self, scope: &mut Scope, instance: &Instance) {
        let Binding { id, namespace, parameters, .. } = &self.state;
        let binding = Subject { id, name: &instance.name, namespace, parameters, generated: &self.generated };
        scope.enter_binding(&instance.current.template, &instance.id, binding);
    }
}

fn metadata(name: String, (label, value): (&str, String), instance: &Instance) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some([(OWN_LABEL[0].into(), OWN_LABEL[1].into()), (label.into(), value)].into()),
        annotations: Some([(INSTANCE_ANNOTATION.into(), format!("{}/{}", instance.namespace, instance.name))].into()),
        ..ObjectMeta::default()
    }
}

impl<State> Record<State> {
    fn new(metadata: ObjectMeta, state: State) -> Self {
        Self {
            metadata,
            stored: None,
            state,
            operation: Operation::start(OperationKind::Create, 0),
            owner: random_text(24),
            generated: BTreeMap::new(),
            inventory: Vec::new(),
            claims: BTreeSet::new(),
            addresses: BTreeMap::new(),
            reported: Vec::new(),
            releases: BTreeMap::new(),
            deletion: DeletionStep::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The name of an instance's template. It is empty for a binding.
    pub fn template(&self) -> &str {
        self.metadata.labels.as_ref().and_then(|labels| labels.get(TEMPLATE_LABEL)).map_or("", String::as_str)
    }

    /// The namespace and name of the ServiceInstance.
    pub fn service_instance(&self) -> Option<(&str, &str)> {
        service_instance(&self.metadata)
    }

    pub fn start(&mut self, kind: OperationKind) {
        self.operation = Operation::start(kind, self.operation.number + 1);
    }

    pub fn is_in_progress(&self, kind: OperationKind) -> bool {
        self.operation.kind == kind && self.operation.phase == Phase::InProgress
    }

    /// Makes the values that the record lacks. One that it has never changes.
    pub fn generate(&mut self, generators: &BTreeMap<String, Generator>) {
        for (name, generator) in generators {
            let length = generator.length.map_or(DEFAULT_GENERATED_LENGTH, |length| length as usize);
            self.generated.entry(name.clone()).or_insert_with(|| random_text(length));
        }
    }
}

impl Operation {
    fn start(kind: OperationKind, number: u32) -> Self {
        Self {
            kind,
            phase: Phase::InProgress,
            started: Timestamp::now(),
            number,
            description: String::new(),
            unbound: false,
        }
    }
}

/// Records are always read from the API server, so that nothing is created or deleted on the basis of a stale one.
pub struct Records(Api<Secret>);

impl Records {
    pub fn new(daemon: &Daemon) -> Self {
        Self(daemon.secrets())
    }

    pub async fn get<State: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<Record<State>>> {
        let Some(secret) = reads::get(&self.0, name).await?.map(|read| read.object) else { return Ok(None) };
        let text = secret.data.as_ref().and_then(|data| data.get(KEY));
        let text = text.filter(|_| secret.type_.as_deref() == Some(SECRET_TYPE)).map_or(&[][..], |text| &text.0);
        // The parser's own error is dropped, because it can quote a value.
        let record: Record<State> = serde_json::from_slice(text).ok().with_context(|| {
            format!("Secret {name} is not a record that this release can read; restore it from a backup")
        })?;
        Ok(Some(Record { metadata: secret.metadata, stored: Some(IndexKey::of(text)), ..record }))
    }

    /// Writes the record if it has changed. It fails if anyone else has written it since it was read.
    pub async fn save(&self, record: &mut Record<impl Serialize>) -> anyhow::Result<()> {
        let text = serde_json::to_vec(record)?;
        let hash = Some(IndexKey::of(&text[..]));
        if hash != record.stored {
            let data = Some([(KEY.into(), ByteString(text))].into());
            let secret = Secret {
                metadata: record.metadata.clone(),
                type_: Some(SECRET_TYPE.into()),
                data,
                ..Secret::default()
            };
            let saved = writes::put(&self.0, &secret).await.context("cannot save the broker's record")?;
            (record.metadata, record.stored) = (saved.metadata, hash);
        }
        Ok(())
    }

    pub async fn delete(&self, record: &ObjectMeta) -> anyhow::Result<()> {
        ensure!(writes::delete(&self.0, record).await?, "the broker's record has changed, so it is not deleted");
        Ok(())
    }

    /// The names of the records of an instance's bindings.
    pub async fn bindings_of(&self, instance_record: &str) -> anyhow::Result<Vec<String>> {
        Ok(self.list(INSTANCE_LABEL, instance_record).await?.filter_map(|record| record.name).collect())
    }

    /// `namespace/name` of each instance of a template.
    pub async fn instances_of(&self, template: &str) -> anyhow::Result<Vec<String>> {
        let name = |record: ObjectMeta| record.annotations.and_then(|mut all| all.remove(INSTANCE_ANNOTATION));
        Ok(self.list(TEMPLATE_LABEL, template).await?.map(|record| name(record).unwrap_or_default()).collect())
    }

    async fn list(&self, label: &str, value: &str) -> anyhow::Result<impl Iterator<Item = ObjectMeta> + use<>> {
        let listed = self.0.list_metadata(&ListParams::default().labels(&format!("{label}={value}"))).await;
        Ok(listed.map_err(reads::api_error)?.into_iter().map(|record| record.metadata))
    }
}
