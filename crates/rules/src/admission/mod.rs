//! What the webhook fills in and what it refuses, with no I/O, so that the plugin can give the same verdict offline.
//!
//! It denies only what it knows to be wrong. What takes a question to the API server comes back as a [`Requirement`].

mod binding;
mod broker;
mod fields;
mod identity;
mod instance;
mod need;
mod offering;
mod order;
mod policy;
pub mod signature;

pub use binding::InstanceSummary;
use catalog_api::{Object, UserInfo, keys};
pub use instance::check_deletion;
pub use need::{Access, Claim, Claims, Requirement};
pub use policy::{Policy, UrlPrefix};

use crate::access::Labels;
use crate::offerings::Offerings;
use crate::schema::Schemas;
use crate::wording::{quoted, quoted_list};
use crate::{FieldError, Findings};

/// Everything beyond the object that a verdict depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub offerings: &'a Offerings,
    pub schemas: &'a Schemas,
    /// Who asks.
    pub user: &'a UserInfo,
    /// The labels of the object's namespace. With `None`, no selector is applied.
    pub namespace_labels: Option<&'a Labels>,
    /// For a binding: the instance that it names, if that exists.
    pub instance: Option<&'a InstanceSummary>,
    /// A new UUID, for an object that comes without an `externalID`.
    pub fresh_id: &'a str,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: Findings,
    /// Each one that does not hold is one more fault.
    pub requirements: Vec<Requirement>,
}

/// A kind that admission has rules for.
pub trait Admit: Sized {
    /// Fills the object in, and judges it. `old` is the stored object, on an update.
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict;

    /// Follows [`Self::admit`] in the webhook. Classes and plans are not signed, since only admins may write them.
    fn sign(&mut self, _old: Option<&Self>, _context: &Context, _signer: &signature::Signer, _verdict: &mut Verdict) {}
}

impl Context<'_> {
    /// The controller writes only what these same rules gave it, and must never be held up.
    fn is_controller(&self) -> bool {
        !self.policy.controller_user.is_empty() && self.user.username == self.policy.controller_user
    }
}

impl Verdict {
    /// Adds what `check` finds in `new` but not in `old`: a fault that is already stored blocks no other change.
    fn check_changes<T>(&mut self, new: &T, old: Option<&T>, check: impl Fn(&T) -> Findings) {
        let (mut found, known) = (check(new), old.map(&check).unwrap_or_default());
        found.errors.retain(|fault| !known.errors.contains(fault));
        found.warnings.retain(|warning| !known.warnings.contains(warning));
        self.findings.extend(found);
    }

    /// Adds the faults as warnings, for a service that exists already.
    fn tolerate(&mut self, found: Findings) {
        self.findings.warnings.extend(found.errors.iter().map(FieldError::to_string).chain(found.warnings));
    }
}

/// What brokers, instances and bindings share when they are created.
fn enrol<Spec, Status>(object: &mut Object<Spec, Status>, context: &Context, verdict: &mut Verdict) {
    add_finalizer(object);
    let served = &context.policy.watch_namespaces;
    if let Some(namespace) = object.namespace().filter(|own| !served.is_empty() && !served.iter().any(|one| one == own))
    {
        let message = format!("the service catalog does not serve {}, only {}", quoted(namespace), quoted_list(served));
        verdict.findings.forbidden("metadata.namespace", message);
    }
}

/// Whether an update was written from a manifest, as by `kubectl replace`, and not from the stored object. What such an
/// update leaves out was never known to its author, whereas someone who edits the finalizer away means it.
fn is_from_manifest<Spec, Status>(object: &Object<Spec, Status>) -> bool {
    object.metadata.creation_timestamp.is_none()
}

fn add_finalizer<Spec, Status>(object: &mut Object<Spec, Status>) {
    if !object.has_finalizer() {
        object.metadata.finalizers.get_or_insert_default().push(keys::FINALIZER.into());
    }
}

/// Gives a field that was left out its stored value.
fn keep<T: Clone + Default + PartialEq>(new: &mut T, old: &T) {
    if *new == T::default() {
        new.clone_from(old);
    }
}
