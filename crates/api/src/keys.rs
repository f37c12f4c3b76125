//! Finalizers, annotations and labels. The hashed labels are in [`crate::names`].

/// On brokers, instances, bindings and templates.
pub const FINALIZER: &str = "kubernetes-incubator/service-catalog";
/// On a broker's auth Secret, so that deleting a namespace does not delete the Secret before the last deprovision.
pub const AUTH_SECRET_FINALIZER: &str = "servicecatalog.k8s.io/broker-auth";

/// Label: admission refuses to delete the instance or namespace.
pub const PROTECTED: &str = "servicecatalog.k8s.io/protected";

/// Where `spec.externalID` came from; see [`crate::Origin`].
pub const ORIGIN: &str = "servicecatalog.k8s.io/external-id-origin";
/// The webhook's signature, by which the controller knows that the object was checked at admission.
pub const SIGNATURE: &str = "servicecatalog.k8s.io/admission-signature";
/// Asks the webhook to check the whole object against the permissions of whoever sets it. It is never stored.
pub const AUTHORIZE: &str = "servicecatalog.k8s.io/authorize";
/// Adopt the instance or binding that exists at the broker under `spec.externalID`.
pub const ADOPT: &str = "servicecatalog.k8s.io/adopt";
/// Finish a deletion without the broker.
pub const ABANDON: &str = "servicecatalog.k8s.io/abandon";
/// Make no broker calls for this object, or for any object of this broker.
pub const PAUSED: &str = "servicecatalog.k8s.io/paused";
/// On a plan: the one to use when an instance names none.
pub const DEFAULT_PLAN: &str = "servicecatalog.k8s.io/default-plan";
/// On an instance: `namespace/name` of bindings to delete once it is no longer shared with them, separated by commas.
pub const REVOKE: &str = "servicecatalog.k8s.io/revoke";
/// On a class: `true` or `false`, in place of `shareable` in its broker's metadata.
pub const SHAREABLE: &str = "servicecatalog.k8s.io/shareable";
/// On an instance: asks the webhook to sign a [`crate::Decision`]. It is never stored.
pub const DECIDE: &str = "servicecatalog.k8s.io/decide";
/// On an instance: the last [`crate::SignedDecision`]. Only the webhook writes it.
pub const DECISION: &str = "servicecatalog.k8s.io/decision";
/// On an instance that is being deleted: bring it back.
pub const UNDELETE: &str = "servicecatalog.k8s.io/undelete";
/// On an instance that is being deleted: end its deletion delay. The webhook replaces the value with a signature.
pub const DELETE_NOW: &str = "servicecatalog.k8s.io/delete-now";
/// Label on the Secret of an [`crate::Undeletion`]: the instance's namespace.
pub const UNDELETION: &str = "servicecatalog.k8s.io/undeletion";
/// On the Secret of an [`crate::Undeletion`]: the name that the instance comes back under.
pub const UNDELETION_NAME: &str = "servicecatalog.k8s.io/instance";
/// On the Secret of an [`crate::Undeletion`]: the instance's broker, as `name` or `namespace/name`.
pub const UNDELETION_BROKER: &str = "servicecatalog.k8s.io/broker";
/// On a binding: the last rotation of many bindings that it was part of, by which a rerun knows where to go on.
pub const ROTATION_BATCH: &str = "servicecatalog.k8s.io/rotation-batch";
/// On a rotated binding: its ids at the broker, separated by commas, the one in use first. They are kept in an
/// annotation because a restore from a backup loses the status.
pub const CREDENTIAL_IDS: &str = "servicecatalog.k8s.io/credential-ids";
/// On a binding whose template or transforms were edited: the value of [`SECRET_FORMAT`] for a Secret that lacks it.
pub const FIRST_SECRET_FORMAT: &str = "servicecatalog.k8s.io/first-secret-format";

/// On a workload's pod template: when the controller restarted it.
pub const RESTARTED_AT: &str = "servicecatalog.k8s.io/restartedAt";

/// On a binding's Secret: which template and transforms it was written with.
pub const SECRET_FORMAT: &str = "servicecatalog.k8s.io/format";
/// On a binding's Secret: the binding's `spec.externalID`, by which a restored binding reclaims it.
pub const SECRET_BINDING: &str = "servicecatalog.k8s.io/binding-id";
/// On a binding's Secret: the id at the broker of the credentials in it.
pub const SECRET_CREDENTIALS: &str = "servicecatalog.k8s.io/credential-id";
/// On a binding's Secret: a checksum of its data, used to detect edits.
pub const SECRET_CHECKSUM: &str = "servicecatalog.k8s.io/checksum";
/// On a binding's Secret: the time before which the broker asks for the credentials to be rotated.
pub const SECRET_RENEW_BEFORE: &str = "servicecatalog.k8s.io/renew-before";
/// On a binding's Secret: when the credentials expire.
pub const SECRET_EXPIRES_AT: &str = "servicecatalog.k8s.io/expires-at";

/// Where `kubectl apply` keeps a copy of the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The RBAC verb that adopting or restoring needs.
pub const ADOPT_VERB: &str = "adopt";
/// The RBAC verb that approving a request, denying one or ending a deletion delay needs.
pub const APPROVE_VERB: &str = "approve";

/// The field manager of the plugin's writes.
pub const PLUGIN_FIELD_MANAGER: &str = "kubectl-catalog";
