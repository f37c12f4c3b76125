//! Drives the real decision core through seeded histories: every kind of broker answer, a crash between any two
//! steps, stale reads, and edits and deletions at any time.
//!
//! `SIMULATION_SEED=N` runs one history and prints it; `SIMULATION_HISTORIES=N` runs more of them.

mod broker;
mod cluster;
mod environment;
mod history;

use history::History;

/// What must hold in every history.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Invariant {
    NothingLeaks,
    NothingIsDeletedUnasked,
    NoOperationsOverlap,
    EverythingSettles,
    NoSecretHoldsRevokedCredentials,
}

/// Faults planted between the core and the model, to show that the invariants can fail.
#[derive(Clone, Copy, PartialEq)]
enum Bug {
    /// The broker is called before the operation is recorded.
    NoWriteAhead,
    /// A live read is served from the cache.
    StaleLiveReads,
    /// Every id is taken for a generated one.
    OriginIgnored,
    /// Status forgets that the broker answered 202.
    PollingForgotten,
    /// The timer of a retry is never set.
    RetryNeverScheduled,
    /// The Secret is not deleted before its credentials are revoked.
    SecretLeftBehind,
}

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn every_history_keeps_the_invariants() {
    let count = number_from("SIMULATION_HISTORIES").unwrap_or(200_000);
    let seeds = number_from("SIMULATION_SEED").map_or(0..count, |seed| seed..seed + 1);
    for seed in seeds {
        if let Err(broken) = History::new(seed, None).run() {
            let _ = History::new(seed, None).printing().run();
            panic!("SIMULATION_SEED={seed} breaks {broken:?}");
        }
    }
}

/// The invariants would also hold in histories where nothing happens.
#[test]
fn every_kind_of_call_and_ending_is_met_often() {
    let mut histories = std::collections::BTreeMap::<_, u32>::new();
    for seed in 0..20_000 {
        let mut history = History::new(seed, None);
        history.run().unwrap();
        history.met.into_iter().for_each(|met| *histories.entry(met).or_default() += 1);
    }
    println!("{histories:#?}");
    assert!(histories.len() == 17 && histories.values().all(|count| *count >= 100));
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, invariant) in [
        (Bug::NoWriteAhead, Invariant::NothingLeaks),
        (Bug::StaleLiveReads, Invariant::NothingIsDeletedUnasked),
        (Bug::OriginIgnored, Invariant::NothingIsDeletedUnasked),
        (Bug::PollingForgotten, Invariant::NoOperationsOverlap),
        (Bug::RetryNeverScheduled, Invariant::EverythingSettles),
        (Bug::SecretLeftBehind, Invariant::NoSecretHoldsRevokedCredentials),
    ] {
        let caught = (0..100_000).any(|seed| History::new(seed, Some(bug)).run() == Err(invariant));
        assert!(caught, "no history broke {invariant:?}");
    }
}
