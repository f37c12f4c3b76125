//! What admins set on a class or plan.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::apply;

use super::{ClassSpec, OfferingStatus, PlanSpec};
use crate::values::is_default;
use crate::{JsonObject, LabelSelector, Object, keys};

/// The labels that repeat fields of the spec are written by the controller.
const DERIVED_LABEL_PREFIX: &str = "servicecatalog.k8s.io/spec.";

#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdminSettings {
    /// Its spec.defaultProvisionParameters.
    pub default_provision_parameters: Option<JsonObject>,
    /// Its spec.namespaceSelector.
    pub namespace_selector: Option<LabelSelector>,
    /// Its labels, without those that the controller writes.
    pub labels: BTreeMap<String, String>,
    /// Its annotations, without kubectl's copy of the manifest.
    pub annotations: BTreeMap<String, String>,
}

impl AdminSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The fields of a class's or plan's spec that belong to admins.
pub trait AdminFields {
    fn admin_fields(&self) -> (&Option<JsonObject>, &Option<LabelSelector>);
    fn admin_fields_mut(&mut self) -> (&mut Option<JsonObject>, &mut Option<LabelSelector>);
}

macro_rules! admin_fields {
    ($($spec:ty),*) => {
        $(impl AdminFields for $spec {
            fn admin_fields(&self) -> (&Option<JsonObject>, &Option<LabelSelector>) {
                (&self.default_provision_parameters, &self.namespace_selector)
            }

            fn admin_fields_mut(&mut self) -> (&mut Option<JsonObject>, &mut Option<LabelSelector>) {
                (&mut self.default_provision_parameters, &mut self.namespace_selector)
            }
        })*
    };
}
admin_fields!(ClassSpec, PlanSpec);

impl<Spec: AdminFields> Object<Spec, OfferingStatus> {
    pub fn admin_settings(&self) -> AdminSettings {
        let (defaults, selector) = self.spec.admin_fields();
        let labels = self.metadata.labels.iter().flatten().filter(|(key, _)| !key.starts_with(DERIVED_LABEL_PREFIX));
        let annotations = self.metadata.annotations.iter().flatten().filter(|(key, _)| *key != keys::LAST_APPLIED);
        let cloned = |(key, value): (&String, &String)| (key.clone(), value.clone());
        AdminSettings {
            default_provision_parameters: defaults.clone(),
            namespace_selector: selector.clone(),
            labels: labels.map(cloned).collect(),
            annotations: annotations.map(cloned).collect(),
        }
    }

    /// Sets what `settings` has, and removes nothing.
    pub fn add_admin_settings(&mut self, settings: &AdminSettings) {
        let (defaults, selector) = self.spec.admin_fields_mut();
        *defaults = settings.default_provision_parameters.clone().or(defaults.take());
        *selector = settings.namespace_selector.clone().or(selector.take());
        for (own, added) in
            [(&mut self.metadata.labels, &settings.labels), (&mut self.metadata.annotations, &settings.annotations)]
        {
            if !added.is_empty() {
                own.get_or_insert_default().extend(added.clone());
            }
        }
    }
}
