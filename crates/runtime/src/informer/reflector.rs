//! The list and watch of one collection. It knows no object type, so it is compiled once for all kinds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use catalog_json::Splitter;
use kube::api::{ListParams, WatchParams};
use kube::core::Request;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::{Delivery, Source};
use crate::ObjectKey;
use crate::reads::Envelope;
use crate::streaming::{MAX_SILENCE, WATCH_SECONDS, list, message_of, open, read};

const MIN_PAUSE: Duration = Duration::from_millis(200);
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(MIN_PAUSE)
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();
/// How long an informer that has synced may fail before it counts as out of sync.
const TOLERATED_FAILURE: Duration = Duration::from_secs(30);

pub enum Event {
    /// The object as JSON text.
    Applied(String),
    Deleted(Option<String>),
}

/// Its first argument is the name of the resource.
pub type Handler = Arc<Mutex<dyn FnMut(&str, ObjectKey, Event, Delivery) + Send>>;

pub struct Status {
    pub resource: String,
    pub listed: CancellationToken,
    /// The last error, and the time since which no watch has been established.
    failure: Mutex<Option<(String, Instant)>>,
}

impl Status {
    pub fn new(url: &str) -> Arc<Self> {
        let resource = url.rsplit('/').next().unwrap_or(url).into();
        Arc::new(Self { resource, listed: CancellationToken::new(), failure: Mutex::default() })
    }

    pub fn problem(&self) -> Option<String> {
        match (&*self.failure.lock(), self.listed.is_cancelled()) {
            (Some((error, since)), has_listed) if !has_listed || since.elapsed() > TOLERATED_FAILURE => {
                Some(error.clone())
            }
            (None, false) => Some("the first list has not finished".into()),
            _ => None,
        }
    }
}

pub struct Reflector {
    pub client: kube::Client,
    pub collection: Request,
    pub options: ListParams,
    pub metadata_only: bool,
    pub without_status: bool,
    pub handler: Handler,
    pub status: Arc<Status>,
}

/// The objects that have been reported, by `namespace/name`, each with whether the list in progress has shown it.
type Known = BTreeMap<Box<str>, bool>;

impl Reflector {
    pub async fn run(self) {
        let (mut known, mut pauses) = (Known::new(), RECONNECT.build());
        loop {
            let began = Instant::now();
            let Err(error) = self.list_and_watch(&mut known).await;
            let (error, earlier) = (format!("{error:#}"), self.status.failure.lock().clone());
            if earlier.as_ref().is_none_or(|(earlier, _)| *earlier != error) {
                tracing::warn!(resource = self.status.resource, "listing again: {error}");
            }
            *self.status.failure.lock() = Some((error, earlier.map_or_else(Instant::now, |(_, since)| since)));
            if began.elapsed() > MAX_SILENCE {
                pauses = RECONNECT.build();
            }
            tokio::time::sleep(pauses.next().unwrap_or(MIN_PAUSE)).await;
        }
    }

    async fn list_and_watch(&self, known: &mut Known) -> anyhow::Result<std::convert::Infallible> {
        let mut version = self.list(known).await?;
        self.status.listed.cancel();
        loop {
            let began = Instant::now();
            self.watch(known, &mut version).await?;
            // After a restore of etcd the API server accepts a watch from a version that it has not reached, and skips
            // every change up to that version. So only a watch that ran its full time is resumed.
            ensure!(began.elapsed().as_secs() + 5 >= WATCH_SECONDS.into(), "the API server ended the watch early");
        }
    }

    /// Returns the resourceVersion of the list.
    async fn list(&self, known: &mut Known) -> anyhow::Result<String> {
        let source = Source::List(Instant::now());
        known.values_mut().for_each(|is_listed| *is_listed = false);
        let apply = |item: &str| self.apply(known, item, source).map(drop);
        let version = list(&self.client, &self.collection, self.options.clone(), self.metadata_only, apply).await?;
        for (name, _) in known.extract_if(.., |_, is_listed| !*is_listed) {
            self.report(ObjectKey::parse(&name), Event::Deleted(None), Delivery { source, bytes: 0 });
        }
        Ok(version)
    }

    async fn watch(&self, known: &mut Known, version: &mut String) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let options = WatchParams {
            label_selector: self.options.label_selector.clone(),
            field_selector: self.options.field_selector.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let request = match self.metadata_only {
            true => self.collection.watch_metadata(&options, version),
            false => self.collection.watch(&options, version),
        };
        let events = open(&self.client, request?).await?;
        *self.status.failure.lock() = None;
        read(events, &mut Splitter::at_depth(1), |event| {
            let event: WatchEvent = serde_json::from_str(event).ok().context("a watch event is malformed")?;
            let object = event.object.get();
            *version = match event.r#type {
                "ERROR" => bail!(message_of(object.as_bytes())),
                "BOOKMARK" => envelope(object)?.version().into(),
                "DELETED" => {
                    let deleted = envelope(object)?;
                    known.remove(deleted.key().to_string().as_str());
                    let event = Event::Deleted(Some(deleted.version().into()));
                    self.report(deleted.key(), event, Delivery { source: Source::Watch, bytes: 0 });
                    deleted.version().into()
                }
                _ => self.apply(known, object, Source::Watch)?,
            };
            Ok(())
        })
        .await
    }

    /// Reports an object, and returns its resourceVersion.
    fn apply(&self, known: &mut Known, text: &str, source: Source) -> anyhow::Result<String> {
        let object = envelope(text)?;
        known.insert(object.key().to_string().as_str().into(), true);
        let event = Event::Applied(object.stripped(text, self.without_status));
        self.report(object.key(), event, Delivery { source, bytes: text.len() });
        Ok(object.version().into())
    }

    fn report(&self, key: ObjectKey, event: Event, delivery: Delivery) {
        self.handler.lock()(&self.status.resource, key, event, delivery);
    }
}

/// The parser's own error is dropped, because it can quote a value.
fn envelope(text: &str) -> anyhow::Result<Envelope<'_>> {
    Envelope::of(text).context("the API server sent something that is not an object")
}
