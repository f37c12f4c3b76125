//! [`Observed`]: everything that a decision may depend on.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::properties::Changes;
use crate::record::{Failure, Record};
use crate::retry_policy::RetryPolicy;
use crate::time::{Expiry, Time};
use crate::workloads::{Pods, Rollouts};

#[derive(Clone, Debug)]
pub struct Observed<P> {
    pub now: Time,
    /// A random number between 0 and 1.
    pub jitter: f64,
    pub desired: Desired,
    pub record: Record<P>,
    /// `None` until [`crate::Step::Resolve`] has been carried out.
    pub resolved: Option<Resolved<P>>,
    /// `None` until [`crate::Step::ListPods`] has been carried out.
    pub pods: Option<Pods>,
    /// `None` until [`crate::Step::RestartWorkloads`] has been carried out, with this time.
    pub rollouts: Option<(Time, Rollouts)>,
    pub transient: TransientState<P>,
}

/// The object's spec and metadata, and what related objects and the controller's flags add to them.
#[derive(Clone, Debug)]
pub struct Desired {
    pub generation: i64,
    pub origin: Origin,
    pub deleting: bool,
    pub has_finalizer: bool,
    /// False if the spec was written while no webhook was registered.
    pub checked_by_webhook: bool,
    /// `spec.externalID` is empty, or is not the id that the broker was sent. The webhook allows neither.
    pub has_wrong_id: bool,
    /// The object or its broker has the annotation `paused`.
    pub paused: bool,
    /// The annotation `abandon` asks to finish a deletion without calling the broker.
    pub abandon: bool,
    pub retry_policy: RetryPolicy,
    /// Changes whenever the broker's spec, credentials or API version change. `None` while that is not known.
    pub broker_revision: Option<String>,
    /// A binding has the default.
    pub instance: DesiredInstance,
    /// An instance has `None`.
    pub binding: Option<DesiredBinding>,
}

/// Where `spec.externalID` came from, which decides what may be deleted at the broker without a user asking.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Origin {
    /// The webhook generated the id, so whatever the broker has under it belongs to this object.
    Generated,
    /// A user or the Go release chose the id, so it may name someone else's service.
    Supplied,
    /// The object was adopted or restored from a backup, so it takes over whatever the broker has under the id.
    Adopted,
}

#[derive(Clone, Debug, Default)]
pub struct DesiredInstance {
    /// `spec.deletionPolicy` is `Retain`.
    pub retain: bool,
    /// The webhook refuses to delete a protected instance, but the deletion of its CRD does not ask the webhook.
    pub protected: bool,
    /// A policy keeps the deleted instance at the broker until then.
    pub kept_until: Option<Time>,
    /// The annotation `undelete` asks to bring the deleted instance back.
    pub undelete: bool,
    pub has_bindings: bool,
    /// The controller is set to delete an instance's bindings along with it.
    pub cascading_deletion: bool,
    /// The changes that cause an update even though the spec has not changed, as a new value in a watched Secret does.
    pub watched_changes: Changes,
    pub revoke_annotation: Option<RevokeAnnotation>,
}

/// The state of the annotation `revoke`, with which an instance's owner deletes bindings in other namespaces.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RevokeAnnotation {
    /// It lists a binding that has yet to be deleted.
    Pending,
    /// All of the bindings that it lists are gone.
    Done,
}

#[derive(Clone, Debug)]
pub struct DesiredBinding {
    pub external_id: String,
    pub secret: SecretState,
    /// The Secret lacks its owner reference, or a label or annotation that it should have.
    pub secret_metadata_is_stale: bool,
    /// The Secret was written with other transforms, or another template, than the spec has now.
    pub secret_format_is_stale: bool,
    /// The broker can be asked for existing credentials again.
    pub retrievable: bool,
    pub rotate_requests: i64,
    pub rotate_every: Option<Duration>,
    /// How long superseded credentials keep working.
    pub keep_old: Duration,
    /// How much longer they keep working while a pod may hold them.
    pub wait_for_pods: Option<Duration>,
    pub restart_workloads: bool,
    pub revoke_requests: i64,
    /// The binding ids that a backup of the object would hold, joined with commas.
    pub annotated_ids: String,
}

impl DesiredBinding {
    /// Whether the Secret has the credentials of this binding id, in the form that the spec asks for.
    pub fn is_up_to_date(&self, binding_id: &str) -> bool {
        self.secret.contains(binding_id) && !self.secret_format_is_stale
    }
}

/// The Secret that has the binding's `secretName`.
#[derive(Clone, Debug, PartialEq)]
pub enum SecretState {
    Absent,
    /// It belongs to something other than this binding.
    NotOwned,
    /// It was written with the credentials of binding id `id`. `intact` is false if its data has been edited since.
    Owned {
        id: String,
        intact: bool,
        expiry: Expiry,
    },
}

impl SecretState {
    /// Whether the Secret has the credentials of this binding id, unedited.
    pub fn contains(&self, binding_id: &str) -> bool {
        matches!(self, SecretState::Owned { id, intact: true, .. } if id == binding_id)
    }
}

/// The result of looking up the class, the plan and the parameters. That takes reads, so it is done only on demand.
#[derive(Clone, Debug)]
pub struct Resolved<P> {
    /// The request that the spec asks for. It is `None` while something blocks it, such as a missing plan.
    pub request: Option<P>,
    /// Whether the in-progress operation's request can be rebuilt. Status lacks its secret values, which may have changed.
    pub can_resend: bool,
    /// The spec does not yet refer to the class and plan that were found.
    pub references_are_stale: bool,
}

/// What is kept in memory from one reconcile to the next. A restart loses it.
#[derive(Clone, Debug, PartialEq)]
pub struct TransientState<P> {
    /// The polling of the in-progress operation.
    pub poll: Option<PollState>,
    /// The polling of each asynchronous unbind of superseded credentials, by binding id.
    pub revocation_polls: BTreeMap<String, PollState>,
    /// The binding id of credentials that the broker has returned, and that are not yet in the Secret.
    pub pending_credentials: Option<String>,
    /// The broker does not return the credentials in use when they are fetched.
    pub unfetchable: bool,
    /// Something that the last attempt depended on has changed, so the next attempt skips its backoff.
    pub retry_now: bool,
    /// The stored record, and a newer one that could not be saved over it.
    pub(crate) unsaved: Option<Box<(Record<P>, Record<P>)>>,
}

impl<P> TransientState<P> {
    pub fn has_unsaved_record(&self) -> bool {
        self.unsaved.is_some()
    }
}

impl<P> Default for TransientState<P> {
    fn default() -> Self {
        Self {
            poll: None,
            revocation_polls: BTreeMap::new(),
            pending_credentials: None,
            unfetchable: false,
            retry_now: false,
            unsaved: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PollState {
    pub due: Time,
    /// The broker's description of the operation, or why the last poll failed.
    pub last: Result<String, Failure>,
    /// How many polls in a row have failed.
    pub errors: u32,
}

impl<P> Observed<P> {
    pub(crate) fn secret(&self) -> &SecretState {
        self.desired.binding.as_ref().map_or(&SecretState::Absent, |binding| &binding.secret)
    }

    /// Whether this is a restored binding that has not yet been Ready. None of its credentials are revoked until it has.
    pub(crate) fn is_being_restored(&self) -> bool {
        self.desired.origin == Origin::Adopted && self.record.credentials.issued.is_none()
    }

    /// When to revoke the credentials that a failed rotation may have created.
    pub(crate) fn revocation_of_unused(&self) -> Option<Time> {
        (!self.is_being_restored()).then_some(self.now)
    }
}
