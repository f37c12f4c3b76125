//! How an instance or binding is cached: as compressed JSON, beside the few facts that are read for many at once.

use std::marker::PhantomData;

use catalog_api::{
    AdmissionStatus, Aspect, Binding, BindingSpec, BindingStatus, Condition, ConditionType, Conditions, DeletionStatus,
    Instance, InstanceSpec, InstanceStatus, Object, Progress, Properties, Refusal, Retry, Scope, keys,
};
use catalog_runtime::{Compressed, Compressor, IndexKey};
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Of a larger object only the essentials are cached, and its reconcile reads it from the API server. So no object
/// takes more than a few kilobytes, whatever a user puts into it.
pub const MAX_CACHED_BYTES: usize = 16 << 10;
/// No class or plan has a longer name or id.
const MAX_NAME_BYTES: usize = catalog_osb::limits::IDENTIFIER_BYTES;

pub struct Compact<K> {
    pub version: Box<str>,
    pub summary: Summary,
    /// The length of the whole object as JSON.
    pub bytes: u32,
    index_keys: Box<[IndexKey]>,
    text: Compressed,
    kind: PhantomData<K>,
}

pub struct Summary {
    /// The hash of its uid.
    pub uid: IndexKey,
    pub state: State,
    /// It is being deleted, and the controller has removed its finalizer.
    pub is_finalized: bool,
    /// Deleting it has to call the broker.
    pub exists_at_broker: bool,
    /// On a binding that has been sent: the hash of its instance's id.
    pub instance_id: Option<IndexKey>,
    /// On an instance that its broker may have: a hash that is the same for all instances with the same plans.
    pub plans_at_broker: Option<IndexKey>,
    /// When its oldest unfinished operation began.
    pub busy_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Eq, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Ready,
    Progressing,
    Stalled,
    Deleting,
}

impl State {
    pub fn of(is_deleting: bool, conditions: &Conditions) -> Self {
        match is_deleting {
            true => Self::Deleting,
            false if conditions.holds(ConditionType::Stalled) => Self::Stalled,
            false if conditions.is_ready() => Self::Ready,
            false => Self::Progressing,
        }
    }
}

pub trait Compactable: Serialize + DeserializeOwned {
    fn summary(&self) -> Summary;
    /// A copy with only the fields that the reconciles of other objects read.
    fn essentials(&self) -> Self;
}

impl<K: Compactable + kube::Resource> Compact<K> {
    pub fn new(object: &K, index_keys: &[IndexKey], compressor: &mut Compressor) -> Self {
        let json = |object: &K| serde_json::to_vec(object).expect("an object is JSON");
        let whole = json(object);
        let bytes = whole.len();
        Self {
            version: object.meta().resource_version.as_deref().unwrap_or_default().into(),
            summary: object.summary(),
            bytes: bytes.try_into().unwrap_or(u32::MAX),
            index_keys: index_keys.into(),
            text: compressor.compress(&if bytes > MAX_CACHED_BYTES { json(&object.essentials()) } else { whole }),
            kind: PhantomData,
        }
    }

    /// The whole object if [`Self::is_whole`], and otherwise its essentials.
    pub fn parse(&self) -> K {
        serde_json::from_slice(&self.text.text()).expect("the text was written from an object")
    }
}

impl<K> Compact<K> {
    pub fn is_whole(&self) -> bool {
        self.bytes as usize <= MAX_CACHED_BYTES
    }

    pub fn index_keys(&self) -> &[IndexKey] {
        &self.index_keys
    }
}

impl Compactable for Instance {
    fn summary(&self) -> Summary {
        let (spec, progress) = (&self.spec, &self.status.progress);
        let accepted = progress.external_properties.as_ref().filter(|_| self.is_provisioned());
        let sent = [accepted, progress.in_progress_properties.as_ref()].map(|sent| sent.map(|sent| sent.plan_id()));
        let unclear = self.status.unconfirmed.contains(&Aspect::Plan).then(|| Scope::BOTH.map(|it| spec.plan_ref(it)));
        let class = (Scope::BOTH.map(|scope| spec.class_ref(scope)), progress.target.as_ref().map(|it| &it.service_id));
        Summary {
            plans_at_broker: (sent != [None; 2] || unclear.is_some()).then(|| IndexKey::of((class, sent, unclear))),
            ..summary(self, progress, self.status.deprovision_status)
        }
    }

    fn essentials(&self) -> Self {
        let own = &self.spec;
        let mut spec = InstanceSpec {
            external_id: short(&own.external_id),
            broker_name: short(&own.broker_name),
            shared_with: own.shared_with.clone(),
            shared_binding_parameters: own.shared_binding_parameters.clone(),
            ..InstanceSpec::default()
        };
        own.class_choice().inspect(|class| spec.choose_class(class.scope, class.style, &short(class.value)));
        own.plan_choice().inspect(|plan| spec.choose_plan(plan.scope, plan.style, &short(plan.value)));
        for scope in Scope::BOTH {
            spec.set_class_ref(scope, own.class_ref(scope).map(short).as_deref());
            spec.set_plan_ref(scope, own.plan_ref(scope).map(short).as_deref());
        }
        let status = InstanceStatus {
            progress: essential_progress(&self.status.progress),
            provision_status: self.status.provision_status,
            unusable: self.status.unusable,
            unconfirmed: self.status.unconfirmed.clone(),
            ..InstanceStatus::default()
        };
        Self { metadata: essential_metadata(self), spec, status }
    }
}

