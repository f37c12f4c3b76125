//! Runs the API server's and the webhook's checks on manifests, without storing them.

mod environment;
mod exported;
mod structure;

use std::path::PathBuf;

use anyhow::Result;
use catalog_api::{Binding, Broker, Class, Instance, Plan, Policy, Template};
use catalog_input::{
    Budget, Document, Position, Positions, Problem, Source,
    manifests::{self, Use},
};
use catalog_rules::{Findings, schema::Schemas, wording::printable};
pub use environment::{Environment, Key, key};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    cluster::Cluster,
    terminal::{Color, Text},
};

/// Past this many of one severity, diagnostics are only counted.
const MAX_DIAGNOSTICS: usize = 10_000;
const MAX_MESSAGE_BYTES: usize = 4096;
/// The longest valid name.
const MAX_NAME_CHARS: usize = 253;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    pub file: String,
    #[serde(flatten)]
    pub at: Position,
    pub severity: Severity,
    /// `Kind/name`, if it is about an object.
    pub object: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic>,
    pub errors: usize,
    pub warnings: usize,
    pub checked: usize,
    /// Objects of other kinds.
    pub skipped: usize,
}

/// Where an object was written.
pub struct Origin {
    file: String,
    positions: Positions,
    object: Option<String>,
    /// The object as it was written, with its namespace. It is null unless [`Keep::Manifests`] was asked for.
    pub manifest: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    TypedObjects,
    /// Also what a merge with the stored objects needs.
    Manifests,
}

/// The objects that are well formed, in the order in which they can refer to each other.
#[derive(Default)]
pub struct Objects {
    /// Namespaces, Secrets and ConfigMaps, under [`Keep::Manifests`].
    pub core: Vec<Value>,
    templates: Vec<(Origin, Template)>,
    brokers: Vec<(Origin, Broker)>,
    classes: Vec<(Origin, Class)>,
    plans: Vec<(Origin, Plan)>,
    pub policies: Vec<(Origin, Policy)>,
    pub instances: Vec<(Origin, Instance)>,
    pub bindings: Vec<(Origin, Binding)>,
}

/// Checks against the cluster or, without one, the catalog files. `namespace` is for objects that name none.
pub async fn check(
    files: &[PathBuf],
    namespace: &str,
    cluster: Option<&Cluster>,
    catalogs: &[PathBuf],
) -> Result<Report> {
    let budget = Budget::default();
    let (mut report, objects) = read(files, namespace, &budget, Keep::TypedObjects)?;
    let mut environment = Environment::load(cluster, catalogs, &objects, &budget).await?;
    report.admit(objects, &mut environment).await?;
    report.diagnostics.sort();
    Ok(report)
}

/// Returns the templates among the files, and what is wrong with their own content.
pub fn check_templates(files: &[PathBuf]) -> Result<(Report, Vec<(Origin, Template)>)> {
    let (mut report, objects) = read(files, "default", &Budget::default(), Keep::TypedObjects)?;
    for (origin, template) in &objects.templates {
        report.add(origin, catalog_template::admit(template, None, &Schemas::default()).findings);
    }
    report.diagnostics.sort();
    Ok((report, objects.templates))
}

pub fn read(files: &[PathBuf], namespace: &str, budget: &Budget, keep: Keep) -> Result<(Report, Objects)> {
    let (mut report, mut objects) = (Report::default(), Objects::default());
    for file in files {
        let source = Source::read(file, budget)?;
        report.add_problems(&source.name, Severity::Warning, source.encoding_problem.clone());
        manifests::visit(&source, budget, |document| match document {
            Ok(document) => report.read(&source.name, document, namespace, keep, &mut objects),
            Err(problem) => {
                report.add_problems(&source.name, Severity::Error, [problem]);
                Use::Dropped
            }
        })?;
    }
    Ok((report, objects))
}

fn is_core(object: &Value) -> bool {
    let is_read = ["Namespace", "Secret", "ConfigMap"].iter().any(|kind| object["kind"] == *kind);
    is_read && object["apiVersion"] == "v1" && object["metadata"]["name"].is_string()
}

impl Diagnostic {
    pub fn line(&self) -> Text {
        let Self { file, at, severity, object, message } = self;
        let severity =
            if *severity == Severity::Error { Color::Red.of("error: ") } else { Color::Yellow.of("warning: ") };
        let object = object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
        Color::Bold.of(format!("{file}:{at}: ")) + severity + object + message
    }
}

impl Origin {
    /// `FILE:LINE:COLUMN` of a field.
    pub fn place_of(&self, path: &str) -> String {
        format!("{}:{}", self.file, self.positions.of(path))
    }
}

