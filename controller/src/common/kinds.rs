//! What the shared code needs to know of an instance or a binding.

use std::fmt::Debug;

use catalog_api::{Binding, BindingStatus, Instance, InstanceStatus, ParametersFrom, Progress, Reason, UserInfo};
use catalog_rules::admission::signature::Signed;
use catalog_rules::credentials;
use catalog_rules::parameters::{Source, SourceKind};
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cache::{Cached, IndexedKind};

pub trait ManagedKind: Signed + Cached + IndexedKind + Resource<DynamicType = ()> + DeserializeOwned + Debug {
    /// What the kind is called in messages.
    const NOUN: &'static str;
    const DELETED: Reason;
    const CAN_BE_ADOPTED: bool;

    fn external_id(&self) -> &str;
    fn user_info(&self) -> Option<&UserInfo>;
    fn parameters_from(&self) -> &[ParametersFrom];
    /// The Secrets that `addKeysFrom` names.
    fn copied_secrets(&self) -> Vec<SourceRef> {
        Vec::new()
    }
    /// The name of the Secret that the controller writes for it.
    fn own_secret(&self) -> Option<&str> {
        None
    }

    fn parameter_sources(&self) -> Vec<SourceRef> {
        let namespace = self.meta().namespace.as_deref().unwrap_or_default();
        let sources = self.parameters_from().iter().filter_map(Source::of);
        sources
            .map(|source| SourceRef { kind: source.kind, namespace: namespace.into(), name: source.name.into() })
            .collect()
    }
}

pub trait ManagedStatus: Clone + Debug + Default + PartialEq + Serialize {
    fn progress(&self) -> &Progress;
    fn progress_mut(&mut self) -> &mut Progress;
}

/// A Secret or ConfigMap that is read for an instance or binding.
pub struct SourceRef {
    pub kind: SourceKind,
    pub namespace: String,
    pub name: String,
}

impl SourceRef {
    pub fn status_key(&self) -> String {
        self.kind.status_key(&self.namespace, &self.name)
    }
}

impl From<credentials::Source> for SourceRef {
    fn from(credentials::Source { namespace, name }: credentials::Source) -> Self {
        Self { kind: SourceKind::Secret, namespace, name }
    }
}

impl ManagedKind for Instance {
    const NOUN: &'static str = "instance";
    const DELETED: Reason = Reason::DeprovisionedSuccessfully;
    const CAN_BE_ADOPTED: bool = true;

    fn external_id(&self) -> &str {
        &self.spec.external_id
    }
    fn user_info(&self) -> Option<&UserInfo> {
        self.spec.user_info.as_ref()
    }
    fn parameters_from(&self) -> &[ParametersFrom] {
        &self.spec.parameters_from
    }
}

impl ManagedStatus for InstanceStatus {
    fn progress(&self) -> &Progress {
        &self.progress
    }
    fn progress_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

impl ManagedKind for Binding {
    const NOUN: &'static str = "binding";
    const DELETED: Reason = Reason::UnboundSuccessfully;
    const CAN_BE_ADOPTED: bool = false;

    fn external_id(&self) -> &str {
        &self.spec.external_id
    }
    fn user_info(&self) -> Option<&UserInfo> {
        self.spec.user_info.as_ref()
    }
    fn parameters_from(&self) -> &[ParametersFrom] {
        &self.spec.parameters_from
    }
    fn copied_secrets(&self) -> Vec<SourceRef> {
        credentials::sources(self).into_iter().map(SourceRef::from).collect()
    }
    fn own_secret(&self) -> Option<&str> {
        Some(self.secret_name())
    }
}

impl ManagedStatus for BindingStatus {
    fn progress(&self) -> &Progress {
        &self.progress
    }
    fn progress_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}
