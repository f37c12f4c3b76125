//! How an installed object is identified, and the metadata that the operator adds to it.

use std::fmt;

use catalog_runtime::ObjectKey;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::DynamicObject};
use semver::Version;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::catalog::VERSION_LABEL;

pub const CREATED_VERSION: &str = "operator.servicecatalog.k8s.io/created-version";
pub const UPDATED_VERSION: &str = "operator.servicecatalog.k8s.io/updated-version";
/// The digest of the manifest that was last applied.
const DIGEST: &str = "operator.servicecatalog.k8s.io/digest";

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

    /// Deleting a CRD deletes all its objects, so a CRD is never owned, pruned or recreated.
    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition"
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, ObjectKey::new(self.namespace.as_deref(), &self.name))
    }
}

/// Reads a semantic version, with or without the `v` of a tag.
pub fn parse_version(text: &str) -> Result<Version, String> {
    Version::parse(text.trim_start_matches('v')).map_err(|error| format!("expected a version such as 1.2.3: {error}"))
}

/// The version that last wrote an object, whether through the operator or through Helm.
pub fn version_of(object: &DynamicObject) -> Option<Version> {
    parse_version(object.annotations().get(UPDATED_VERSION).or(object.labels().get(VERSION_LABEL))?).ok()
}

pub fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("manifests are JSON");
    hex::encode(&Sha256::digest(json)[..12])
}

pub fn applied_digest(object: &DynamicObject) -> Option<&String> {
    object.annotations().get(DIGEST)
}

/// Adds the owner, the versions and the digest.
pub fn set_metadata(
    manifest: &mut DynamicObject,
    live: Option<&DynamicObject>,
    owner: OwnerReference,
    version: &Version,
) {
    if !Id::of(manifest).is_crd() {
        manifest.owner_references_mut().push(owner);
    }
    manifest.annotations_mut().insert(UPDATED_VERSION.into(), version.to_string());
    let digest = digest(manifest);
    let created = live.and_then(|live| live.annotations().get(CREATED_VERSION).or(live.labels().get(VERSION_LABEL)));
    let created = created.cloned().unwrap_or_else(|| version.to_string());
    manifest.annotations_mut().extend([(DIGEST.into(), digest), (CREATED_VERSION.into(), created)]);
}
