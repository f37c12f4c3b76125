//! Finds the pods that may hold a binding's old credentials, and reports them.

use catalog_api::Reason;
use catalog_lifecycle::{Hold, Observed, POD_CREATION_MARGIN, Pods, Superseded, Time, hold};
use catalog_planning::Request;
use catalog_planning::clock::timestamp;
use catalog_rules::wording::some_of;

use super::BindingEnvironment;
use crate::workloads::{List, Pod};

impl BindingEnvironment<'_> {
    pub(super) async fn find_pods(&mut self, not_before: Time) -> Pods {
        self.common.item.release_worker();
        let list = self.common.context.workloads.pods(self.common.namespace(), not_before).await;
        let pods = match &list.items {
            Ok(pods) => Pods { listed: list.listed, oldest: self.users_among(pods).map(|pod| pod.created).min() },
            Err(_) => Pods::unknown(list.listed),
        };
        self.pods = Some(list);
        pods
    }

    /// The message of the condition `OldCredentialsInUse`. The outer `None` says that this reconcile has not looked.
    pub(super) fn old_credentials_in_use(&self, observed: &Observed<Request>) -> Option<Option<String>> {
        let holds = observed.record.credentials.superseded.iter().filter_map(|old| match hold(observed, old) {
            Hold::WhilePodsRun { created_before, limit } => Some((created_before, limit)),
            Hold::None | Hold::Until(_) => None,
        });
        let mut holds: Vec<_> = holds.collect();
        if holds.is_empty() {
            return Some(None);
        }
        // The message is about the credentials whose limit comes first.
        holds.sort_by_key(|(_, limit)| (limit.is_none(), *limit));
        let list = self.pods.as_ref()?;
        Some(holds.into_iter().find_map(|(created_before, limit)| {
            let until = limit.map_or("Their limit counts from the start of the rollout".into(), |limit| {
                format!("They are revoked at {:.0} at the latest", timestamp(limit))
            });
            Some(format!("The old credentials keep working for {}. {until}", self.holders(list, created_before)?))
        }))
    }

    /// Warns if the first unbind of old credentials was sent only because the wait for their pods had reached its limit.
    pub(super) async fn warn_if_still_in_use(&mut self, old: Option<&Superseded>) {
        let is_waited_for = self.binding().wait_for_pods().is_some() && !self.binding().is_deleting();
        let replaced = old.filter(|old| is_waited_for && old.attempts == 0).and_then(|old| old.replaced);
        let Some(created_before) = replaced.map(|replaced| replaced + POD_CREATION_MARGIN) else { return };
        if self.pods.is_none() {
            self.find_pods(created_before).await;
        }
        if let Some(holders) = self.pods.as_ref().and_then(|list| self.holders(list, created_before)) {
            let message = format!("waitForPods has passed, so the old credentials are revoked for {holders}");
            self.common.warning_event(Reason::RevokedWhileInUse, &message);
        }
    }

    fn holders(&self, list: &List<Pod>, created_before: Time) -> Option<String> {
        let pods = match &list.items {
            Ok(pods) => pods,
            Err(error) => return Some(format!("any pods that may hold them, since those cannot be listed: {error}")),
        };
        let names: Vec<_> =
            self.users_among(pods).filter(|pod| pod.created < created_before).map(|pod| &pod.name).collect();
        (!names.is_empty()).then(|| format!("pods that started before the rotation: {}", some_of(names, 10)))
    }

    fn users_among<'a>(&'a self, pods: &'a [Pod]) -> impl Iterator<Item = &'a Pod> {
        pods.iter().filter(|pod| pod.secrets.contains(self.binding().secret_name()))
    }
}
