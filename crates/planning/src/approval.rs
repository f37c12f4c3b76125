//! Whether a request has been approved.

use catalog_api::{ApprovalState, ApprovalStatus, Decision, Kind, Reason, SignedDecision, SigningKey};
use catalog_lifecycle::Origin;
use catalog_rules::wording::{printable, quoted, quoted_list};

use crate::{Blocker, Order, Request};

/// What status shows of a request that `policies` require an approval for.
pub fn status(order: &Order, request: &Request, policies: Vec<String>, key: &SigningKey) -> ApprovalStatus {
    let request_id = request_id(order, request, key);
    let signed = SignedDecision::of(order.instance, key).filter(|signed| signed.decision.request_id == request_id);
    let pending =
        ApprovalStatus { request_id, policies, request: Some(request.properties.clone()), ..Default::default() };
    let Some(SignedDecision { decision, by, at, .. }) = signed else { return pending };
    ApprovalStatus {
        state: if decision.approved { ApprovalState::Approved } else { ApprovalState::Denied },
        request: pending.request.filter(|_| !decision.approved),
        decided_by: by,
        decided_at: Some(at),
        reason: decision.reason,
        ..pending
    }
}

pub fn check(order: &Order, approval: &ApprovalStatus) -> Result<(), Blocker> {
    let (instance, what) = (order.instance, if order.record.accepted.is_some() { "change" } else { "order" });
    match approval.state {
        ApprovalState::Approved => Ok(()),
        ApprovalState::Pending => {
            let message = format!(
                "The {what} waits for approval, by policy {}. An approver runs: kubectl catalog approve {} -n {}",
                quoted_list(&approval.policies),
                instance.name(),
                instance.namespace().unwrap_or_default()
            );
            Err(Blocker::waiting(Reason::WaitingForApproval, message))
        }
        ApprovalState::Denied => {
            let (by, reason) = (quoted(&approval.decided_by), printable(&approval.reason, Decision::MAX_REASON_CHARS));
            Err(Blocker::stalled(Reason::ApprovalDenied, format!("The {what} was denied by {by}: {reason}")))
        }
    }
}

/// It has the reconciled generation in it, so that an approval is used up once the broker has carried the request out.
fn request_id(order: &Order, request: &Request, key: &SigningKey) -> String {
    let class = &order.offer.class;
    let [from, to] =
        [order.record.accepted.as_ref(), Some(request)].map(|it| it.map(Request::fingerprint).unwrap_or_default());
    key.sign(&[
        "approval",
        order.instance.metadata.uid.as_deref().unwrap_or_default(),
        &order.record.reconciled_generation.to_string(),
        &order.instance.spec.external_id,
        if order.origin == Origin::Adopted { "adopted" } else { "new" },
        class.kind_name(),
        class.broker_name(),
        &class.spec.external_id,
        &from,
        &to,
    ])
}
