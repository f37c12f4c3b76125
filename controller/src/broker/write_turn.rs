//! Any team can register a ServiceBroker, and its catalog must not keep the API server busy for the other teams. So
//! ServiceBrokers take turns at writing and deleting their classes and plans.

use std::time::Duration;

use anyhow::anyhow;
use catalog_api::Broker;
use catalog_runtime::Reservation;

use crate::context::Context;

/// Other namespaces may be waiting for the turn.
const MAX_MINUTES: u64 = 5;

/// A ClusterServiceBroker's turn needs no wait, and has no time limit.
pub struct WriteTurn(Option<Reservation>);

impl WriteTurn {
    pub async fn wait(context: &Context, broker: &Broker) -> Self {
        match broker.namespace() {
            Some(namespace) => Self(Some(context.catalog_writers.reserve(namespace, 1).await)),
            None => Self(None),
        }
    }

    /// How many classes or plans may be written or deleted at once.
    pub fn concurrent_writes(&self) -> usize {
        if self.0.is_some() { 1 } else { 8 }
    }

    /// Runs `writes` within the time limit.
    pub async fn run<T>(&self, writes: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        if self.0.is_none() {
            return writes.await;
        }
        tokio::time::timeout(Duration::from_mins(MAX_MINUTES), writes).await.map_err(|_| {
            anyhow!(
                "the changes to its classes and plans took over {MAX_MINUTES} minutes; the next attempt makes the rest"
            )
        })?
    }
}
