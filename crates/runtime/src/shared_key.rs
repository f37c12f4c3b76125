//! A random key that several servers share through a Secret. Whichever starts first creates it.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use parking_lot::RwLock;
use uuid::Uuid;

use crate::{Change, Daemon, Informer};

const DATA_KEY: &str = "key";

/// Empty until [`Self::follow`] has returned. Clones share the key.
#[derive(Clone, Default)]
pub struct SharedKey(Arc<RwLock<Vec<u8>>>);

impl SharedKey {
    pub fn get(&self) -> Vec<u8> {
        self.0.read().clone()
    }

    /// Returns once the key in the Secret `name` is known. A changed key is used from then on, and a deleted Secret is
    /// created again with the same key.
    pub async fn follow(&self, daemon: &Daemon, name: &'static str) {
        let api = Api::<Secret>::namespaced(daemon.client.clone(), &daemon.namespace);
        self.clone().establish(api.clone(), name).await;
        let key = self.clone();
        Informer::new([api.clone()]).fields(&format!("metadata.name={name}")).spawn(move |change| match change {
            Change::Applied(secret) => drop(key.load(secret)),
            _ => drop(tokio::spawn(key.clone().establish(api.clone(), name))),
        });
    }

    async fn establish(self, api: Api<Secret>, name: &str) {
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let attempts = (|| self.read_or_create(&api, name))
            .retry(waits.with_max_delay(Duration::from_secs(10)).without_max_times());
        let _ = attempts
            .notify(|error, _| tracing::warn!("cannot get the key in Secret {name}, and will try again: {error:#}"))
            .await;
    }

    async fn read_or_create(&self, api: &Api<Secret>, name: &str) -> anyhow::Result<()> {
        if let Some(stored) = api.get_opt(name).await? {
            return self.load(stored);
        }
        // A version 4 UUID has 122 bits from the operating system's random number generator.
        let random = || [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).concat();
        let key = Some(self.get()).filter(|known| !known.is_empty()).unwrap_or_else(random);
        let new = Secret {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            data: Some([(DATA_KEY.into(), ByteString(key))].into()),
            ..Secret::default()
        };
        match api.create(&PostParams::default(), &new).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => self.load(api.get(name).await?),
            created => self.load(created?),
        }
    }

    fn load(&self, secret: Secret) -> anyhow::Result<()> {
        let key = secret.data.and_then(|mut data| data.remove(DATA_KEY)).unwrap_or_default().0;
        anyhow::ensure!(key.len() >= 16, "it needs at least 16 bytes under {DATA_KEY:?}; delete it to get a new key");
        *self.0.write() = key;
        Ok(())
    }
}
