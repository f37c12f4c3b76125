//! One request, as the broker saw it.

use std::collections::BTreeMap;
use std::time::Instant;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Op;

#[derive(Clone, Debug)]
pub struct Call {
    pub operation: Op,
    /// The id is empty for a catalog request.
    pub instance_id: String,
    pub binding_id: Option<String>,
    pub query: BTreeMap<String, String>,
    /// Header names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body is `null` if the request has none.
    pub body: Value,
    /// The body as it was sent, in which numbers are exact.
    pub text: String,
    pub at: Instant,
}

impl Call {
    /// Parses a request whose `path` follows `/v2/`. Returns `None` if the request is not an OSB operation.
    pub(super) fn parse(request: &http::request::Parts, path: &str, body: &[u8]) -> Option<Self> {
        let segments: Vec<_> = path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let (instance_id, binding_id, rest) = match &segments[..] {
            ["catalog"] => ("", None, &segments[..]),
            ["service_instances", instance, "service_bindings", binding, rest @ ..] => {
                (*instance, Some(*binding), rest)
            }
            ["service_instances", instance, rest @ ..] => (*instance, None, rest),
            _ => return None,
        };
        let operation = match (request.method.as_str(), binding_id, rest) {
            ("GET", None, ["catalog"]) => Op::Catalog,
            ("PUT", None, []) => Op::Provision,
            ("PATCH", None, []) => Op::Update,
            ("DELETE", None, []) => Op::Deprovision,
            ("GET", None, []) => Op::FetchInstance,
            ("GET", None, ["last_operation"]) => Op::PollInstance,
            ("PUT", Some(_), []) => Op::Bind,
            ("DELETE", Some(_), []) => Op::Unbind,
            ("GET", Some(_), []) => Op::FetchBinding,
            ("GET", Some(_), ["last_operation"]) => Op::PollBinding,
            _ => return None,
        };
        let headers = request.headers.iter();
        Some(Self {
            operation,
            instance_id: instance_id.into(),
            binding_id: binding_id.map(Into::into),
            query: url::form_urlencoded::parse(request.uri.query().unwrap_or("").as_bytes()).into_owned().collect(),
            headers: headers.map(|(name, value)| (name.to_string(), value.to_str().unwrap_or("").into())).collect(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            text: String::from_utf8_lossy(body).into(),
            at: Instant::now(),
        })
    }

    /// The binding id, or the instance id if the call is not about a binding.
    pub fn id(&self) -> &str {
        self.binding_id.as_deref().unwrap_or(&self.instance_id)
    }

    /// A string from the body or the query, such as `plan_id`.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.body[name].as_str().or(self.query.get(name).map(String::as_str))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn accepts_incomplete(&self) -> bool {
        self.field("accepts_incomplete") == Some("true")
    }

    /// The Kubernetes user in the originating identity.
    pub fn identity(&self) -> Option<Value> {
        let encoded = self.header("x-broker-api-originating-identity")?.strip_prefix("kubernetes ")?;
        serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()
    }
}
