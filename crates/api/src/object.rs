//! The metadata, spec and status structure that all kinds share.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference, Time};
use kube::core::{ObjectMeta, TypeMeta};
use kube::{Api, Client};
use schemars::JsonSchema;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::API_VERSION;
use crate::values::null_as_default;

/// Selects the cluster-scoped or the namespaced kind, such as ClusterServiceBroker or ServiceBroker.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Scope {
    Cluster,
    Namespaced,
}

impl Scope {
    pub const BOTH: [Scope; 2] = [Scope::Cluster, Scope::Namespaced];

    pub fn pick<T>(self, cluster: T, namespaced: T) -> T {
        match self {
            Scope::Cluster => cluster,
            Scope::Namespaced => namespaced,
        }
    }
}

/// A stored object. An absent status reads as the default one.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub struct Object<Spec, Status> {
    #[serde(default, with = "WithoutManagedFields")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: Status,
}

/// The status of a kind that has none.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct NoStatus {}

/// Nothing reads `managedFields`, and a user can put a time there that does not parse.
#[derive(Deserialize)]
#[serde(remote = "ObjectMeta", rename_all = "camelCase")]
struct WithoutManagedFields {
    annotations: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    generate_name: Option<String>,
    generation: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    #[serde(skip)]
    managed_fields: Option<Vec<ManagedFieldsEntry>>,
    name: Option<String>,
    namespace: Option<String>,
    owner_references: Option<Vec<OwnerReference>>,
    resource_version: Option<String>,
    self_link: Option<String>,
    uid: Option<String>,
}

impl<Spec, Status: Default> Object<Spec, Status> {
    /// With no namespace, a broker, class or plan is of the cluster-scoped kind.
    pub fn new(name: &str, namespace: Option<&str>, spec: Spec) -> Self {
        let metadata =
            ObjectMeta { name: Some(name.into()), namespace: namespace.map(Into::into), ..ObjectMeta::default() };
        Self { metadata, spec, status: Status::default() }
    }
}

impl<Spec, Status> Object<Spec, Status> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// `None` on a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    pub fn scope(&self) -> Scope {
        self.namespace().map_or(Scope::Cluster, |_| Scope::Namespaced)
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    /// Whether an annotation such as [`crate::keys::PAUSED`] is `"true"`, in any letter case.
    pub fn is_annotated(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == crate::keys::FINALIZER)
    }
}

/// The names of a kind in each scope.
pub trait Kind: kube::Resource + Sized {
    fn kind_in(scope: Scope) -> &'static str;
    fn plural_in(scope: Scope) -> &'static str;

    /// The API of one scope. `namespace` narrows the namespaced kind; `None` means all namespaces.
    fn api(client: &Client, scope: Scope, namespace: Option<&str>) -> Api<Self>;

    fn kind_name(&self) -> &'static str {
        let is_namespaced = self.meta().namespace.as_ref().is_some_and(|namespace| !namespace.is_empty());
        Self::kind_in(if is_namespaced { Scope::Namespaced } else { Scope::Cluster })
    }
}

impl<Spec, Status> Object<Spec, Status>
where
    Self: Kind,
{
    pub fn type_meta(&self) -> TypeMeta {
        TypeMeta { api_version: API_VERSION.into(), kind: self.kind_name().into() }
    }

    pub fn own_api(&self, client: &Client) -> Api<Self> {
        Self::api(client, self.scope(), self.namespace())
    }
}

impl<Spec: Serialize, Status: Serialize + Default + PartialEq> Serialize for Object<Spec, Status>
where
    Self: Kind,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_status = self.status != Status::default();
        let mut object = serializer.serialize_struct("Object", 4 + usize::from(has_status))?;
        object.serialize_field("apiVersion", API_VERSION)?;
        object.serialize_field("kind", self.kind_name())?;
        object.serialize_field("metadata", &self.metadata)?;
        object.serialize_field("spec", &self.spec)?;
        if has_status {
            object.serialize_field("status", &self.status)?;
        }
        object.end()
    }
}
