//! ServiceInstance.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

use crate::values::{is_default, null_as_default};
use crate::{
    ApprovalStatus, DeletionStatus, GoDuration, JsonObject, LabelSelector, MaintenanceInfo, NameRef, Object,
    ParametersFrom, Progress, RawObject, Scope, Time, UserInfo,
};

pub type Instance = Object<InstanceSpec, InstanceStatus>;

/// What to order. Name one class, and its plan in the same style; the plan may be left out if the class has a default.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceSpec {
    /// A ClusterServiceClass, by the name that the marketplace shows. Immutable once a broker has been called.
    pub cluster_service_class_external_name: String,
    /// A ClusterServicePlan, by the name that the marketplace shows.
    pub cluster_service_plan_external_name: String,
    /// A ClusterServiceClass, by its id in the broker's catalog. Immutable once a broker has been called.
    #[serde(rename = "clusterServiceClassExternalID")]
    pub cluster_service_class_external_id: String,
    /// A ClusterServicePlan, by its id in the broker's catalog.
    #[serde(rename = "clusterServicePlanExternalID")]
    pub cluster_service_plan_external_id: String,
    /// A ClusterServiceClass, by its object name. Immutable once a broker has been called.
    pub cluster_service_class_name: String,
    /// A ClusterServicePlan, by its object name.
    pub cluster_service_plan_name: String,
    /// A ServiceClass in this namespace, by the name that the marketplace shows. Immutable once a broker has been called.
    pub service_class_external_name: String,
    /// A ServicePlan in this namespace, by the name that the marketplace shows.
    pub service_plan_external_name: String,
    /// A ServiceClass in this namespace, by its id in the broker's catalog. Immutable once a broker has been called.
    #[serde(rename = "serviceClassExternalID")]
    pub service_class_external_id: String,
    /// A ServicePlan in this namespace, by its id in the broker's catalog.
    #[serde(rename = "servicePlanExternalID")]
    pub service_plan_external_id: String,
    /// A ServiceClass in this namespace, by its object name. Immutable once a broker has been called.
    pub service_class_name: String,
    /// A ServicePlan in this namespace, by its object name.
    pub service_plan_name: String,
    /// The broker to use if several offer the class. Set by the webhook otherwise. Immutable after the first broker
    /// call.
    pub broker_name: String,
    /// The resolved ClusterServiceClass. Set automatically.
    pub cluster_service_class_ref: Option<NameRef>,
    /// The resolved ClusterServicePlan. Set automatically.
    pub cluster_service_plan_ref: Option<NameRef>,
    /// The resolved ServiceClass. Set automatically.
    pub service_class_ref: Option<NameRef>,
    /// The resolved ServicePlan. Set automatically.
    pub service_plan_ref: Option<NameRef>,
    /// Parameters for the broker; "kubectl catalog explain CLASS PLAN" lists them. Put secret ones in parametersFrom.
    pub parameters: Option<RawObject>,
    /// More parameters, from Secrets and ConfigMaps. A key may be given only once.
    #[serde(deserialize_with = "null_as_default")]
    pub parameters_from: Vec<ParametersFrom>,
    /// Update the instance when a source in parametersFrom changes.
    pub watch_parameters_from_changes: bool,
    /// The instance's id at the broker. Generated if left out. Immutable once a broker has been called.
    #[serde(rename = "externalID")]
    pub external_id: String,
    /// The user who last changed the spec. Set by the webhook.
    pub user_info: Option<UserInfo>,
    /// Increment it to send the parameters again, or to retry after the broker rejected the request.
    pub update_requests: i64,
    /// Delete (the default) deprovisions the service when this object is deleted; Retain leaves it at the broker.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Automatic upgrades to each new maintenance version of the plan; Manual (the default) waits for maintenanceInfo.
    pub upgrade_policy: Option<UpgradePolicy>,
    /// Set its version to status.upgradeAvailable's to upgrade.
    pub maintenance_info: Option<MaintenanceInfo>,
    /// Namespaces with these labels may bind to this instance.
    pub shared_with: Option<LabelSelector>,
    /// If set, bindings from other namespaces are sent with exactly these parameters. Those namespaces can read them.
    pub shared_binding_parameters: Option<RawObject>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum UpgradePolicy {
    Manual,
    Automatic,
}

