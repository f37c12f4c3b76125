//! Follows the objects of a kind, and leaves it to the caller what to keep of them.
//!
//! Unlike kube's watcher it parses each object apart, so that one bad object cannot block its kind, and it reports the
//! deletions that happened while it was not watching.

mod source;

use std::{collections::HashSet, fmt, sync::Arc};

use kube::{
    Api, Resource,
    api::{ListParams, ObjectMeta},
    core::Request,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use source::{Sink, Source};

const DEFAULT_PAGE_SIZE: u32 = 250;

/// Names an object within its kind. A cluster-scoped one has no namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self { namespace: metadata.namespace.clone(), name: metadata.name.clone().unwrap_or_default() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(formatter, "{namespace}/{}", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}

#[derive(Debug)]
pub enum Change<K> {
    /// The object as it is now, without `managedFields`. A relist repeats unchanged objects, and may show a new
    /// object under an old name with no `Deleted` in between.
    Applied(K),
    Deleted(Key),
    /// The object exists but does not parse as `K`. This has been logged.
    Unreadable(Key),
}

/// Tells whether every object that existed at the start has been reported.
#[derive(Clone)]
pub struct Synced(Vec<CancellationToken>);

impl Synced {
    pub fn is_done(&self) -> bool {
        self.0.iter().all(CancellationToken::is_cancelled)
    }

    pub async fn wait(&self) {
        for listed in &self.0 {
            listed.cancelled().await;
        }
    }
}

/// One list and watch for each `Api`, feeding one callback.
pub struct Watch<K> {
    apis: Vec<Api<K>>,
    params: ListParams,
}

impl<K: Resource + DeserializeOwned + Send + 'static> Watch<K> {
    pub fn new(apis: impl IntoIterator<Item = Api<K>>) -> Self {
        Self { apis: apis.into_iter().collect(), params: ListParams::default().limit(DEFAULT_PAGE_SIZE) }
    }

    /// A page is held in memory whole, so choose a small one where objects may be large.
    pub fn page_size(self, objects: u32) -> Self {
        Self { params: self.params.limit(objects), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { params: self.params.fields(selector), ..self }
    }

    /// Watches for as long as the runtime lives, retrying every error. `on_change` must not block.
    pub fn spawn(self, on_change: impl FnMut(Change<K>) + Send + 'static) -> Synced {
        let on_change: Callback<K> = Arc::new(Mutex::new(on_change));
        let start = |api: Api<K>| {
            let listed = CancellationToken::new();
            let source = Source {
                request: Request::new(api.resource_url()),
                client: api.into_client(),
                params: self.params.clone(),
                metadata_only: K::metadata_api(),
                sink: Box::new(on_change.clone()),
                known: HashSet::new(),
                version: None,
                listed: listed.clone(),
            };
            tokio::spawn(source.run());
            listed
        };
        Synced(self.apis.into_iter().map(start).collect())
    }
}

type Callback<K> = Arc<Mutex<dyn FnMut(Change<K>) + Send>>;

impl<K: Resource + DeserializeOwned> Sink for Callback<K> {
    fn applied(&self, json: &str) -> serde_json::Result<()> {
        let mut object: K = serde_json::from_str(json)?;
        object.meta_mut().managed_fields = None;
        self.lock()(Change::Applied(object));
        Ok(())
    }

    fn unreadable(&self, key: Key) {
        self.lock()(Change::Unreadable(key));
    }

    fn deleted(&self, key: Key) {
        self.lock()(Change::Deleted(key));
    }
}
