//! The checks that need the API server: a user's permissions, and the uniqueness of ids and Secret names.

use catalog_api::{Binding, GROUP, Instance, UserInfo, keys};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};

use super::Verdict;
use crate::parameters::SourceKind;
use crate::wording::quoted;
use crate::{FieldError, FieldErrorKind};

#[derive(Clone, Debug, PartialEq)]
pub enum Requirement {
    /// The user must have this access; `otherwise` is the error if not.
    Access { access: Access, otherwise: FieldError },
    /// No other object may hold this claim; [`Claim::fault`] gives the error if one does.
    Unique(Claim),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub verb: &'static str,
    pub group: &'static str,
    pub resource: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Access {
    pub fn to_read(kind: SourceKind, namespace: &str, name: &str) -> Self {
        let resource = match kind {
            SourceKind::Secret => "secrets",
            SourceKind::ConfigMap => "configmaps",
        };
        Self { verb: "get", group: "", resource, namespace: namespace.into(), name: name.into() }
    }

    pub fn to_instance(verb: &'static str, instance: &Instance) -> Self {
        let namespace = instance.namespace().unwrap_or_default().into();
        Self { verb, group: GROUP, resource: "serviceinstances", namespace, name: instance.name().into() }
    }

    pub fn review(&self, user: &UserInfo) -> SubjectAccessReview {
        let UserInfo { username, uid, groups, extra } = user.clone();
        let spec = SubjectAccessReviewSpec {
            user: Some(username),
            uid: Some(uid),
            groups: Some(groups),
            extra: Some(extra),
            resource_attributes: Some(ResourceAttributes {
                verb: Some(self.verb.into()),
                group: Some(self.group.into()),
                resource: Some(self.resource.into()),
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                ..Default::default()
            }),
            non_resource_attributes: None,
        };
        SubjectAccessReview { spec, ..Default::default() }
    }
}

/// The controller keeps far fewer ids of one binding at a broker.
const MAX_CLAIMED_IDS: usize = 128;

/// Something that only one object may have. Ids are trimmed and in lower case, as a broker's database may compare them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    InstanceId(String),
    BindingId(String),
    Secret { namespace: String, name: String },
}

pub trait Claims {
    fn claims(&self) -> Vec<Claim>;
}

impl Claims for Instance {
    fn claims(&self) -> Vec<Claim> {
        vec![Claim::InstanceId(self.spec.external_id.trim().to_lowercase())]
    }
}

impl Claims for Binding {
    fn claims(&self) -> Vec<Claim> {
        let rotated = self.annotation(keys::CREDENTIAL_IDS).unwrap_or_default().split(',').take(MAX_CLAIMED_IDS);
        let ids = rotated.chain([self.spec.external_id.as_str()]).map(str::trim).filter(|id| !id.is_empty());
        let secret =
            Claim::Secret { namespace: self.namespace().unwrap_or_default().into(), name: self.secret_name().into() };
        // A binding that is being deleted does not claim its Secret. Its replacement is admitted and waits for the
        // Secret.
        ids.map(|id| Claim::BindingId(id.to_lowercase())).chain((!self.is_deleting()).then_some(secret)).collect()
    }
}

impl Claim {
    /// `holder` is the other object's name if it is in the same namespace. A name in another namespace is not revealed.
    pub fn fault(&self, holder: Option<&str>) -> FieldError {
        let other = |kind: &str| {
            holder.map_or(format!("a {kind} in another namespace"), |name| format!("{kind} {}", quoted(name)))
        };
        let taken =
            |kind| ("spec.externalID", format!("{} has this id; leave externalID out to get a new one", other(kind)));
        let (field, message) = match self {
            Self::InstanceId(_) => taken("ServiceInstance"),
            Self::BindingId(_) => taken("ServiceBinding"),
            Self::Secret { name, .. } => (
                "spec.secretName",
                format!("{} writes Secret {}; choose another secretName", other("ServiceBinding"), quoted(name)),
            ),
        };
        FieldError::new(FieldErrorKind::Duplicate, field, message)
    }
}

impl Verdict {
    pub fn require_access(&mut self, access: Access, field: impl Into<String>, message: String) {
        if !self
            .requirements
            .iter()
            .any(|requirement| matches!(requirement, Requirement::Access { access: asked, .. } if *asked == access))
        {
            self.requirements.push(Requirement::Access {
                access,
                otherwise: FieldError::new(FieldErrorKind::Forbidden, field, message),
            });
        }
    }

    /// The controller reads on the user's behalf, and must not read more than the user could.
    pub(super) fn require_read(&mut self, kind: SourceKind, namespace: &str, name: &str, field: impl Into<String>) {
        let message = format!(
            "you may not read {kind:?} {} in namespace {}, so the catalog will not read it for you; ask for the verb \"get\" on it",
            quoted(name),
            quoted(namespace)
        );
        if !name.is_empty() {
            self.require_access(Access::to_read(kind, namespace, name), field, message);
        }
    }

    pub(super) fn require_unique<T: Claims>(&mut self, new: &T, old: Option<&T>) {
        let held = old.map(T::claims).unwrap_or_default();
        self.requirements
            .extend(new.claims().into_iter().filter(|claim| !held.contains(claim)).map(Requirement::Unique));
    }
}