/// The three ways to name a class or plan.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Style {
    ExternalName,
    ExternalId,
    ObjectName,
}

impl Style {
    pub const ALL: [Style; 3] = [Style::ExternalName, Style::ExternalId, Style::ObjectName];
}

/// A class or plan field that is set.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Choice<'a> {
    pub scope: Scope,
    pub style: Style,
    /// The field's name in the spec.
    pub field: &'static str,
    pub value: &'a str,
}

/// Generates the accessors for the six fields that can name a class (or a plan).
macro_rules! choice_fields {
    ($choices:ident, $field_name:ident, $set:ident: $($scope:ident $style:ident $field:ident $name:literal,)*) => {
        /// The fields that are set. A valid spec has at most one.
        pub fn $choices(&self) -> impl Iterator<Item = Choice<'_>> {
            [$(Choice { scope: Scope::$scope, style: Style::$style, field: $name, value: &self.$field }),*]
                .into_iter()
                .filter(|choice| !choice.value.is_empty())
        }

        pub fn $field_name(scope: Scope, style: Style) -> &'static str {
            match (scope, style) {
                $((Scope::$scope, Style::$style) => $name,)*
            }
        }

        /// Sets one field and clears the other five.
        pub fn $set(&mut self, scope: Scope, style: Style, value: &str) {
            $(self.$field = if (scope, style) == (Scope::$scope, Style::$style) { value } else { "" }.into();)*
        }
    };
}

impl InstanceSpec {
    choice_fields!(class_choices, class_field, choose_class:
        Cluster ExternalName cluster_service_class_external_name "clusterServiceClassExternalName",
        Cluster ExternalId cluster_service_class_external_id "clusterServiceClassExternalID",
        Cluster ObjectName cluster_service_class_name "clusterServiceClassName",
        Namespaced ExternalName service_class_external_name "serviceClassExternalName",
        Namespaced ExternalId service_class_external_id "serviceClassExternalID",
        Namespaced ObjectName service_class_name "serviceClassName",
    );
    choice_fields!(plan_choices, plan_field, choose_plan:
        Cluster ExternalName cluster_service_plan_external_name "clusterServicePlanExternalName",
        Cluster ExternalId cluster_service_plan_external_id "clusterServicePlanExternalID",
        Cluster ObjectName cluster_service_plan_name "clusterServicePlanName",
        Namespaced ExternalName service_plan_external_name "servicePlanExternalName",
        Namespaced ExternalId service_plan_external_id "servicePlanExternalID",
        Namespaced ObjectName service_plan_name "servicePlanName",
    );

    pub fn class_choice(&self) -> Option<Choice<'_>> {
        self.class_choices().next()
    }

    pub fn plan_choice(&self) -> Option<Choice<'_>> {
        self.plan_choices().next()
    }

    pub fn class_ref(&self, scope: Scope) -> Option<&str> {
        name_in(scope.pick(&self.cluster_service_class_ref, &self.service_class_ref))
    }

    pub fn plan_ref(&self, scope: Scope) -> Option<&str> {
        name_in(scope.pick(&self.cluster_service_plan_ref, &self.service_plan_ref))
    }

    pub fn set_class_ref(&mut self, scope: Scope, name: Option<&str>) {
        *scope.pick(&mut self.cluster_service_class_ref, &mut self.service_class_ref) = name.map(NameRef::new);
    }

    pub fn set_plan_ref(&mut self, scope: Scope, name: Option<&str>) {
        *scope.pick(&mut self.cluster_service_plan_ref, &mut self.service_plan_ref) = name.map(NameRef::new);
    }
}

