//! Whether a binding's recorded user may restart a workload. One access review answers for all workloads of a kind,
//! unless the user is allowed only some of them by name.

use std::collections::HashSet;

use catalog_api::UserInfo;
use catalog_rules::admission::Access;
use catalog_rules::wording::quoted;

use super::BindingEnvironment;
use crate::workloads::Workload;

/// After so many denials in one pass over the workloads, the rest are not asked about by name.
const MAX_DENIALS: usize = 20;

/// The answers to access reviews. A key is a workload's uid, or the name of a resource for all workloads of that kind.
#[derive(Default, PartialEq)]
pub(super) struct Permissions {
    allowed: HashSet<String>,
    denied_kinds: HashSet<String>,
    denied_workloads: HashSet<String>,
}

enum Answer {
    Allowed,
    Denied,
    NotAsked,
}

impl Permissions {
    /// Call it before each pass, because permissions cannot be watched.
    pub fn forget_denials(&mut self) {
        self.denied_kinds.clear();
        self.denied_workloads.clear();
    }

    pub fn count(&self) -> usize {
        self.allowed.len() + self.denied_kinds.len() + self.denied_workloads.len()
    }
}

impl BindingEnvironment<'_> {
    /// `None` if the user may restart the workload.
    pub(super) async fn why_user_may_not_restart(&mut self, workload: &Workload) -> anyhow::Result<Option<String>> {
        let Some(user) = self.common.user_info().filter(|user| !user.username.is_empty()).cloned() else {
            return Ok(Some("the webhook has not recorded a user for this binding".into()));
        };
        let (name, resource) = (quoted(&user.username), workload.kind.resource());
        Ok(match self.may_patch(&user, workload).await? {
            Answer::Allowed => None,
            Answer::Denied => Some(format!("user {name} may not patch it")),
            Answer::NotAsked => Some(format!(
                "user {name} may not patch all {resource}, and no more are checked by name after {MAX_DENIALS} denials"
            )),
        })
    }

    /// Most users may patch all workloads of a kind, which a review with no name asks.
    async fn may_patch(&mut self, user: &UserInfo, workload: &Workload) -> anyhow::Result<Answer> {
        let (group, resource, namespace) = (workload.kind.group(), workload.kind.resource(), self.common.namespace());
        let Permissions { allowed, denied_kinds, denied_workloads } = &mut self.restarts.permissions;
        for (key, name, denied) in [(resource, "", denied_kinds), (&*workload.uid, &*workload.name, denied_workloads)] {
            if allowed.contains(key) {
                return Ok(Answer::Allowed);
            }
            if denied.contains(key) {
                continue;
            }
            if !name.is_empty() && denied.len() >= MAX_DENIALS {
                return Ok(Answer::NotAsked);
            }
            let _turn = self.common.context.workload_reviews.reserve(namespace, 1).await;
            let access = Access { verb: "patch", group, resource, namespace: namespace.into(), name: name.into() };
            if self.common.allows(user, access).await? {
                allowed.insert(key.into());
                return Ok(Answer::Allowed);
            }
            denied.insert(key.into());
        }
        Ok(Answer::Denied)
    }
}
