//! The kind and plural of each type, and its implementation of `kube::Resource`.

use std::borrow::Cow;

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::core::{DynamicResourceScope, ObjectMeta};
use kube::{Api, Client, Resource};

use crate::{Binding, Broker, Class, Directory, GROUP, Instance, Kind, Plan, Policy, Scope, Template, VERSION};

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

macro_rules! kinds_in_both_scopes {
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

macro_rules! cluster_kind {
    ($type:ty, $kind:literal, $plural:literal) => {
        resource!($type, (), ClusterResourceScope, |_| Scope::Cluster);

        impl Kind for $type {
            fn kind_in(_: Scope) -> &'static str {
                $kind
            }
            fn plural_in(_: Scope) -> &'static str {
                $plural
            }
            fn api(client: &Client, _: Scope, _: Option<&str>) -> Api<Self> {
                Api::all(client.clone())
            }
        }
    };
}

kinds_in_both_scopes!(Broker, "ServiceBroker", "servicebrokers");
kinds_in_both_scopes!(Class, "ServiceClass", "serviceclasses");
kinds_in_both_scopes!(Plan, "ServicePlan", "serviceplans");
namespaced_kind!(Instance, "ServiceInstance", "serviceinstances");
namespaced_kind!(Binding, "ServiceBinding", "servicebindings");
namespaced_kind!(Directory, "ServiceDirectory", "servicedirectories");
cluster_kind!(Template, "ClusterServiceTemplate", "clusterservicetemplates");
cluster_kind!(Policy, "ClusterServicePolicy", "clusterservicepolicies");
