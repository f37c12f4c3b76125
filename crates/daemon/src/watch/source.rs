//! The list and watch protocol for one URL. It knows no object type, so it is compiled once for all kinds.

use std::{collections::HashSet, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::{
    Client,
    api::{ListParams, WatchParams},
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Key;

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 120;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(MIN_PAUSE)
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();

pub(super) trait Sink: Send + Sync {
    fn applied(&self, json: &str) -> serde_json::Result<()>;
    fn unreadable(&self, key: Key);
    fn deleted(&self, key: Key);
}

pub(super) struct Source {
    pub client: Client,
    pub request: Request,
    pub params: ListParams,
    pub metadata_only: bool,
    pub sink: Box<dyn Sink>,
    /// What the sink has been told exists.
    pub known: HashSet<Key>,
    /// Where the next watch resumes. Without one, a list comes first.
    pub version: Option<String>,
    pub listed: CancellationToken,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Notice<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

/// The parts that matter here of the metadata of an object, a bookmark or a list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: Option<String>,
    #[serde(default)]
    name: String,
    resource_version: Option<String>,
    r#continue: Option<String>,
}

fn identify(object: &RawValue) -> serde_json::Result<(Key, Option<String>)> {
    let Object { metadata } = serde_json::from_str(object.get())?;
    Ok((Key { namespace: metadata.namespace, name: metadata.name }, metadata.resource_version))
}

impl Source {
    pub async fn run(mut self) {
        let mut pauses = RECONNECT.build();
        let mut reported = None;
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            match outcome {
                Ok(()) => (pauses, reported) = (RECONNECT.build(), None),
                Err(error) => {
                    // Too old for the server, or too new, as after its store was restored.
                    let code = error.downcast_ref().and_then(status_code);
                    self.version.take_if(|_| matches!(code, Some(410 | 504)));
                    let cause = Some(error.to_string());
                    if code != Some(410) && cause != reported {
                        tracing::warn!(url = self.request.url_path, cause, "cannot watch; retrying");
                    }
                    reported = cause;
                    sleep(pauses.next().unwrap_or(MIN_PAUSE)).await;
                }
            }
        }
    }

    async fn list(&mut self) -> anyhow::Result<()> {
        let mut params = self.params.clone();
        let mut missing = self.known.clone();
        self.version = loop {
            let request = if self.metadata_only { Request::list_metadata } else { Request::list };
            let text = self.client.request_text(request(&self.request, &params)?).await?;
            let page: Page = serde_json::from_str(&text)?;
            for object in page.items.unwrap_or_default() {
                let (key, _) = identify(object)?;
                missing.remove(&key);
                self.apply(key, object);
            }
            params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break Some(page.metadata.resource_version.unwrap_or_default());
            }
        };
        missing.into_iter().for_each(|key| self.delete(key));
        self.listed.cancel();
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> anyhow::Result<()> {
        let params = WatchParams {
            label_selector: self.params.label_selector.clone(),
            field_selector: self.params.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        let body = self.client.request_stream(request(&self.request, &params, version)?).await?;
        let mut lines = std::pin::pin!(body.lines());
        while let Some(line) = timeout(SILENCE_LIMIT, lines.try_next()).await?? {
            let Notice { r#type, object } = serde_json::from_str(&line)?;
            if r#type == "ERROR" {
                return Err(kube::Error::Api(serde_json::from_str::<Box<Status>>(object.get())?).into());
            }
            let (key, version) = identify(object)?;
            match r#type {
                "ADDED" | "MODIFIED" => self.apply(key, object),
                "DELETED" => self.delete(key),
                _ => {}
            }
            self.version = version;
        }
        // A server that is shutting down ends every watch at once.
        sleep(MIN_PAUSE).await;
        Ok(())
    }

    fn apply(&mut self, key: Key, object: &RawValue) {
        if let Err(error) = self.sink.applied(object.get()) {
            let url = &self.request.url_path;
            // The parser's message can quote a value.
            let cause = (!url.ends_with("/secrets")).then(|| error.to_string());
            tracing::error!(url, object = %key, cause, "cannot read an object");
            self.sink.unreadable(key.clone());
        }
        self.known.insert(key);
    }

    fn delete(&mut self, key: Key) {
        self.known.remove(&key);
        self.sink.deleted(key);
    }
}

fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{Api, ResourceExt, client::Body};
    use serde_json::{Value, json};

    use crate::{Change, Watch};

    fn object(name: &str, data: Value) -> Value {
        json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": "7"}, "data": data})
    }

    #[tokio::test]
    async fn survives_a_bad_object_and_reports_what_vanished_during_a_relist() {
        let [a, b, c] = ["a", "b", "c"].map(|name| object(name, json!({})));
        let bad = object("bad", json!(1));
        let mut script = [
            ("limit=2", json!({"metadata": {"continue": "more"}, "items": [a, bad]})),
            ("continue=more", json!({"metadata": {"resourceVersion": "5"}, "items": [b]})),
            ("resourceVersion=5", json!({"type": "ADDED", "object": c})),
            ("resourceVersion=7", json!({"type": "DELETED", "object": a})),
            ("resourceVersion=7", json!({"type": "ERROR", "object": {"code": 410}})),
            ("limit=2", json!({"metadata": {"resourceVersion": "9"}, "items": [bad, b]})),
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
        let api = Api::<ConfigMap>::all(kube::Client::new(server, "default"));
        let synced = Watch::new([api]).page_size(2).spawn(move |change| {
            let line = match change {
                Change::Applied(object) => format!("+{}", object.name_any()),
                Change::Deleted(key) => format!("-{key}"),
                Change::Unreadable(key) => format!("?{key}"),
            };
            sender.send(line).unwrap();
        });

        assert!(!synced.is_done());
        synced.wait().await;
        assert!(changes.len() >= 3);
        for expected in ["+a", "?shop/bad", "+b", "+c", "-shop/a", "?shop/bad", "+b", "-shop/c"] {
            assert_eq!(changes.recv().await.unwrap(), expected);
        }
    }
}
