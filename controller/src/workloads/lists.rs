//! [`RecentLists`]: lets the bindings of a namespace share one list for a few seconds.

use std::sync::Arc;
use std::time::Duration;

use catalog_lifecycle::Time;
use catalog_planning::clock::now;
use catalog_runtime::PerNamespace;

pub struct List<T> {
    /// When it was asked for. It has everything that existed then.
    pub listed: Time,
    pub items: Result<Vec<T>, ListError>,
    received: Time,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("the controller may not list them; install the chart with workloadAccessEnabled=true")]
    Forbidden,
    #[error("{0}")]
    Failed(String),
}

type Latest<T> = tokio::sync::Mutex<Option<Arc<List<T>>>>;

pub struct RecentLists<T> {
    max_age: Duration,
    namespaces: PerNamespace<Latest<T>>,
}

impl<T: Send + Sync + 'static> RecentLists<T> {
    pub fn new(max_age: Duration) -> Self {
        Self { max_age, namespaces: PerNamespace::default() }
    }

    /// Runs `list` unless there is a recent list that began at `not_before` or later. Callers for one namespace take turns.
    pub async fn get(
        &self,
        namespace: &str,
        not_before: Time,
        list: impl Future<Output = Result<Vec<T>, ListError>>,
    ) -> Arc<List<T>> {
        let (entry, max_age) = (self.namespaces.get_or_create(namespace, Latest::default), self.max_age);
        let mut latest = entry.lock().await;
        if let Some(recent) = latest.as_ref().filter(|it| it.listed >= not_before && now().since(it.received) < max_age)
        {
            return recent.clone();
        }
        let (listed, kept) = (now(), entry.clone());
        let items = list.await;
        // This task has the last reference once the callers are gone, so a list is freed when it has grown old.
        tokio::spawn(async move {
            tokio::time::sleep(max_age).await;
            drop(kept);
        });
        latest.insert(Arc::new(List { listed, items, received: now() })).clone()
    }
}
