//! An instance in the state machine's terms.

use catalog_api::{
    Aspect, Class, DeletionPolicy, Instance, InstanceStatus, MaintenanceInfo, Properties, SigningKey, UpgradePolicy,
    keys,
};
use catalog_lifecycle::{Changes, DesiredInstance, Record};
use catalog_osb::ApiVersion;
use catalog_rules::offerings::Offerings;
use catalog_rules::parameters::Parameters;

use crate::Request;
use crate::record::{self, KindSpecific};

/// `status` is the instance's own, or that with what the Go release left out of it.
pub fn record(instance: &Instance, status: &InstanceStatus, checksum_key: &SigningKey) -> Record<Request> {
    let own = KindSpecific {
        generation: instance.generation(),
        deleting: instance.is_deleting(),
        exists: instance.is_provisioned(),
        deletion: status.deprovision_status,
        operation_id: None,
        checksum_key,
    };
    let has = |aspect| status.unconfirmed.contains(&aspect);
    let unconfirmed =
        Changes { plan: has(Aspect::Plan), parameters: has(Aspect::Parameters), maintenance: has(Aspect::Maintenance) };
    Record { unconfirmed, unusable: status.unusable, ..record::read(&status.progress, &own) }
}

/// What the object itself asks for. Its bindings, the policies and the controller's flags add the rest.
pub fn desired(instance: &Instance, has_upgrade: bool) -> DesiredInstance {
    let spec = &instance.spec;
    DesiredInstance {
        retain: spec.deletion_policy == Some(DeletionPolicy::Retain),
        protected: instance.is_protected(),
        undelete: instance.is_annotated(keys::UNDELETE),
        watched_changes: Changes {
            parameters: spec.watch_parameters_from_changes && !spec.parameters_from.is_empty(),
            maintenance: spec.upgrade_policy == Some(UpgradePolicy::Automatic) && has_upgrade,
            plan: false,
        },
        ..DesiredInstance::default()
    }
}

/// The maintenance version of the plan that the broker has accepted, if the instance runs another.
pub fn upgrade_available(
    offerings: &Offerings,
    class: &Class,
    accepted: &Properties,
    api_version: ApiVersion,
) -> Option<MaintenanceInfo> {
    let offered = offerings.plan_by_id(class, accepted.plan_id())?.spec.maintenance_info.as_ref()?;
    let is_new = offered.version != accepted.maintenance_version && !offered.version.is_empty();
    (is_new && api_version.has_maintenance_info()).then(|| offered.clone())
}

/// Whether an update has the field `parameters`. A forced update of an instance that never had any must not read as
/// "remove them all".
pub fn sends_parameters(
    changes: Changes,
    previous: &Properties,
    parameters: &Parameters,
    is_unconfirmed: bool,
) -> bool {
    changes.parameters && !(parameters.values.is_empty() && previous.parameter_checksum.is_empty() && !is_unconfirmed)
}

/// The `maintenance_info.version` of an update, if it has one.
pub fn sent_version(changes: Changes, properties: &Properties) -> Option<&str> {
    Some(&*properties.maintenance_version)
        .filter(|version| !version.is_empty() && (changes.maintenance || changes.plan))
}
