//! A random value that is generated once, and kept in a Secret or ConfigMap for all servers and all their restarts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::{Change, Informer};

/// A kind of object that can hold the value.
pub trait Holder:
    Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Value: Clone + Default + PartialEq + Send + Sync;

    fn generate() -> Self::Value;
    fn with_value(metadata: ObjectMeta, value: Self::Value) -> Self;
    fn value(self) -> anyhow::Result<Self::Value>;
}

/// It is empty until [`Self::follow`] has returned. Clones share the value.
#[derive(Clone, Default)]
pub struct SharedValue<H: Holder>(Arc<RwLock<H::Value>>);

impl<H: Holder> SharedValue<H> {
    pub fn get(&self) -> H::Value {
        self.0.read().clone()
    }

    /// Returns once the value in the object `name` is known, after creating the object if need be. A changed value is
    /// used from then on, and a deleted object is created again with the same value.
    pub async fn follow(&self, api: Api<H>, name: &str) {
        self.clone().establish(api.clone(), name.into()).await;
        let (this, name) = (self.clone(), name.to_owned());
        Informer::new([api.clone()]).fields(&format!("metadata.name={name}")).spawn(move |change| match change {
            Change::Applied(holder) => drop(holder.value().map(|value| *this.0.write() = value)),
            _ => drop(tokio::spawn(this.clone().establish(api.clone(), name.clone()))),
        });
    }

    async fn establish(self, api: Api<H>, name: String) {
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let attempts = (|| self.read_or_create(&api, &name))
            .retry(waits.with_max_delay(Duration::from_secs(10)).without_max_times());
        let _ = attempts
            .notify(|error, _| tracing::error!("cannot use {} {name}, and will try again: {error:#}", H::kind(&())))
            .await;
    }

    async fn read_or_create(&self, api: &Api<H>, name: &str) -> anyhow::Result<()> {
        let holder = match api.get_opt(name).await? {
            Some(stored) => stored,
            None => {
                let value = Some(self.get()).filter(|known| *known != H::Value::default()).unwrap_or_else(H::generate);
                let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
                match api.create(&PostParams::default(), &H::with_value(metadata, value)).await {
                    Err(kube::Error::Api(status)) if status.is_already_exists() => api.get(name).await?,
                    created => created?,
                }
            }
        };
        *self.0.write() = holder.value()?;
        Ok(())
    }
}

/// A Secret holds a cryptographic key under `key`.
impl Holder for Secret {
    type Value = Vec<u8>;

    fn generate() -> Vec<u8> {
        // A version 4 UUID has 122 bits from the operating system's random number generator.
        [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).concat()
    }

    fn with_value(metadata: ObjectMeta, key: Vec<u8>) -> Self {
        Self { metadata, data: Some([("key".into(), ByteString(key))].into()), ..Self::default() }
    }

    fn value(self) -> anyhow::Result<Vec<u8>> {
        let key = self.data.and_then(|mut data| data.remove("key")).map(|key| key.0).filter(|key| key.len() >= 16);
        key.context("it needs at least 16 bytes under \"key\"; delete it to get a new key")
    }
}

/// A ConfigMap holds an id under `id`.
impl Holder for ConfigMap {
    type Value = String;

    fn generate() -> String {
        Uuid::new_v4().to_string()
    }

    fn with_value(metadata: ObjectMeta, id: String) -> Self {
        Self { metadata, data: Some([("id".into(), id)].into()), ..Self::default() }
    }

    fn value(self) -> anyhow::Result<String> {
        let id = self.data.and_then(|data| Some(data.get("id")?.trim().to_owned())).filter(|id| !id.is_empty());
        id.context("it has no key \"id\"; set it, or delete the ConfigMap to get a new id")
    }
}
