//! The objects of an install: how they are named, and what the engine stamps on them.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use semver::Version;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The field manager of every apply, and the source of Events.
pub const MANAGER: &str = "catalog-operator";
pub const CREATED_VERSION: &str = "operator.servicecatalog.k8s.io/created-version";
pub const UPDATED_VERSION: &str = "operator.servicecatalog.k8s.io/updated-version";
/// Of the manifest that was last applied.
const DIGEST: &str = "operator.servicecatalog.k8s.io/digest";
const VERSION_LABEL: &str = "app.kubernetes.io/version";

/// Where objects of a kind are looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    WholeCluster,
    OwnNamespace,
}

pub struct Kind {
    pub resource: ApiResource,
    pub reach: Reach,
}

impl Kind {
    pub fn of<K: Resource<DynamicType = ()>>(reach: Reach) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), reach }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Id {
    pub fn of(manifest: &DynamicObject) -> Self {
        let kind = manifest.types.as_ref().map(|types| types.kind.clone()).unwrap_or_default();
        Self { kind, namespace: manifest.namespace(), name: manifest.name_any() }
    }

    pub fn is_deployment(&self) -> bool {
        self.kind == "Deployment"
    }

    /// Deleting a CRD deletes all its objects, so one is never owned, pruned or replaced.
    pub fn is_definition(&self) -> bool {
        self.kind == "CustomResourceDefinition"
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(formatter, "{} {namespace}/{}", self.kind, self.name),
            None => write!(formatter, "{} {}", self.kind, self.name),
        }
    }
}

/// Reads a semantic version, with or without the `v` of a tag.
pub fn parse_version(text: &str) -> Result<Version, String> {
    Version::parse(text.trim_start_matches('v')).map_err(|error| format!("expected a version such as 1.2.3: {error}"))
}

/// The version that last wrote an object, be it through the engine or through a chart.
pub(super) fn version_of(object: &DynamicObject) -> Option<Version> {
    parse_version(object.annotations().get(UPDATED_VERSION).or(object.labels().get(VERSION_LABEL))?).ok()
}

pub(super) fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("manifests are JSON");
    hex::encode(&Sha256::digest(json)[..12])
}

pub(super) fn applied_digest(object: &DynamicObject) -> Option<&String> {
    object.annotations().get(DIGEST)
}

/// Adds the owner, the versions and the digest.
pub(super) fn stamp(
    manifest: &mut DynamicObject,
    live: Option<&DynamicObject>,
    owner: OwnerReference,
    version: &Version,
) {
    if !Id::of(manifest).is_definition() {
        manifest.owner_references_mut().push(owner);
    }
    manifest.annotations_mut().insert(UPDATED_VERSION.into(), version.to_string());
    let digest = digest(manifest);
    let created = live.and_then(|live| live.annotations().get(CREATED_VERSION).or(live.labels().get(VERSION_LABEL)));
    let created = created.cloned().unwrap_or_else(|| version.to_string());
    manifest.annotations_mut().extend([(DIGEST.into(), digest), (CREATED_VERSION.into(), created)]);
}
