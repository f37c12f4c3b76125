//! Lists and watches the objects of a kind with kube's `watcher`, and calls a handler for each change.
//!
//! It adds two things to `watcher`. Each object is parsed by itself, so that a bad one cannot block its kind; kube's
//! `DeserializeGuard` still fails a whole list over bad metadata. And objects that vanished between two lists are
//! reported as deleted.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use crate::ObjectKey;

const MIN_PAUSE: Duration = Duration::from_millis(200);
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(MIN_PAUSE)
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();

#[derive(Debug)]
pub enum Change<K> {
    /// The object as it is now, without `managedFields`. A relist repeats unchanged objects, and may show a new
    /// object under an old name with no `Deleted` in between.
    Applied(K),
    /// With the resourceVersion of the deletion, unless a relist found the object missing.
    Deleted(ObjectKey, Option<String>),
    /// The object exists but does not parse as `K`. This has been logged.
    Unreadable(ObjectKey),
}

/// Tells whether every object that existed at the start has been reported.
#[derive(Clone)]
pub struct Synced(Vec<CancellationToken>);

impl Synced {
    pub async fn wait(&self) {
        for listed in &self.0 {
            listed.cancelled().await;
        }
    }
}

/// One list and watch for each `Api`, all feeding one handler.
pub struct Informer<K> {
    apis: Vec<Api<K>>,
    config: watcher::Config,
}

impl<K: Resource + DeserializeOwned + Send + 'static> Informer<K> {
    pub fn new(apis: impl IntoIterator<Item = Api<K>>) -> Self {
        // The server ends each watch after the timeout, so a longer silence shows a dead connection.
        Self { apis: apis.into_iter().collect(), config: watcher::Config::default().page_size(250).timeout(120) }
    }

    /// A page is held in memory whole, so choose a small one where objects may be large.
    pub fn page_size(self, objects: u32) -> Self {
        Self { config: self.config.page_size(objects), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { config: self.config.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { config: self.config.fields(selector), ..self }
    }

    /// Watches until the process ends, and retries every error. `handler` must not block.
    pub fn spawn(self, mut handler: impl FnMut(Change<K>) + Send + 'static) -> Synced {
        let parse = move |url: &str, change: Change<&Unparsed>| match change {
            Change::Applied(unparsed) => handler(unparsed.parse(url)),
            Change::Deleted(key, version) => handler(Change::Deleted(key, version)),
            Change::Unreadable(key) => handler(Change::Unreadable(key)),
        };
        let handler: Handler = Arc::new(Mutex::new(parse));
        let start = |api: Api<K>| {
            let (url, listed) = (api.resource_url().to_owned(), CancellationToken::new());
            let (client, config, handler) = (api.into_client(), self.config.clone(), handler.clone());
            match K::metadata_api() {
                true => tokio::spawn(watch::<true>(client, url, config, handler, listed.clone())),
                false => tokio::spawn(watch::<false>(client, url, config, handler, listed.clone())),
            };
            listed
        };
        Synced(self.apis.into_iter().map(start).collect())
    }
}

type Handler = Arc<Mutex<dyn FnMut(&str, Change<&Unparsed>) + Send>>;

/// It knows no object type, so it is compiled once for all kinds.
async fn watch<const METADATA_ONLY: bool>(
    client: Client,
    url: String,
    config: watcher::Config,
    handler: Handler,
    listed: CancellationToken,
) {
    let start = || watcher(Api::<AnyKind<METADATA_ONLY>>::all_with(client.clone(), &url), config.clone()).boxed();
    let (mut events, mut pauses, mut last_error) = (start(), RECONNECT.build(), None);
    let (mut known, mut not_yet_relisted) = (HashSet::new(), HashSet::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => not_yet_relisted = known.clone(),
            Ok(Event::InitApply(AnyKind(object)) | Event::Apply(AnyKind(object))) => {
                let key = ObjectKey::of(&object.metadata);
                not_yet_relisted.remove(&key);
                known.insert(key);
                handler.lock()(&url, Change::Applied(&object));
                (pauses, last_error) = (RECONNECT.build(), None);
            }
            Ok(Event::Delete(AnyKind(object))) => {
                let key = ObjectKey::of(&object.metadata);
                known.remove(&key);
                handler.lock()(&url, Change::Deleted(key, object.metadata.resource_version));
            }
            Ok(Event::InitDone) => {
                for key in std::mem::take(&mut not_yet_relisted) {
                    known.remove(&key);
                    handler.lock()(&url, Change::Deleted(key, None));
                }
                listed.cancel();
            }
            Err(error) => {
                let (code, cause) = (status_code(&error), Some(error.to_string()));
                if code != Some(410) && cause != last_error {
                    tracing::warn!(url, cause, "cannot watch; retrying");
                }
                // The resourceVersion is too old for the server, or too new, as after etcd was restored.
                if matches!(code, Some(410 | 504)) {
                    events = start();
                }
                last_error = cause;
                tokio::time::sleep(pauses.next().unwrap_or(MIN_PAUSE)).await;
            }
        }
    }
}

