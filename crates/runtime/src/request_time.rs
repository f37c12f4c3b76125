//! How long the API server has taken over one reconcile's large objects.
//!
//! Their size does not tell: a reconcile may write an object several times, and deeply nested JSON costs the API server
//! many times as much as a long string.

use std::cell::Cell;
use std::time::Duration;

tokio::task_local! {
    static SPENT: Cell<Duration>;
}

/// Starts a count of its own for `future`.
pub(crate) fn counted<F: Future>(future: F) -> impl Future<Output = F::Output> {
    SPENT.scope(Cell::default(), future)
}

/// Outside a reconcile this does nothing.
pub(crate) fn add(time: Duration) {
    let _ = SPENT.try_with(|spent| spent.set(spent.get() + time));
}

/// The time that the running reconcile has spent in the reads and writes that returned a large object, and in
/// the failed ones that followed.
pub fn spent() -> Duration {
    SPENT.try_with(Cell::get).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{Api, Client, client::Body};
    use serde_json::json;

    use super::*;
    use crate::reads;

    #[tokio::test(start_paused = true)]
    async fn only_large_responses_and_later_failures_count_and_each_reconcile_counts_its_own() {
        let server = tower::service_fn(|request: http::Request<Body>| async move {
            let bytes = if request.uri().path().ends_with("large") { 100_000 } else { 1000 };
            let object = json!({"metadata": {}, "data": {"k": "x".repeat(bytes)}});
            tokio::time::sleep(Duration::from_secs(1)).await;
            let status = if request.uri().path().ends_with("failing") { 409 } else { 200 };
            http::Response::builder().status(status).body(Body::from(object.to_string().into_bytes()))
        });
        let api = Api::<ConfigMap>::default_namespaced(Client::new(server, "default"));
        let seconds_for = async |names: &[&str]| {
            for name in names {
                assert_eq!(reads::get(&api, name).await.is_err(), *name == "failing");
            }
            spent().as_secs()
        };
        let seconds = tokio::join!(
            counted(seconds_for(&["large", "small", "large"])),
            counted(seconds_for(&["small", "failing"])),
            counted(seconds_for(&["large", "failing"])),
            seconds_for(&["large"]),
        );
        assert_eq!(seconds, (2, 0, 2, 0));
    }
}
