//! A model API server with one instance or binding, its Secret, and the objects that it depends on.

use std::time::Duration;

use catalog_lifecycle::{Changes, Origin, Properties, SecretState, State, Time};

use crate::environment::Status;
use crate::workloads::Workloads;

/// The object's `spec.externalID`, except while a write that bypassed the webhook has left another there.
pub const EXTERNAL_ID: &str = "external-id";
pub const KEEP_OLD: Duration = Duration::from_secs(30);

/// The body of a provision, update or bind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Body {
    pub plan: u8,
    pub inline_parameter: u8,
    /// It comes from `parametersFrom`, so it changes with no new generation, and status cannot give it back.
    pub secret_parameter: u8,
    /// `spec.updateRequests` or `spec.rotateRequests`.
    pub requests: i64,
}

impl Body {
    pub fn is_same_service(&self, other: &Body) -> bool {
        Body { requests: other.requests, ..*self } == *other
    }
}

impl Properties for Body {
    fn changes_to(&self, other: &Self) -> Changes {
        let parameters = Body { plan: other.plan, ..*self } != *other;
        Changes { plan: self.plan != other.plan, parameters, maintenance: false }
    }

    fn requests(&self) -> i64 {
        self.requests
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub resource_version: usize,
    pub generation: i64,
    pub origin: Origin,
    pub checked_by_webhook: bool,
    pub has_finalizer: bool,
    pub deleting: bool,
    pub paused: bool,
    pub abandon: bool,
    pub protected: bool,
    /// The end of the deletion delay.
    pub kept_until: Option<Time>,
    pub undelete: bool,
    pub has_revoke_annotation: bool,
    pub annotated_ids: Vec<String>,
    pub spec: Spec,
    /// What the conditions report.
    pub state: Option<State>,
    /// The rest of status, which only the controller can read.
    pub status: Status,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Spec {
    pub external_id: &'static str,
    pub plan: u8,
    /// The plan that the spec's resolved reference names.
    pub plan_reference: Option<u8>,
    pub inline_parameter: u8,
    pub requests: i64,
    pub retain: bool,
    pub watches_parameters: bool,
    pub rotate_every: Option<Duration>,
    pub revoke_requests: i64,
    /// It stands for the transforms and the template.
    pub secret_format: u8,
}

#[derive(Clone, Debug)]
pub struct Secret {
    /// It also rises when the Secret is deleted.
    pub resource_version: usize,
    pub content: SecretState,
    pub metadata_is_stale: bool,
    pub format: u8,
}

impl Secret {
    pub fn replace(&mut self, content: SecretState) {
        *self = Secret {
            resource_version: self.resource_version + 1,
            content,
            metadata_is_stale: false,
            format: self.format,
        };
    }

    pub fn set_metadata_is_stale(&mut self, is_stale: bool) {
        self.resource_version += 1;
        self.metadata_is_stale = is_stale;
    }

    /// The binding id of the credentials in it, unless they have been edited.
    pub fn intact_id(&self) -> Option<&str> {
        match &self.content {
            SecretState::Owned { id, intact: true, .. } => Some(id),
            _ => None,
        }
    }
}

pub struct Cluster {
    pub is_binding: bool,
    /// Every version of the object, indexed by resourceVersion.
    pub versions: Vec<Object>,
    pub is_gone: bool,
    pub secret: Secret,
    pub workloads: Workloads,
    pub secret_parameter: u8,
    /// Something that a request needs is missing, such as a source of parameters.
    pub dependency_is_missing: bool,
    /// The instance has bindings in its own namespace.
    pub has_local_bindings: bool,
    /// The instance has a binding in another namespace, which is what the annotation `revoke` lists.
    pub has_shared_binding: bool,
    pub cascading_deletion: bool,
    pub broker_revision: u32,
}

impl Cluster {
    pub fn object(&self) -> &Object {
        self.versions.last().expect("an object has a version")
    }

    pub fn has_bindings(&self) -> bool {
        self.has_local_bindings || self.has_shared_binding
    }

    /// The request that this spec asks for.
    pub fn body_for(&self, spec: &Spec) -> Body {
        let Spec { plan, inline_parameter, requests, .. } = *spec;
        Body { plan, inline_parameter, secret_parameter: self.secret_parameter, requests }
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Object)) {
        let mut object = self.object().clone();
        object.resource_version += 1;
        change(&mut object);
        self.is_gone |= object.deleting && !object.has_finalizer;
        self.versions.push(object);
    }

    pub fn update_spec(&mut self, change: impl FnOnce(&mut Spec)) {
        self.update(|object| {
            object.generation += 1;
            change(&mut object.spec);
        });
    }

    pub fn delete(&mut self) {
        if !self.object().deleting {
            self.update(|object| (object.generation, object.deleting) = (object.generation + 1, true));
        }
    }
}
