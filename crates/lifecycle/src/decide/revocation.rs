//! Unbinding retired credentials. Each binding id is unbound independently of the others and of the in-progress
//! operation, because a broker may take days over any one of them.

use std::ops::ControlFlow::Continue;

use super::deletion::eject;
use super::{Flow, call};
use crate::{Call, Observed, Properties, Retired, Time};

/// Sends the first unbind of credentials whose overlap has ended.
pub(super) fn start_due<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    advance(seen, |retired| retired.attempts == 0 && retired.async_unbind.is_none())
}

/// Sends any unbind, retry or poll that is due.
pub(super) fn advance_due<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    start_due(seen)?;
    advance(seen, |_| true)
}

/// When the next unbind, retry or poll is due.
pub(super) fn next_due<P>(seen: &Observed<P>) -> Option<Time> {
    seen.record.credentials.retired.iter().filter_map(|retired| due(seen, retired)).min()
}

pub(super) fn is_polling<P>(seen: &Observed<P>) -> bool {
    seen.record.credentials.retired.iter().any(|retired| retired.async_unbind.is_some())
}

fn advance<P: Properties>(seen: &Observed<P>, eligible: impl Fn(&Retired) -> bool) -> Flow<P> {
    let candidates = seen.record.credentials.retired.iter().filter(|retired| eligible(retired));
    let earliest = candidates.filter_map(|retired| Some((due(seen, retired)?, retired))).min_by_key(|(due, _)| *due);
    match earliest.filter(|(due, _)| *due <= seen.now) {
        None => Continue(()),
        Some((_, retired)) if retired.async_unbind.is_some() => call(Call::PollRevocation(retired.id.clone())),
        Some((_, retired)) => {
            eject(seen, |id| id == retired.id)?;
            call(Call::Revoke(retired.id.clone()))
        }
    }
}

fn due<P>(seen: &Observed<P>, retired: &Retired) -> Option<Time> {
    if retired.async_unbind.is_some() {
        Some(seen.memory.revocation_polls.get(&retired.id).map_or(seen.now, |poll| poll.due))
    } else if seen.intent.deleting && (retired.attempts == 0 || seen.memory.nudged) {
        Some(seen.now)
    } else {
        retired.revoke_at
    }
}
