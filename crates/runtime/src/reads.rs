//! Reads objects so that no content can make one invisible.
//!
//! A user can write anything into `managedFields`, such as a time that does not parse or a megabyte of nesting, so it is
//! never parsed. Any other value that does not fit the type is left out and reported.

use anyhow::Context;
use catalog_json::{Parsed, parse_readable_fields};
use kube::Api;
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::{ObjectKey, low_priority, request_time};

/// A longer response is parsed on the low-priority thread, and counts in [`request_time`].
const MAX_ORDINARY_RESPONSE: usize = 64 << 10;

/// `None` if the object does not exist.
pub async fn get<K: Clone + DeserializeOwned + kube::Resource>(
    api: &Api<K>,
    name: &str,
) -> anyhow::Result<Option<Parsed<K>>> {
    get_text(api, name).await?.map(|text| parse(&text)).transpose()
}

/// The object as JSON text, with its `managedFields`.
pub async fn get_text<K: Clone + kube::Resource>(api: &Api<K>, name: &str) -> anyhow::Result<Option<String>> {
    let (collection, options) = (Request::new(api.resource_url()), GetParams::default());
    let request =
        if K::metadata_api() { collection.get_metadata(name, &options) } else { collection.get(name, &options) };
    match send(api, request?).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        outcome => outcome.map(Some).map_err(api_error),
    }
}

pub(crate) async fn send<K: Clone + kube::Resource>(
    api: &Api<K>,
    request: http::Request<Vec<u8>>,
) -> kube::Result<String> {
    let client = api.clone().into_client();
    // On the low-priority thread, the time would include the wait behind other namespaces' work.
    let (outcome, time) = low_priority::off_thread(async move {
        let sent = Instant::now();
        (client.request_text(request).await, sent.elapsed())
    })
    .await;
    match &outcome {
        Ok(text) if text.len() > MAX_ORDINARY_RESPONSE => {
            request_time::add(time);
            low_priority::switch().await;
        }
        Ok(_) => {}
        // An error is short even if the object is large, which an earlier response of the reconcile has then shown.
        Err(_) if !request_time::spent().is_zero() => request_time::add(time),
        Err(_) => {}
    }
    outcome
}

/// Parses an object's JSON text, without its `managedFields`.
pub fn parse<K: DeserializeOwned>(text: &str) -> anyhow::Result<Parsed<K>> {
    let parsed = Envelope::of(text).and_then(|envelope| parse_readable_fields(&envelope.stripped(text, false)));
    parsed.context("the API server's response is not an object of the expected kind")
}

/// The API server's message, without kube's dump of the whole response.
pub fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => other.into(),
    }
}

/// The parts of an object that are found before it is parsed.
#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    namespace: Option<&'a str>,
    name: Option<String>,
    resource_version: Option<&'a str>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.metadata.namespace, self.metadata.name.as_deref().unwrap_or_default())
    }

    pub fn version(&self) -> &'a str {
        self.metadata.resource_version.unwrap_or_default()
    }

    /// `text`, from which this envelope was read, with `null` in place of `managedFields` and optionally of the status.
    pub fn stripped(&self, text: &str, without_status: bool) -> String {
        let parts = self.metadata.managed_fields.into_iter().chain(self.status.filter(|_| without_status));
        let mut spans: Vec<_> =
            parts.map(|part| (part.get().as_ptr().addr() - text.as_ptr().addr(), part.get().len())).collect();
        spans.sort_unstable();
        let (mut stripped, mut position) = (String::new(), 0);
        for (start, length) in spans {
            stripped.extend([&text[position..start], "null"]);
            position = start + length;
        }
        stripped + &text[position..]
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_that_does_not_parse_hides_nothing_else() {
        let last = "9999-12-31T23:59:59Z";
        let mut secret = json!({"metadata": {"name": "db", "managedFields": [{"time": last}]}, "data": {"k": "dg=="}});
        let read = parse::<Secret>(&secret.to_string()).unwrap();
        assert!(read.unreadable.is_empty() && read.object.data.is_some());

        secret["metadata"]["deletionTimestamp"] = last.into();
        let read = parse::<Secret>(&secret.to_string()).unwrap();
        assert_eq!(read.unreadable, ["metadata.deletionTimestamp"]);
        assert_eq!(read.object.metadata.name.as_deref(), Some("db"));
    }
}
