//! Puts manifests through what the API server and the webhook would, without storing them.

mod structure;
mod world;

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use catalog_api::{Binding, Broker, Class, Instance, Plan};
use catalog_rules::{
    Findings,
    admission::{Claim, Claims, Requirement, Verdict},
};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;
pub use world::Reference;
use world::World;

use crate::{
    cluster::Noun,
    input::{Document, Places, Position, Remark, Source, manifests},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub severity: Severity,
    /// `Kind/name`, if it is about an object.
    pub object: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic>,
    pub checked: usize,
    /// Objects of other kinds.
    pub skipped: usize,
}

/// Where an object was written.
struct Origin {
    file: String,
    places: Places,
    object: Option<String>,
}

/// The objects that are well formed, in the order in which they can refer to each other.
#[derive(Default)]
struct Objects {
    brokers: Vec<(Origin, Broker)>,
    classes: Vec<(Origin, Class)>,
    plans: Vec<(Origin, Plan)>,
    instances: Vec<(Origin, Instance)>,
    bindings: Vec<(Origin, Binding)>,
}

pub async fn check(files: &[PathBuf], reference: &Reference) -> Result<Report> {
    let (mut report, mut objects) = (Report::default(), Objects::default());
    for file in files {
        let source = Source::read(file)?;
        report.remark(&source.name, Severity::Warning, source.encoding_remark());
        for document in manifests::objects(&source) {
            match document {
                Ok(document) => report.read(&source.name, document, reference.namespace(), &mut objects),
                Err(remark) => report.remark(&source.name, Severity::Error, [remark]),
            }
        }
    }
    let mut world = World::load(reference, &objects).await?;
    report.admit(objects, &mut world).await?;
    report.diagnostics.sort();
    Ok(report)
}

impl Report {
    fn push(&mut self, file: &str, at: Position, severity: Severity, object: Option<String>, message: String) {
        let Position { line, column } = at;
        self.diagnostics.push(Diagnostic { file: file.into(), line, column, severity, object, message });
    }

    fn remark(&mut self, file: &str, severity: Severity, remarks: impl IntoIterator<Item = Remark>) {
        remarks.into_iter().for_each(|remark| self.push(file, remark.at, severity, None, remark.message));
    }

    fn add(&mut self, origin: &Origin, findings: Findings) {
        let faults = findings.errors.iter().map(|fault| (Severity::Error, fault.to_string()));
        let warnings = findings.warnings.into_iter().map(|warning| (Severity::Warning, warning));
        for (severity, message) in faults.chain(warnings) {
            // Each begins with its field, and a path leads as far as it was written.
            let at = origin.places.of(message.split_once(": ").map_or("", |(field, _)| field));
            self.push(&origin.file, at, severity, origin.object.clone(), message);
        }
    }

    fn read(&mut self, file: &str, document: Document, namespace: &str, objects: &mut Objects) {
        let Document { mut value, places, warnings } = document;
        let mut origin = Origin { file: file.into(), places, object: None };
        let kind = match structure::identify(&value) {
            Ok(Some(kind)) => kind,
            Ok(None) => return self.skipped += 1,
            Err(findings) => return self.add(&origin, findings),
        };
        self.checked += 1;
        self.remark(file, Severity::Warning, warnings);
        let name = value["metadata"]["name"].as_str().map(|name| format!("/{name}"));
        origin.object = Some(format!("{}{}", kind.name, name.unwrap_or_default()));
        let (findings, is_readable) = kind.check(&mut value, namespace);
        self.add(&origin, findings);
        match kind.name.trim_start_matches("Cluster") {
            _ if !is_readable => {}
            "ServiceBroker" => self.typed(origin, value, &mut objects.brokers),
            "ServiceClass" => self.typed(origin, value, &mut objects.classes),
            "ServicePlan" => self.typed(origin, value, &mut objects.plans),
            "ServiceInstance" => self.typed(origin, value, &mut objects.instances),
            _ => self.typed(origin, value, &mut objects.bindings),
        }
    }

    fn typed<K: Noun>(&mut self, origin: Origin, value: Value, objects: &mut Vec<(Origin, K)>) {
        match serde_path_to_error::deserialize(value) {
            Ok(object) => objects.push((origin, object)),
            Err(error) => {
                let at = origin.places.of(&error.path().to_string());
                self.push(&origin.file, at, Severity::Error, origin.object, error.to_string());
            }
        }
    }

    async fn admit(&mut self, objects: Objects, world: &mut World<'_>) -> Result<()> {
        let mut holders = Holders::default();
        world.instances.values().for_each(|instance| holders.note(instance));
        world.bindings.values().for_each(|binding| holders.note(binding));
        for (origin, mut broker) in objects.brokers {
            let verdict = world.admit_broker(&mut broker);
            self.settle(&origin, &broker, verdict, world, &holders).await?;
        }
        for (origin, class) in objects.classes {
            self.add(&origin, world.admit_class(class));
        }
        for (origin, plan) in objects.plans {
            self.add(&origin, world.admit_plan(plan));
        }
        for (origin, mut instance) in objects.instances {
            let verdict = world.admit_instance(&mut instance);
            self.settle(&origin, &instance, verdict, world, &holders).await?;
            holders.note(&instance);
        }
        for (origin, mut binding) in objects.bindings {
            let verdict = world.admit_binding(&mut binding);
            self.settle(&origin, &binding, verdict, world, &holders).await?;
            holders.note(&binding);
        }
        Ok(())
    }

    /// Adds a verdict's findings, and a fault for each of its needs that is not met.
    async fn settle(
        &mut self,
        origin: &Origin,
        object: &impl Noun,
        verdict: Verdict,
        world: &World<'_>,
        holders: &Holders,
    ) -> Result<()> {
        let mut findings = verdict.findings;
        for need in verdict.requirements {
            findings.errors.extend(match need {
                Requirement::Access { access, otherwise } => (!world.allows(access).await?).then_some(otherwise),
                Requirement::Unique(claim) => {
                    holders.0.get(&claim).filter(|holder| **holder != key(object)).map(|(namespace, name)| {
                        claim.fault(Some(name.as_str()).filter(|_| *namespace == key(object).0))
                    })
                }
            });
        }
        self.add(origin, findings);
        Ok(())
    }
}

/// A namespace and a name.
type Key = (String, String);

fn key(object: &impl Noun) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

#[derive(Default)]
struct Holders(HashMap<Claim, Key>);

impl Holders {
    fn note(&mut self, object: &(impl Noun + Claims)) {
        for claim in object.claims() {
            self.0.entry(claim).or_insert_with(|| key(object));
        }
    }
}
