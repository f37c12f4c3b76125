//! Stands in for the Deployment controller, the kubelet and kube-proxy: each replica of each Deployment becomes a local
//! process with a loopback address and a token of its own. No Pod or ReplicaSet objects are made.

mod container;
mod pod;
mod services;

use std::{fmt::Debug, net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{reflector, reflector::Store, watcher},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Notify;

use self::{pod::Pod, services::Forwarders};
use super::{Plan, network::Network, process::Processes};
use crate::{folder::Folder, kubeconfig::ApiServer};

type Pods = Arc<Mutex<Vec<Arc<Pod>>>>;

pub struct Kubelet {
    client: Client,
    api: ApiServer,
    plan: Plan,
    network: Network,
    folder: Folder,
    processes: Processes,
    pods: Pods,
    changed: Arc<Notify>,
}

impl Kubelet {
    pub fn new(
        client: Client,
        api: ApiServer,
        plan: Plan,
        network: Network,
        folder: Folder,
        processes: Processes,
    ) -> Self {
        Self { client, api, plan, network, folder, processes, pods: Pods::default(), changed: Arc::default() }
    }

    pub async fn run(self) {
        let (deployments, services) = (self.follow::<Deployment>(), self.follow::<Service>());
        let mut forwarders = Forwarders::new(self.pods.clone());
        loop {
            forwarders.follow(&services.state()).await;
            let mut live = deployments.state();
            live.retain(|deployment| deployment.metadata.deletion_timestamp.is_none());
            self.pods.lock().retain(|pod| {
                if !live.iter().any(|deployment| deployment.uid() == pod.owner) {
                    pod.stop();
                }
                !pod.is_gone()
            });
            for deployment in live {
                if let Err(error) = self.reconcile(&deployment).await {
                    eprintln!("Deployment {}: {error:#}", deployment.name_any());
                }
            }
            tokio::time::timeout(Duration::from_secs(1), self.changed.notified()).await.ok();
        }
    }

    fn follow<K>(&self) -> Store<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let (store, writer) = reflector::store();
        let mut events = reflector(writer, watcher(Api::<K>::all(self.client.clone()), Default::default())).boxed();
        let changed = self.changed.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(_) => changed.notify_one(),
                    Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
                }
            }
        });
        store
    }

    async fn reconcile(&self, deployment: &Deployment) -> Result<()> {
        let spec = deployment.spec.as_ref().context("it has no spec")?;
        let wanted = spec.replicas.unwrap_or(1);
        let recreates = spec.strategy.as_ref().is_some_and(|strategy| strategy.type_.as_deref() == Some("Recreate"));
        let own: Vec<_> = self.pods.lock().iter().filter(|pod| pod.owner == deployment.uid()).cloned().collect();
        let (mut current, old): (Vec<_>, Vec<_>) = own
            .into_iter()
            .partition(|pod| pod.template == spec.template && pod.ordinal < wanted && !pod.is_stopping());

        let mut started = Ok(());
        if !recreates || old.iter().all(|pod| pod.template == spec.template) {
            for ordinal in 0..wanted {
                if !current.iter().any(|pod| pod.ordinal == ordinal) {
                    started = self.start_pod(deployment, ordinal).await.map(|pod| current.push(pod)).and(started);
                }
            }
        }
        let ready = |pods: &[Arc<Pod>]| pods.iter().filter(|pod| pod.is_ready()).count();
        let rolled_out = ready(&current) == wanted as usize;
        old.iter().filter(|pod| recreates || rolled_out || pod.ordinal >= wanted).for_each(|pod| pod.stop());

        let count = Count {
            wanted: wanted as usize,
            all: current.len() + old.len(),
            updated: current.len(),
            ready: ready(&current) + ready(&old),
        };
        self.write_status(deployment, count).await.and(started)
    }

    async fn start_pod(&self, deployment: &Deployment, ordinal: i32) -> Result<Arc<Pod>> {
        let pod = Pod::start(self, deployment, ordinal, self.free_address()?).await?;
        self.pods.lock().push(pod.clone());
        Ok(pod)
    }

    fn free_address(&self) -> Result<Ipv4Addr> {
        let pods = self.pods.lock();
        self.network.pod_addresses().find(|ip| pods.iter().all(|pod| pod.ip != *ip)).context("too many pods")
    }

    async fn write_status(&self, deployment: &Deployment, count: Count) -> Result<()> {
        let available = count.ready >= count.wanted;
        let complete = available && count.updated == count.wanted && count.all == count.wanted;
        // The API leaves zeros out.
        let number = |count: usize| (count > 0).then_some(count);
        let status = json!({
            "observedGeneration": deployment.metadata.generation,
            "replicas": number(count.all),
            "updatedReplicas": number(count.updated),
            "readyReplicas": number(count.ready),
            "availableReplicas": number(count.ready),
            "unavailableReplicas": number(count.wanted.saturating_sub(count.ready)),
            "conditions": [
                {
                    "type": "Available",
                    "status": if available { "True" } else { "False" },
                    "reason": if available { "MinimumReplicasAvailable" } else { "MinimumReplicasUnavailable" },
                },
                {
                    "type": "Progressing",
                    "status": "True",
                    "reason": if complete { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" },
                },
            ],
        });
        if deployment.status != Some(serde_json::from_value(status.clone())?) {
            Api::<Deployment>::namespaced(self.client.clone(), &deployment.namespace().unwrap_or_default())
                .patch_status(&deployment.name_any(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
                .await?;
        }
        Ok(())
    }
}

struct Count {
    wanted: usize,
    all: usize,
    updated: usize,
    ready: usize,
}