fn status_code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status) | WatchStartFailed(kube::Error::Api(status)) | WatchFailed(kube::Error::Api(status)) => {
            Some(status.code)
        }
        _ => None,
    }
}

/// An object as JSON text. Its metadata has only the namespace, name and resourceVersion.
#[derive(Clone, Debug)]
struct Unparsed {
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Unparsed {
    fn parse<K: Resource + DeserializeOwned>(&self, url: &str) -> Change<K> {
        match serde_json::from_str::<K>(self.json.get()) {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                Change::Applied(object)
            }
            Err(error) => {
                // The parser's message can quote a value.
                let (key, cause) =
                    (ObjectKey::of(&self.metadata), (!url.ends_with("/secrets")).then(|| error.to_string()));
                tracing::error!(url, object = %key, cause, "cannot read an object");
                Change::Unreadable(key)
            }
        }
    }
}

/// [`Unparsed`] as a resource for kube, whose dynamic type is the URL of its collection.
#[derive(Clone, Debug)]
struct AnyKind<const METADATA_ONLY: bool>(Unparsed);

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for AnyKind<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            namespace: Option<String>,
            name: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { namespace, name, resource_version } =
            serde_json::from_str::<Envelope>(json.get()).map_err(D::Error::custom)?.metadata;
        Ok(Self(Unparsed { metadata: ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() }, json }))
    }
}

impl<const METADATA_ONLY: bool> Resource for AnyKind<METADATA_ONLY> {
    type DynamicType = String;
    type Scope = kube::core::DynamicResourceScope;

    fn url_path(url: &String, _: Option<&str>) -> String {
        url.clone()
    }
    fn metadata_api() -> bool {
        METADATA_ONLY
    }
    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
    // kube needs these four only to build the URL.
    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }
    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }
    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }
    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{ResourceExt, client::Body};
    use serde_json::{Value, json};

    use super::*;

    fn object(name: &str, data: Value) -> Value {
        json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": "7"}, "data": data})
    }

    #[tokio::test]
    async fn survives_a_bad_object_and_reports_what_vanished_during_a_relist() {
        let [a, b, c] = ["a", "b", "c"].map(|name| object(name, json!({})));
        let mut bad = object("bad", json!({}));
        bad["metadata"]["creationTimestamp"] = json!("never");
        let event = |type_: &str, object: &Value| format!(r#"{{"type": "{type_}", "object": {object}}}"#);
        let mut script = [
            ("limit=2", json!({"metadata": {"continue": "more"}, "items": [a, bad]}).to_string()),
            ("continue=more", json!({"metadata": {"resourceVersion": "5"}, "items": [b]}).to_string()),
            ("resourceVersion=5", event("ADDED", &c)),
            ("resourceVersion=7", event("DELETED", &a)),
            ("resourceVersion=7", event("ERROR", &json!({"code": 504}))),
            ("limit=2", json!({"metadata": {"resourceVersion": "9"}, "items": [bad, b]}).to_string()),
        ]
        .into_iter();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let step = script.next();
            async move {
                let Some((query, answer)) = step else { return std::future::pending().await };
                assert!(request.uri().query().unwrap().contains(query), "{} lacks {query}", request.uri());
                http::Response::builder().body(Body::from(format!("{answer}\n").into_bytes()))
            }
        });

        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        let api = Api::<ConfigMap>::all(Client::new(server, "default"));
        let synced = Informer::new([api]).page_size(2).spawn(move |change| {
            let line = match change {
                Change::Applied(object) => format!("+{}", object.name_any()),
                Change::Deleted(key, _) => format!("-{key}"),
                Change::Unreadable(key) => format!("?{key}"),
            };
            sender.send(line).unwrap();
        });

        synced.wait().await;
        assert!(changes.len() >= 3);
        for expected in ["+a", "?shop/bad", "+b", "+c", "-shop/a", "?shop/bad", "+b", "-shop/c"] {
            assert_eq!(changes.recv().await.unwrap(), expected);
        }
    }
}