fn name_in(reference: &Option<NameRef>) -> Option<&str> {
    reference.as_ref().map(|reference| reference.name.as_str()).filter(|name| !name.is_empty())
}

/// The observed state at the broker, and the operation in progress.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceStatus {
    #[serde(flatten)]
    pub progress: Progress,
    /// Provisioned once the broker has created the service.
    pub provision_status: ProvisionStatus,
    /// Required if deleting this object has to call the broker.
    pub deprovision_status: DeletionStatus,
    /// The broker's web page for this instance.
    #[serde(rename = "dashboardURL")]
    pub dashboard_url: Option<String>,
    /// The defaults of class and plan, as they were at the time of provisioning.
    pub default_provision_parameters: Option<JsonObject>,
    /// The class's kind, and the class as the spec names it.
    pub user_specified_class_name: String,
    /// The plan as the spec names it.
    pub user_specified_plan_name: String,
    /// What an update with an unknown outcome may have changed. The next update always sends it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Aspect>,
    /// The broker reported instance_usable: false. New bindings wait until an update succeeds.
    #[serde(skip_serializing_if = "is_default")]
    pub unusable: bool,
    /// The plan's maintenance version, if it differs from the instance's.
    pub upgrade_available: Option<MaintenanceInfo>,
    /// Bindings to this instance from other namespaces: at most 500, those without consent first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_bindings: Vec<SharedBinding>,
    /// What the service is made of, as of the broker's last operation. The broker of templates reports it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<InstanceResource>,
    /// The last request that a policy required an approval for.
    pub approval: Option<Box<ApprovalStatus>>,
    /// The deletion delay that a policy gives the instance.
    pub deletion_delay: Option<DeletionDelay>,
    /// On a deleted instance under a deletion delay: until when the service is kept at the broker.
    pub kept_until: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeletionDelay {
    /// How long the service is kept after the instance is deleted.
    pub duration: GoDuration,
    /// Set once no policy asks for this much: the delay applies only to a deletion before this time.
    pub applies_until: Option<Time>,
}

impl DeletionDelay {
    pub fn of_deletion_at(&self, time: jiff::Timestamp) -> Option<std::time::Duration> {
        self.duration.get().filter(|_| self.applies_until.as_ref().is_none_or(|until| time <= until.0))
    }
}

#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct InstanceResource {
    /// Kind of the object.
    pub kind: String,
    /// Namespace of the object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Name of the object. It is empty until the object can be rendered.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Ready, Waiting, Failed, Deleting, or Pending while it waits for another resource.
    pub state: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum ProvisionStatus {
    #[default]
    #[serde(rename = "")]
    Unset,
    Provisioned,
    NotProvisioned,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Aspect {
    Plan,
    Parameters,
    Maintenance,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(default)]
pub struct SharedBinding {
    /// Namespace of the binding.
    pub namespace: String,
    /// Name of the binding.
    pub name: String,
    /// Whether sharedWith still selects that namespace.
    pub consented: bool,
}

impl Instance {
    /// Whether admission refuses to delete it.
    pub fn is_protected(&self) -> bool {
        self.label(crate::keys::PROTECTED) == Some("true")
    }

    pub fn is_provisioned(&self) -> bool {
        self.status.is_provisioned()
    }
}

impl InstanceStatus {
    /// Whether the service exists at the broker. Early Go releases recorded only a reconciled generation.
    pub fn is_provisioned(&self) -> bool {
        let progress = &self.progress;
        let is_oldest_format =
            progress.observed_generation.unwrap_or_default() == 0 && progress.reconciled_generation > 0;
        match self.provision_status {
            ProvisionStatus::Provisioned => true,
            ProvisionStatus::NotProvisioned => false,
            ProvisionStatus::Unset => is_oldest_format && !progress.conditions.holds(crate::ConditionType::Failed),
        }
    }
}
