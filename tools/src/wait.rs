//! Waiting for a condition, which is what tests do instead of sleeping.

use std::time::{Duration, Instant};

/// The timeout is generous, because only a failing test waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Retries until the result is `Ok`. After [`WAIT_TIMEOUT`], returns the last error.
pub async fn poll<T, E, F: Future<Output = Result<T, E>>>(mut attempt: impl FnMut() -> F) -> Result<T, E> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < WAIT_TIMEOUT => {}
            result => return result,
        }
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
    }
}

/// Waits until `check` gives `Some` or `true`: `eventually("the ledger is empty", || async { ledger.is_empty() })`.
pub async fn eventually<F: Future<Output: Outcome>>(
    what: &str,
    mut check: impl FnMut() -> F,
) -> <F::Output as Outcome>::Value {
    let outcome = poll(|| {
        let result = check();
        async { result.await.into_option().ok_or(()) }
    });
    outcome.await.unwrap_or_else(|()| panic!("timed out after {WAIT_TIMEOUT:?} waiting until {what}"))
}

pub trait Outcome {
    type Value;
    fn into_option(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn into_option(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn into_option(self) -> Self {
        self
    }
}