impl Compactable for Binding {
    fn summary(&self) -> Summary {
        let common = summary(self, &self.status.progress, self.status.unbind_status);
        let unbinds =
            self.status.credentials.retired.iter().filter_map(|old| Some(old.operation_start_time.as_ref()?.0));
        Summary {
            instance_id: self.status.progress.target.as_ref().map(|target| IndexKey::of(&target.instance_id)),
            busy_since: unbinds.chain(common.busy_since).min(),
            ..common
        }
    }

    fn essentials(&self) -> Self {
        let spec = BindingSpec {
            instance_ref: self.spec.instance_ref.clone(),
            secret_name: short(&self.spec.secret_name),
            ..BindingSpec::default()
        };
        let status = BindingStatus { progress: essential_progress(&self.status.progress), ..BindingStatus::default() };
        Self { metadata: essential_metadata(self), spec, status }
    }
}

fn summary<Spec, Status>(object: &Object<Spec, Status>, progress: &Progress, deletion: DeletionStatus) -> Summary {
    let retries = progress.retry.iter().flat_map(|retry| &retry.since);
    Summary {
        uid: IndexKey::of(&object.metadata.uid),
        state: State::of(object.is_deleting(), &progress.conditions),
        is_finalized: object.is_deleting() && !object.has_finalizer(),
        exists_at_broker: deletion == DeletionStatus::Required,
        instance_id: None,
        plans_at_broker: None,
        busy_since: progress.operation_start_time.iter().chain(retries).map(|start| start.0).min(),
    }
}

/// A name that is too long to be valid is cut, and stays too long.
fn short(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES + 1)].to_owned()
}

fn essential_metadata<Spec, Status>(object: &Object<Spec, Status>) -> ObjectMeta {
    let own = &object.metadata;
    ObjectMeta {
        name: own.name.clone(),
        namespace: own.namespace.clone(),
        uid: own.uid.clone(),
        creation_timestamp: own.creation_timestamp.clone(),
        deletion_timestamp: own.deletion_timestamp.clone(),
        finalizers: object.has_finalizer().then(|| vec![keys::FINALIZER.into()]),
        annotations: object.is_annotated(keys::PAUSED).then(|| [(keys::PAUSED.into(), "true".into())].into()),
        ..ObjectMeta::default()
    }
}

fn essential_progress(own: &Progress) -> Progress {
    let state = |of: &Condition| Condition { type_: of.type_.clone(), status: of.status, ..Condition::default() };
    let plan = |accepted: &Properties| Properties {
        cluster_service_plan_external_id: accepted.cluster_service_plan_external_id.clone(),
        service_plan_external_id: accepted.service_plan_external_id.clone(),
        cluster_service_plan_external_name: accepted.cluster_service_plan_external_name.clone(),
        service_plan_external_name: accepted.service_plan_external_name.clone(),
        ..Properties::default()
    };
    let sent_id = |of: &AdmissionStatus| AdmissionStatus { external_id: of.external_id.clone(), ..Default::default() };
    Progress {
        conditions: Conditions(own.conditions.0.iter().map(state).collect()),
        observed_generation: own.observed_generation,
        reconciled_generation: own.reconciled_generation,
        current_operation: own.current_operation,
        async_op_in_progress: own.async_op_in_progress,
        target: own.target.clone(),
        external_properties: own.external_properties.as_deref().map(plan).map(Box::new),
        in_progress_properties: own.in_progress_properties.as_deref().map(plan).map(Box::new),
        retry: own.retry.as_ref().map(|_| Retry::default()),
        refusal: own.refusal.as_ref().map(|_| Refusal::default()),
        admission: own.admission.as_deref().map(sent_id).map(Box::new),
        ..Progress::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn instance(padding: usize) -> Instance {
        let parameters = json!({"list": vec![json!({"a": 0}); padding]});
        let accepted = json!({"clusterServicePlanExternalID": "small", "parameters": parameters});
        serde_json::from_value(json!({
            "metadata": {"namespace": "shop", "name": "db", "resourceVersion": "7", "labels": {"a": "b"}},
            "spec": {"externalID": "id", "parameters": parameters, "sharedWith": {}, "serviceClassName": "c".repeat(padding)},
            "status": {"provisionStatus": "Provisioned", "deprovisionStatus": "Required", "externalProperties": accepted},
        }))
        .unwrap()
    }

    #[test]
    fn a_small_object_is_cached_whole_and_of_a_large_one_what_a_binding_reads() {
        let compact = |object| Compact::new(&object, &[], &mut Compressor::default());
        assert_eq!(compact(instance(10)).parse(), instance(10));

        let large = compact(instance(50_000));
        assert!(!large.is_whole() && large.summary.exists_at_broker && large.text.text().len() < 2048);
        let essentials = large.parse();
        assert!(essentials.is_provisioned() && essentials.spec.shared_with.is_some());
        assert_eq!(essentials.status.progress.external_properties.unwrap().plan_id(), "small");
    }
}
