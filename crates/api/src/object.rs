//! The envelope that all kinds share, and how it meets `kube`.

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use kube::core::{DynamicResourceScope, ObjectMeta};
use kube::{Api, Client, Resource};
use schemars::JsonSchema;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::values::null_as_default;
use crate::{API_VERSION, Binding, Broker, Class, GROUP, Instance, Plan, VERSION};

/// Which of two twin kinds is meant.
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
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: Status,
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

    /// Whether a switch such as [`crate::keys::PAUSED`] is `"true"`, in any letter case.
    pub fn is_annotated(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == crate::keys::FINALIZER)
    }
}

/// The names of a kind, or of two twin kinds.
pub trait Kind: Sized {
    fn kind_in(scope: Scope) -> &'static str;
    fn plural_in(scope: Scope) -> &'static str;

    /// The API of one scope. `namespace` narrows the namespaced kind; `None` means all namespaces.
    fn api(client: &Client, scope: Scope, namespace: Option<&str>) -> Api<Self>;
}

impl<Spec, Status> Object<Spec, Status>
where
    Self: Kind,
{
    pub fn kind_name(&self) -> &'static str {
        Self::kind_in(self.scope())
    }

    /// The API that holds this object.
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

macro_rules! resource {
    ($type:ty, $dynamic:ty, $resource_scope:ty, $scope_of:expr) => {
        impl Resource for $type {
            type DynamicType = $dynamic;
            type Scope = $resource_scope;

            fn kind(dynamic: &$dynamic) -> Cow<'_, str> {
                Self::kind_in($scope_of(dynamic)).into()
            }
            fn plural(dynamic: &$dynamic) -> Cow<'_, str> {
                Self::plural_in($scope_of(dynamic)).into()
            }
            fn group(_: &$dynamic) -> Cow<'_, str> {
                GROUP.into()
            }
            fn version(_: &$dynamic) -> Cow<'_, str> {
                VERSION.into()
            }
            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }
            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

macro_rules! twin_kinds {
    ($type:ty, $kind:literal, $plural:literal) => {
        resource!($type, Scope, DynamicResourceScope, Scope::clone);

        impl Kind for $type {
            fn kind_in(scope: Scope) -> &'static str {
                scope.pick(concat!("Cluster", $kind), $kind)
            }
            fn plural_in(scope: Scope) -> &'static str {
                scope.pick(concat!("cluster", $plural), $plural)
            }
            fn api(client: &Client, scope: Scope, namespace: Option<&str>) -> Api<Self> {
                match scope.pick(None, namespace) {
                    Some(namespace) => Api::namespaced_with(client.clone(), namespace, &scope),
                    None => Api::all_with(client.clone(), &scope),
                }
            }
        }
    };
}

macro_rules! namespaced_kind {
    ($type:ty, $kind:literal, $plural:literal) => {
        resource!($type, (), NamespaceResourceScope, |_| Scope::Namespaced);

        impl Kind for $type {
            fn kind_in(_: Scope) -> &'static str {
                $kind
            }
            fn plural_in(_: Scope) -> &'static str {
                $plural
            }
            fn api(client: &Client, _: Scope, namespace: Option<&str>) -> Api<Self> {
                match namespace {
                    Some(namespace) => Api::namespaced(client.clone(), namespace),
                    None => Api::all(client.clone()),
                }
            }
        }
    };
}

twin_kinds!(Broker, "ServiceBroker", "servicebrokers");
twin_kinds!(Class, "ServiceClass", "serviceclasses");
twin_kinds!(Plan, "ServicePlan", "serviceplans");
namespaced_kind!(Instance, "ServiceInstance", "serviceinstances");
namespaced_kind!(Binding, "ServiceBinding", "servicebindings");
