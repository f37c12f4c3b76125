//! Asks the API server what the rules could not know: what the user may do, and who else holds an id or a Secret.

use std::time::Duration;

use anyhow::Context;
use catalog_api::{Binding, Instance};
use catalog_rules::FieldError;
use catalog_rules::admission::{Access, Claim, Claims, Requirement, Verdict};
use catalog_runtime::ObjectKey;
use futures::future::try_join_all;
use kube::Api;
use parking_lot::Mutex;

use super::Reviewer;
use super::wire::Request;
use crate::cache::{ClaimIndex, Rival};

/// An admitted object that is not stored after this long was refused by something else, such as a quota.
const TIME_TO_STORE: Duration = Duration::from_secs(1);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

impl Reviewer {
    /// Adds a fault for each need that does not hold.
    pub(super) async fn settle(
        &self,
        request: &Request,
        claimant: &ObjectKey,
        verdict: &mut Verdict,
    ) -> anyhow::Result<()> {
        let reviews = verdict.requirements.iter().map(async |need| match need {
            Requirement::Access { access, otherwise } if !self.is_allowed(request, access).await? => {
                Ok(Some(otherwise.clone()))
            }
            _ => anyhow::Ok(None),
        });
        let refused: Vec<FieldError> = try_join_all(reviews).await?.into_iter().flatten().collect();
        if !refused.is_empty() {
            // Someone who may not use an id is not told whether it is taken.
            verdict.findings.errors.extend(refused);
            return Ok(());
        }

        let will_be_stored = verdict.findings.errors.is_empty() && request.dry_run != Some(true);
        let claims = || {
            verdict
                .requirements
                .iter()
                .filter_map(|need| if let Requirement::Unique(claim) = need { Some(claim) } else { None })
        };
        for claim in claims() {
            let rivals = {
                let mut index = self.index_of(claim).lock();
                if will_be_stored {
                    index.reserve(claimant, claim);
                }
                index.rivals(claimant, claim)
            };
            for rival in rivals {
                if self.holds(&rival, claim).await.context("cannot look for another object with this id or Secret")? {
                    let neighbour = (rival.key.namespace == claimant.namespace).then_some(rival.key.name.as_str());
                    verdict.findings.errors.push(claim.fault(neighbour));
                    claims().filter(|_| will_be_stored).for_each(|claim| self.index_of(claim).lock().release(claimant));
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn is_allowed(&self, request: &Request, access: &Access) -> anyhow::Result<bool> {
        let review = access.review(&request.user_info);
        let answered = Api::all(self.client.clone()).create(&Default::default(), &review).await;
        Ok(answered.context("cannot ask what you may access")?.status.is_some_and(|status| status.allowed))
    }

    fn index_of(&self, claim: &Claim) -> &Mutex<ClaimIndex> {
        match claim {
            Claim::InstanceId(_) => &self.cache.instance_claims,
            Claim::BindingId(_) | Claim::Secret { .. } => &self.cache.binding_claims,
        }
    }

    /// Reads the rival itself, since the cache may show one that has just been deleted.
    async fn holds(&self, rival: &Rival, claim: &Claim) -> kube::Result<bool> {
        loop {
            let held = match claim {
                Claim::InstanceId(_) => self.fetch::<Instance>(&rival.key).await?.map(|instance| instance.claims()),
                _ => self.fetch::<Binding>(&rival.key).await?.map(|binding| binding.claims()),
            };
            let holds = held.is_some_and(|held| held.contains(claim));
            if holds || rival.admitted.is_none_or(|at| at.elapsed() > TIME_TO_STORE) {
                return Ok(holds);
            }
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
    }
}
