//! Whether a binding's recorded user may restart a workload. The number of access reviews does not grow with the number
//! of workloads.

use std::collections::HashSet;

use catalog_api::UserInfo;
use catalog_lifecycle::Rollouts;
use catalog_rules::admission::Access;
use catalog_rules::wording::quoted;

use super::BindingEnvironment;
use super::restart::Report;
use crate::admission;
use crate::workloads::Workload;

/// After so many denials in one pass over the workloads, the rest count as denied too.
const MAX_DENIALS: usize = 20;

/// The answers to access reviews. A key is a workload's uid, or the name of a resource for all workloads of that kind.
#[derive(Default, PartialEq)]
pub(super) struct Permissions {
    allowed: HashSet<String>,
    denied: HashSet<String>,
}

impl Permissions {
    /// Call it before each pass, because permissions cannot be watched.
    pub fn forget_denials(&mut self) {
        self.denied.clear();
    }

    pub fn count(&self) -> usize {
        self.allowed.len() + self.denied.len()
    }
}

impl BindingEnvironment<'_> {
    pub(super) async fn check_user_may_restart(&mut self, workload: &Workload) -> Result<(), Report> {
        let why = match self.common.user_info().filter(|user| !user.username.is_empty()).cloned() {
            None => "the webhook has not recorded a user for this binding".into(),
            Some(user) => match self.may_patch(&user, workload).await {
                Ok(true) => return Ok(()),
                Ok(false) => format!("user {} may not patch it", quoted(&user.username)),
                Err(error) => return Err(Report::new(Rollouts::Queued, format!("cannot be restarted yet: {error:#}"))),
            },
        };
        let command = admission::authorize_command(self.binding());
        let message = format!("is not restarted, because {why} (someone who may patch it can run: {command})");
        Err(Report::new(Rollouts::Blocked, message))
    }

    /// Most users may patch all workloads of a kind, which a review with no name asks.
    async fn may_patch(&mut self, user: &UserInfo, workload: &Workload) -> anyhow::Result<bool> {
        let (group, resource, namespace) = (workload.kind.group(), workload.kind.resource(), self.common.namespace());
        let Permissions { allowed, denied } = &mut self.restarts.permissions;
        for (key, name) in [(resource, ""), (&*workload.uid, &*workload.name)] {
            if allowed.contains(key) {
                return Ok(true);
            }
            if denied.contains(key) || (!name.is_empty() && denied.len() > MAX_DENIALS) {
                continue;
            }
            let _turn = self.common.context.workload_reviews.reserve(namespace, 1).await;
            let access = Access { verb: "patch", group, resource, namespace: namespace.into(), name: name.into() };
            if self.common.allows(user, access).await? {
                allowed.insert(key.into());
                return Ok(true);
            }
            denied.insert(key.into());
        }
        Ok(false)
    }
}
