//! The invariants would also hold in histories where nothing happens, so this counts what does.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::History;

const HISTORIES: u64 = 20_000;
/// The rarest event, `WaitingForRevocations`, occurs about twice as often, which leaves room for changes of the seeds.
const AT_LEAST: u32 = 25;

/// Each row is a prefix, and the names that follow it in the events that `History::cover` is given.
const EVENTS: &[(&str, &[&str])] = &[
    ("", &["Resolve", "UpdateRecord", "StartRotation", "WriteSecret", "DeleteSecret"]),
    ("", &["crash", "API error", "conflict", "stale Secret", "observe stale", "observe latest"]),
    ("", &["ListPods", "rollouts Queued", "rollouts UnderWay", "rollouts Stuck", "rollouts Complete"]),
    ("write ", &["AddFinalizer", "SetExternalId", "SetReferences", "AnnotateBindingIds", "RepairSecretMetadata"]),
    ("write ", &["DeleteBindings", "RevokeBindings", "RemoveRevokeAnnotation"]),
    ("call ", &["Create", "Update", "Rotate", "OrphanMitigation", "Delete", "Revoke", "Fetch"]),
    ("call ", &["Poll", "PollRevocation"]),
    ("response ", &["Done", "Accepted", "InProgress", "Failed", "Gone", "Conflict", "Refused", "TryLater", "Unclear"]),
    ("RemoveFinalizer ", &["NeverSent", "Deleted", "Retained", "Abandoned", "NeverAccepted", "Undeleted"]),
    ("report ", &["Ready", "Paused", "Blocked", "SecretNotOwned", "Refused", "Protected", "WaitingForBindings"]),
    ("report ", &["WaitingForPermit", "Calling", "Polling", "BackingOff", "WaitingForRevocations", "DeletionDelayed"]),
    ("settled in ", &["Ready", "Paused", "Blocked", "SecretNotOwned", "Refused", "Protected", "WaitingForBindings"]),
];

#[test]
fn every_step_write_call_state_and_deletion_outcome_occurs_often() {
    let mut counts = BTreeMap::<String, u32>::new();
    for seed in 0..HISTORIES {
        let mut history = History::new(seed);
        history.covered = Some(BTreeSet::new());
        // The other tests report violations.
        let _ = history.run();
        history.covered.into_iter().flatten().for_each(|event| *counts.entry(event).or_default() += 1);
    }
    println!("{counts:#?}");
    for event in EVENTS.iter().flat_map(|(prefix, names)| names.iter().map(move |name| format!("{prefix}{name}"))) {
        let count = counts.remove(&event).unwrap_or(0);
        assert!(count >= AT_LEAST, "`{event}` occurs in only {count} of {HISTORIES} histories");
    }
    assert!(counts.is_empty(), "add these to EVENTS: {counts:?}");
}
