//! ClusterServiceBroker and ServiceBroker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

use crate::values::{is_default, null_as_default};
use crate::{
    AdmissionStatus, ByteString, Conditions, GoDuration, LabelSelector, Object, ObjectRef, SavedSettings, Time,
};

pub type Broker = Object<BrokerSpec, BrokerStatus>;

/// The broker's address and connection settings.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerSpec {
    /// Base URL of the broker, without /v2. It may hold a path.
    #[serde_with(skip_apply)]
    pub url: String,
    /// Do not verify the broker's certificate. Prefer caBundle.
    #[serde(rename = "insecureSkipTLSVerify")]
    pub insecure_skip_tls_verify: bool,
    /// PEM root certificates, in base64, to trust in place of the system's.
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub ca_bundle: Option<ByteString>,
    /// How to authenticate to the broker.
    pub auth_info: Option<AuthInfo>,
    /// Duration (the default) fetches the catalog again on a timer; Manual only on a change or a request.
    pub relist_behavior: Option<RelistBehavior>,
    /// Time between fetches of the catalog, such as 15m. Overrides the controller's setting.
    pub relist_duration: Option<GoDuration>,
    /// Increment it to fetch the catalog now.
    pub relist_requests: i64,
    /// Which of the broker's services and plans to list.
    pub catalog_restrictions: Option<CatalogRestrictions>,
    /// How long one call to the broker may take, such as 2m. Overrides the controller's setting.
    pub request_timeout: Option<GoDuration>,
    /// The Open Service Broker API version to use, such as "2.14". Fields of newer versions are not sent.
    pub api_version: String,
    /// Only namespaces with these labels may order from this broker. Existing instances are not affected.
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum RelistBehavior {
    #[default]
    #[serde(alias = "")]
    Duration,
    Manual,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct AuthInfo {
    /// Basic authentication, from a Secret with the keys username and password.
    pub basic: Option<AuthSource>,
    /// A bearer token, from a Secret with the key token. Ignored when basic is set.
    pub bearer: Option<AuthSource>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthSource {
    /// The Secret. A ServiceBroker always reads it from its own namespace.
    pub secret_ref: Option<ObjectRef>,
}

#[apply(_ => #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogRestrictions {
    /// Selectors that a class must all match, over name, spec.externalName and spec.externalID. For example
    /// "spec.externalName in (mysql, redis)".
    pub service_class: Vec<String>,
    /// Selectors that a plan must all match, over name, spec.externalName, spec.externalID, spec.free and the class's
    /// object name (spec.clusterServiceClass.name or spec.serviceClass.name).
    pub service_plan: Vec<String>,
}

/// The result of the last fetch of the catalog.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerStatus {
    /// Ready is true if the last fetch of the catalog succeeded.
    pub conditions: Conditions,
    /// The generation that the conditions describe; -1 until the controller has seen the object.
    pub observed_generation: Option<i64>,
    /// The generation at the last successful fetch.
    pub reconciled_generation: i64,
    /// When the first of the current consecutive failed fetches happened.
    pub operation_start_time: Option<Time>,
    /// When the catalog was last fetched.
    pub last_catalog_retrieval_time: Option<Time>,
    /// The state in one word.
    pub last_condition_state: String,
    /// What needs attention although the broker is Ready, as the reason of a condition.
    pub warning: Option<String>,
    /// Catalog entries that could not be listed and fields that are ignored, each with the reason. At most 50 are
    /// named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped_entries: Vec<String>,
    /// The resourceVersion of the auth Secret at the last successful fetch.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub auth_secret_version: String,
    /// The Open Service Broker API version in use with the broker.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// What admins have set on the broker's classes and plans. It is restored if a class or plan is deleted and listed
    /// again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saved_settings: Vec<SavedSettings>,
    /// The admission checks that the controller has verified for this object.
    pub admission: Option<Box<AdmissionStatus>>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum AuthScheme {
    Basic,
    Bearer,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct AuthSecret<'a> {
    pub scheme: AuthScheme,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Broker {
    pub fn auth_secret(&self) -> Option<AuthSecret<'_>> {
        let auth = self.spec.auth_info.as_ref()?;
        let (scheme, source) = match &auth.basic {
            Some(basic) => (AuthScheme::Basic, basic),
            None => (AuthScheme::Bearer, auth.bearer.as_ref()?),
        };
        let secret = source.secret_ref.as_ref()?;
        Some(AuthSecret { scheme, namespace: self.namespace().unwrap_or(&secret.namespace), name: &secret.name })
    }
}
