//! The Secret in which the controller keeps an instance while it is undeleted.
//!
//! Kubernetes cannot cancel a deletion, so the object is replaced. The Secret is in the controller's namespace, because
//! the instance's own namespace may be deleted meanwhile.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::{Instance, keys, names};

const DATA_KEY: &str = "undeletion.json";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Undeletion {
    /// The deleted object, with its status.
    pub instance: Instance,
    /// The name that it comes back under.
    pub name: String,
    /// The name, labels and annotations of its namespace, from which that can be created again.
    pub namespace: ObjectMeta,
}

impl Undeletion {
    pub fn secret_name(namespace: &str, name: &str) -> String {
        format!("undeletion-{}", names::label_value(&format!("{namespace}/{name}")))
    }

    pub fn to_secret(&self) -> Secret {
        let namespace = self.instance.namespace().unwrap_or_default();
        let target = self.instance.status.progress.target.clone().unwrap_or_default();
        let broker = target.broker_namespace.map(|own| format!("{own}/")).unwrap_or_default() + &target.broker_name;
        let annotations = [(keys::UNDELETION_NAME.into(), self.name.clone()), (keys::UNDELETION_BROKER.into(), broker)];
        let metadata = ObjectMeta {
            annotations: Some(annotations.into()),
            name: Some(Self::secret_name(namespace, &self.name)),
            labels: Some([(keys::UNDELETION.into(), namespace.into())].into()),
            ..ObjectMeta::default()
        };
        let text = serde_json::to_vec(self).expect("an object is JSON");
        Secret { metadata, data: Some([(DATA_KEY.into(), ByteString(text))].into()), ..Secret::default() }
    }

    pub fn from_secret(secret: &Secret) -> serde_json::Result<Self> {
        serde_json::from_slice(secret.data.as_ref().and_then(|data| data.get(DATA_KEY)).map_or(&[], |text| &text.0))
    }
}
