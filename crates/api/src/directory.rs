//! ServiceDirectory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::apply;

use crate::values::is_default;
use crate::{NoStatus, Object};

pub type Directory = Object<DirectorySpec, NoStatus>;

/// The name of the one directory in a namespace.
pub const DIRECTORY_NAME: &str = "shared";

/// What other namespaces share with this one. The controller writes it.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DirectorySpec {
    /// The instances that this namespace may bind to: at most 500, and 100 from one namespace.
    pub instances: Vec<SharedInstance>,
    /// How many more there are.
    pub omitted: i64,
}

#[derive(Clone, Debug, Default, Deserialize, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SharedInstance {
    /// Namespace of the instance.
    pub namespace: String,
    /// Name of the instance.
    pub name: String,
    /// The name of its class in the marketplace.
    pub class: String,
    /// The name of its plan in the marketplace.
    pub plan: String,
    /// Whether its owner has fixed the parameters of bindings from other namespaces.
    pub fixed_parameters: bool,
}
