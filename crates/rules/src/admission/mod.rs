//! Defaulting and validation for the webhook. There is no I/O, so that the plugin can give the same verdict offline.
//!
//! Only what is known to be invalid is denied. A check that needs the API server is returned as a [`Requirement`].

mod binding;
mod binding_edits;
mod broker;
mod external_id;
mod fields;
mod instance;
mod markers;
mod offering;
mod plan_checks;
mod policy;
mod policy_checks;
mod requests;
mod requirement;
mod settings;
mod sharing;
pub mod signature;
mod summary;

use catalog_api::{Object, UserInfo, keys};
pub use instance::check_deletion;
use k8s_openapi::jiff::Timestamp;
pub use policy::check_against_catalog;
pub use policy_checks::WAITS_FOR_APPROVAL;
pub use requirement::{Access, Claim, Claims, Requirement};
pub use settings::{Settings, UrlPrefix};
pub use summary::InstanceSummary;

use crate::access::Labels;
use crate::offerings::{Offer, Offerings};
use crate::policies::Policies;
use crate::schema::Schemas;
use crate::wording::{quoted, quoted_list};
use crate::{FieldError, Findings};

/// Everything beyond the object that a verdict depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub offerings: &'a Offerings,
    pub policies: &'a Policies,
    pub schemas: &'a Schemas,
    pub user: &'a UserInfo,
    /// The client that writes the object, as it names itself.
    pub field_manager: &'a str,
    pub now: Timestamp,
    /// The labels of the object's namespace. With `None`, no selector is applied.
    pub namespace_labels: Option<&'a Labels>,
    /// Whether a namespace exists. Where that cannot be known, it is taken to.
    pub has_namespace: &'a dyn Fn(&str) -> bool,
    /// For a binding: the instance that it names, if that exists.
    pub instance: Option<&'a InstanceSummary>,
    /// The instances in the object's namespace, by name. It is called only if a limit applies.
    pub instances_in_namespace: &'a dyn Fn() -> Vec<(String, InstanceSummary)>,
    /// A new UUID, for an object that comes without an `externalID`.
    pub fresh_id: &'a str,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: Findings,
    /// The caller checks these against the API server, and adds an error for each that is not met.
    pub requirements: Vec<Requirement>,
}

pub trait Admit: Sized {
    /// Defaults and validates the object. `old` is the stored object, on an update.
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict;

    /// Follows [`Self::admit`] in the webhook. Classes and plans are not signed, since only admins may write them.
    fn sign(&mut self, _old: Option<&Self>, _context: &Context, _signer: &signature::Signer, _verdict: &mut Verdict) {}
}

impl Context<'_> {
    /// The controller's writes follow from these same rules, so they are never denied.
    pub fn is_controller(&self) -> bool {
        !self.settings.controller_user.is_empty() && self.user.username == self.settings.controller_user
    }

    /// Whether the service's data would go with the object's namespace, which nothing keeps from being deleted.
    fn is_lost_with_namespace(&self, offer: &Offer) -> bool {
        let label = self.namespace_labels.and_then(|labels| labels.get(keys::PROTECTED));
        label.is_none_or(|value| value != "true") && offer.plan.traits().deleted_with_namespace
    }
}

impl Verdict {
    /// Adds what `check` finds in `new` but not in `old`, so that an error that is already stored does not block other
    /// changes.
    fn check_changes<T>(&mut self, new: &T, old: Option<&T>, check: impl Fn(&T) -> Findings) {
        let (mut found, known) = (check(new), old.map(&check).unwrap_or_default());
        found.errors.retain(|error| !known.errors.contains(error));
        found.warnings.retain(|warning| !known.warnings.contains(warning));
        self.findings.extend(found);
    }

    fn check_markers<Spec, Status>(&mut self, new: &Object<Spec, Status>, old: Option<&Object<Spec, Status>>) {
        self.check_changes(&new.metadata, old.map(|old| &old.metadata), markers::check);
    }

    /// For an adopted or restored object, whose service already exists at the broker.
    fn add_as_warnings(&mut self, found: Findings) {
        self.findings.warnings.extend(found.errors.iter().map(FieldError::to_string).chain(found.warnings));
    }
}

/// Adds the finalizer to a new broker, instance or binding, and denies it outside the watched namespaces.
fn prepare_new<Spec, Status>(object: &mut Object<Spec, Status>, context: &Context, verdict: &mut Verdict) {
    add_finalizer(object);
    let served = &context.settings.watch_namespaces;
    if let Some(namespace) = object.namespace().filter(|own| !served.is_empty() && !served.iter().any(|one| one == own))
    {
        let message = format!("the service catalog does not serve {}, only {}", quoted(namespace), quoted_list(served));
        verdict.findings.forbidden("metadata.namespace", message);
    }
}

/// Whether an update was written from a manifest, as by `kubectl replace`, and not from the stored object. Such an
/// update omits defaulted fields by accident, whereas an edit removes them on purpose.
fn is_from_manifest<Spec, Status>(object: &Object<Spec, Status>) -> bool {
    object.metadata.creation_timestamp.is_none()
}

fn add_finalizer<Spec, Status>(object: &mut Object<Spec, Status>) {
    if !object.has_finalizer() {
        object.metadata.finalizers.get_or_insert_default().push(keys::FINALIZER.into());
    }
}

/// Restores the stored value of a field that the update omits.
fn keep_stored<T: Clone + Default + PartialEq>(new: &mut T, old: &T) {
    if *new == T::default() {
        new.clone_from(old);
    }
}