impl Report {
    fn push(&mut self, file: &str, at: Position, severity: Severity, object: Option<String>, message: String) {
        let count = if severity == Severity::Error { &mut self.errors } else { &mut self.warnings };
        *count += 1;
        if *count <= MAX_DIAGNOSTICS {
            let message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
            self.diagnostics.push(Diagnostic { file: file.into(), at, severity, object, message });
        }
    }

    fn add_problems(&mut self, file: &str, severity: Severity, problems: impl IntoIterator<Item = Problem>) {
        problems.into_iter().for_each(|problem| self.push(file, problem.at, severity, None, problem.message));
    }

    fn add(&mut self, origin: &Origin, findings: Findings) {
        let errors = findings.errors.iter().map(|error| (Severity::Error, error.to_string()));
        let warnings = findings.warnings.into_iter().map(|warning| (Severity::Warning, warning));
        for (severity, message) in errors.chain(warnings) {
            // Each message begins with its field path, which gives the position.
            let at = origin.positions.of(message.split_once(": ").map_or("", |(field, _)| field));
            self.push(&origin.file, at, severity, origin.object.clone(), message);
        }
    }

    fn read(&mut self, file: &str, document: Document, namespace: &str, keep: Keep, objects: &mut Objects) -> Use {
        let Document { mut value, positions, warnings } = document;
        let mut origin = Origin { file: file.into(), positions, object: None, manifest: Value::Null };
        let kind = match structure::identify(&value) {
            Ok(Some(kind)) => kind,
            Ok(None) if keep == Keep::Manifests && is_core(&value) => {
                if value["kind"] != "Namespace" && value["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
                    value["metadata"]["namespace"] = namespace.into();
                }
                objects.core.push(value);
                return Use::Kept;
            }
            Ok(None) => {
                self.skipped += 1;
                return Use::Dropped;
            }
            Err(findings) => {
                self.add(&origin, findings);
                return Use::Dropped;
            }
        };
        self.checked += 1;
        self.add_problems(file, Severity::Warning, warnings);
        let name = value["metadata"]["name"].as_str().map(|name| format!("/{}", printable(name, MAX_NAME_CHARS)));
        origin.object = Some(format!("{}{}", kind.name, name.unwrap_or_default()));
        let (findings, is_readable) = kind.check(&mut value, namespace);
        self.add(&origin, findings);
        if keep == Keep::Manifests {
            origin.manifest = value.clone();
        }
        match kind.name.trim_start_matches("Cluster") {
            _ if !is_readable => return Use::Dropped,
            "ServiceTemplate" => self.typed(origin, value, &mut objects.templates),
            "ServiceBroker" => self.typed(origin, value, &mut objects.brokers),
            "ServiceClass" => self.typed(origin, value, &mut objects.classes),
            "ServicePlan" => self.typed(origin, value, &mut objects.plans),
            "ServiceInstance" => self.typed(origin, value, &mut objects.instances),
            "ServicePolicy" => self.typed(origin, value, &mut objects.policies),
            "ServiceBinding" => self.typed(origin, value, &mut objects.bindings),
            _ => return Use::Dropped,
        }
        Use::Kept
    }

    fn typed<K: DeserializeOwned>(&mut self, origin: Origin, value: Value, objects: &mut Vec<(Origin, K)>) {
        match serde_path_to_error::deserialize(value) {
            Ok(object) => objects.push((origin, object)),
            Err(error) => {
                let at = origin.positions.of(&error.path().to_string());
                self.push(&origin.file, at, Severity::Error, origin.object, error.to_string());
            }
        }
    }

    pub async fn admit(&mut self, objects: Objects, environment: &mut Environment<'_>) -> Result<()> {
        for (origin, template) in objects.templates {
            self.add(&origin, environment.admit_template(template).await?);
        }
        for (origin, broker) in objects.brokers {
            self.add(&origin, environment.admit_broker(broker).await?);
        }
        for (origin, class) in objects.classes {
            self.add(&origin, environment.admit_class(class));
        }
        for (origin, plan) in objects.plans {
            self.add(&origin, environment.admit_plan(plan));
        }
        for (origin, policy) in objects.policies {
            self.add(&origin, environment.admit_policy(policy));
        }
        for (origin, mut instance) in objects.instances {
            self.add(&origin, environment.admit_instance(&mut instance).await?);
        }
        for (origin, mut binding) in objects.bindings {
            self.add(&origin, environment.admit_binding(&mut binding).await?);
        }
        Ok(())
    }
}
