//! The steps that [`crate::decide`] can choose, and the responses that a broker can give.

use std::time::Duration;

use crate::properties::{Changes, Properties};
use crate::record::{Failure, OperationKind, Record};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum Step<P> {
    /// Look up the class, the plan and the parameters.
    Resolve,
    /// List the pods that use the Secret. An earlier list will do, unless it is from before this time.
    ListPods {
        not_before: Time,
    },
    /// Start the rollouts that may start now, of the workloads that have had none since `replaced`.
    RestartWorkloads {
        replaced: Time,
    },
    /// Replace the record in memory. It is saved with the next write of status.
    UpdateRecord(Record<P>),
    /// Generate a binding id, save a rotation to it in status, and send the bind.
    StartRotation(P),
    /// Save `write_ahead` in status, if there is one, and then call the broker.
    Call {
        call: Call<P>,
        write_ahead: Option<Record<P>>,
    },
    /// Write the pending credentials to the Secret.
    WriteSecret,
    DeleteSecret,
    Write(Write),
    RemoveFinalizer(DeletionOutcome),
    /// Save `state` in status, make the write `then`, and end the reconcile. The object is requeued when it or a
    /// dependency changes, or at `until`.
    Wait {
        state: State,
        until: Option<Time>,
        then: Option<Write>,
    },
}

/// The remaining writes to the cluster. None of them changes the record.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Write {
    AddFinalizer,
    /// Put back in the spec the id that the broker was sent or, if it was sent none, generate one.
    SetExternalId,
    /// Write the resolved class and plan into an instance's spec.
    SetReferences,
    /// Delete all of an instance's bindings.
    DeleteBindings,
    /// Delete the bindings that an instance's annotation `revoke` lists.
    RevokeBindings,
    RemoveRevokeAnnotation,
    /// Put a binding's ids in an annotation, because a backup does not include status.
    AnnotateBindingIds(Vec<String>),
    RepairSecretMetadata,
}

/// A request to a broker. `repeat` says that the broker may have received the same request before.
#[derive(Clone, Debug, PartialEq)]
pub enum Call<P> {
    /// `delete_was_required` is whether an earlier attempt may already have left something at the broker.
    Create {
        properties: P,
        repeat: bool,
        delete_was_required: bool,
    },
    Update {
        properties: P,
        changes: Changes,
        repeat: bool,
    },
    /// Bind under the new binding id `id`.
    Rotate {
        id: String,
        properties: P,
        repeat: bool,
    },
    OrphanMitigation,
    Delete,
    /// Unbind the superseded credentials with this binding id.
    Revoke(String),
    /// Poll the asynchronous unbind of the superseded credentials with this binding id.
    PollRevocation(String),
    /// Fetch the credentials in use.
    Fetch,
    /// Poll the in-progress operation. For a bind that has succeeded, also fetch the credentials.
    Poll(OperationKind),
}

impl<P: Properties> Call<P> {
    pub fn operation_kind(&self) -> OperationKind {
        match self {
            Call::Create { .. } => OperationKind::Create,
            Call::Update { .. } => OperationKind::Update,
            Call::Rotate { .. } => OperationKind::Rotate,
            Call::OrphanMitigation => OperationKind::OrphanMitigation,
            Call::Delete => OperationKind::Delete,
            Call::Revoke(_) | Call::PollRevocation(_) => OperationKind::Revoke,
            Call::Fetch => OperationKind::Fetch,
            Call::Poll(kind) => *kind,
        }
    }

    /// Whether this call deletes something whose creation failed, and that the broker may therefore never have had.
    pub fn is_cleanup(&self, record: &Record<P>) -> bool {
        match self {
            Call::OrphanMitigation => true,
            Call::Delete => record.accepted.is_none() && !record.is_polling(),
            Call::Revoke(id) => record.credentials.find_superseded(id).is_some_and(|superseded| superseded.bind_failed),
            _ => false,
        }
    }
}

/// What a broker's response means. `usable` and `repeatable` are its `instance_usable` and `update_repeatable`.
#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// The operation has succeeded. `existed` says that the resource may have been there before, and `credentials` that
    /// the response had credentials.
    Done { existed: bool, credentials: bool },
    /// 202: the operation is asynchronous, and has to be polled.
    Accepted { token: Option<String>, retry_after: Option<Duration> },
    /// A poll says that the operation is still running.
    InProgress { description: String, retry_after: Option<Duration> },
    /// A poll says that the operation has failed.
    Failed { failure: Failure, usable: bool, repeatable: bool },
    /// The broker does not have the resource. Only a 410 says so `for_certain`.
    Gone { for_certain: bool, failure: Failure },
    /// 409: the id exists with other attributes.
    Conflict(Failure),
    /// The broker did nothing, and would refuse the same request again.
    Refused { failure: Failure, usable: bool, repeatable: bool },
    /// The broker did nothing, and the same request may work later.
    TryLater { failure: Failure, retry_after: Option<Duration> },
    /// The broker may have acted, as after a timeout or a 500. `orphan` says that the specification asks for orphan
    /// mitigation.
    Unclear { failure: Failure, orphan: bool, usable: bool, repeatable: bool },
}

impl Response {
    /// Whether this response to a DELETE, or to its poll, says that the resource no longer exists.
    pub fn is_deleted(&self) -> bool {
        matches!(self, Response::Done { .. } | Response::Gone { for_certain: true, .. })
    }
}

/// The state that an object's conditions report.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum State {
    Ready,
    Paused,
    /// The request cannot be resolved, for example because its plan is missing.
    Blocked(OperationKind),
    /// A Secret with the binding's `secretName` belongs to something else.
    SecretNotOwned,
    /// The broker already has as many calls in flight as it may.
    WaitingForPermit(OperationKind),
    Calling(OperationKind),
    Polling(OperationKind),
    BackingOff(OperationKind),
    Refused(OperationKind),
    /// The instance is being deleted, and still has bindings.
    WaitingForBindings,
    /// The instance is being deleted, and its deletion delay has not passed.
    DeletionDelayed,
    /// The instance is being deleted, but is protected.
    Protected,
    /// A rotation waits until fewer superseded credentials are left to revoke.
    WaitingForRevocations,
}

/// Why the finalizer can be removed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum DeletionOutcome {
    /// No request that could have created something was sent.
    NeverSent,
    Deleted,
    Retained,
    Abandoned,
    /// A new object takes the service over.
    Undeleted,
    /// The broker never accepted a supplied id, so whatever it has under that id may be someone else's, and stays.
    NeverAccepted,
}
