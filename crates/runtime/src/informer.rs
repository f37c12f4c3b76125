//! Lists and watches the objects of a kind, and calls a handler for each change.
//!
//! It differs from kube's `watcher` in four ways. A list is streamed, so memory does not depend on the size of a page.
//! Each object is parsed by itself, so a bad one cannot block its kind. Objects that vanished between two lists are
//! reported as deleted. And a watch that breaks is followed by a list, because etcd may have been restored meanwhile.

mod reflector;

use std::sync::Arc;
use std::time::Instant;

use catalog_json::{Parsed, parse_readable_fields};
use kube::api::ListParams;
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::ObjectKey;
use crate::streaming::PAGE_SIZE;
use reflector::{Event, Handler, Reflector, Status};

#[derive(Debug)]
pub enum Change<K> {
    /// The object as it is now, without `managedFields`. A relist repeats unchanged objects, and may show a new
    /// object under an old name with no `Deleted` in between.
    Applied(K),
    /// With the resourceVersion of the deletion, unless a relist found the object missing.
    Deleted(ObjectKey, Option<String>),
    /// The object exists but does not parse as `K`, which has been logged. It comes with the fields that do parse.
    Unreadable(ObjectKey, Option<Parsed<K>>),
}

/// Where a controller learnt of a change.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Source {
    /// A list that began at this time.
    List(Instant),
    Watch,
    /// The response to its own write or read.
    Response,
}

/// How an informer got a change.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub source: Source,
    /// The length of the object as the API server sent it, with its `managedFields`. It is 0 for a deletion.
    pub bytes: usize,
}

/// The state of some informers. Several can be collected into one.
#[derive(Clone)]
pub struct Synced(Vec<Arc<Status>>);

impl Synced {
    /// Returns once every object that existed at the start has been reported.
    pub async fn wait(&self) {
        for status in &self.0 {
            status.listed.cancelled().await;
        }
    }

    /// Each resource, such as `secrets`, with the reason why its informer is not in sync, if it is not.
    pub fn resources(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.0.iter().map(|status| (status.resource.as_str(), status.problem()))
    }
}

impl FromIterator<Synced> for Synced {
    fn from_iter<I: IntoIterator<Item = Synced>>(informers: I) -> Self {
        Self(informers.into_iter().flat_map(|informer| informer.0).collect())
    }
}

/// One list and watch for each `Api`, all feeding one handler.
pub struct Informer<K> {
    apis: Vec<Api<K>>,
    options: ListParams,
    without_status: bool,
    stop: CancellationToken,
}

impl<K: Resource + DeserializeOwned + Send + 'static> Informer<K> {
    pub fn new(apis: impl IntoIterator<Item = Api<K>>) -> Self {
        Self {
            apis: apis.into_iter().collect(),
            options: ListParams::default().limit(PAGE_SIZE),
            without_status: false,
            stop: CancellationToken::new(),
        }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { options: self.options.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { options: self.options.fields(selector), ..self }
    }

    /// Saves the time to parse each object's status.
    pub fn without_status(self) -> Self {
        Self { without_status: true, ..self }
    }

    pub fn until(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Watches until the process ends or [`Self::until`] stops it, and retries every error. `handler` must not block.
    pub fn spawn(self, mut handler: impl FnMut(Change<K>) + Send + 'static) -> Synced {
        self.spawn_with_delivery(move |change, _| handler(change))
    }

    pub fn spawn_with_delivery(self, mut handler: impl FnMut(Change<K>, Delivery) + Send + 'static) -> Synced {
        let handler: Handler = Arc::new(Mutex::new(move |resource: &str, key, event, delivery| match event {
            Event::Applied(text) => handler(parse(resource, key, &text), delivery),
            Event::Deleted(version) => handler(Change::Deleted(key, version), delivery),
        }));
        let start = |api: Api<K>| {
            let (url, status) = (api.resource_url().to_owned(), Status::new(api.resource_url()));
            let reflector = Reflector {
                client: api.into_client(),
                collection: kube::core::Request::new(url),
                options: self.options.clone(),
                metadata_only: K::metadata_api(),
                without_status: self.without_status,
                handler: handler.clone(),
                status: status.clone(),
            };
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(reflector.run()));
            status
        };
        Synced(self.apis.into_iter().map(start).collect())
    }
}

fn parse<K: DeserializeOwned>(resource: &str, key: ObjectKey, text: &str) -> Change<K> {
    match parse_readable_fields(text) {
        Some(Parsed { object, unreadable }) if unreadable.is_empty() => Change::Applied(object),
        parsed => {
            let field = parsed.as_ref().and_then(|parsed| parsed.unreadable.first());
            tracing::error!(resource, object = %key, ?field, "cannot read an object");
            Change::Unreadable(key, parsed)
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{Client, ResourceExt, client::Body};
    use serde_json::{Value, json};

    use super::*;

    fn object(name: &str) -> Value {
        json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": "7"}})
    }

    #[tokio::test]
    async fn survives_a_bad_object_and_lists_again_after_any_watch_that_breaks() {
        let [a, b, c, mut bad] = ["a", "b", "c", "bad"].map(object);
        bad["metadata"]["creationTimestamp"] = json!("never");
        let event = |type_: &str, object: &Value| json!({"type": type_, "object": object}).to_string() + "\n";
        let list = |metadata: Value, items: &[&Value]| json!({"metadata": metadata, "items": items}).to_string();
        let mut script = [
            ("limit=", list(json!({"continue": "more"}), &[&a, &bad])),
            ("continue=more", list(json!({"resourceVersion": "5"}), &[&b])),
            ("resourceVersion=5", event("ADDED", &c) + &event("DELETED", &a) + &event("ERROR", &json!({"code": 410}))),
            ("limit=", list(json!({"resourceVersion": "9"}), &[&bad, &b])),
            // This watch ends early, as when the API server is stopped for a restore of etcd.
            ("resourceVersion=9", String::new()),
            ("limit=", list(json!({"resourceVersion": "2"}), &[&a])),
        ]
        .into_iter();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let step = script.next();
            async move {
                let Some((query, answer)) = step else { return std::future::pending().await };
                assert!(request.uri().query().unwrap().contains(query), "{} lacks {query}", request.uri());
                http::Response::builder().body(Body::from(answer.into_bytes()))
            }
        });

        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        let synced = Informer::new([Api::<ConfigMap>::all(Client::new(server, "default"))]).spawn(move |change| {
            let line = match change {
                Change::Applied(object) => format!("+{}", object.name_any()),
                Change::Deleted(key, _) => format!("-{key}"),
                Change::Unreadable(_, object) => format!("?{}", object.unwrap().object.name_any()),
            };
            sender.send(line).unwrap();
        });
        assert!(synced.resources().all(|(resource, problem)| resource == "configmaps" && problem.is_some()));

        synced.wait().await;
        assert!(changes.len() >= 3 && synced.resources().all(|(_, problem)| problem.is_none()));
        for expected in ["+a", "?bad", "+b", "+c", "-shop/a", "?bad", "+b", "-shop/c", "+a", "-shop/b", "-shop/bad"] {
            assert_eq!(changes.recv().await.unwrap(), expected);
        }
    }
}
