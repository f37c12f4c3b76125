//! Forwards each Service's ClusterIP, which is a loopback address, to its ready pods by round robin.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    net::SocketAddr,
    sync::Arc,
};

use k8s_openapi::{api::core::v1::Service, apimachinery::pkg::util::intstr::IntOrString};
use kube::ResourceExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::{Pods, pod::Pod};

#[derive(Clone, PartialEq)]
struct Route {
    namespace: String,
    selector: BTreeMap<String, String>,
    target: IntOrString,
}

impl Route {
    fn backend(&self, pod: &Pod) -> Option<SocketAddr> {
        let labels = pod.template.metadata.as_ref()?.labels.as_ref()?;
        let selected =
            pod.namespace == self.namespace && self.selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        pod.address(&self.target).filter(|_| selected && pod.is_ready())
    }
}

pub struct Forwarders {
    pods: Pods,
    listening: HashMap<SocketAddr, (Route, AbortOnDropHandle<()>)>,
}

impl Forwarders {
    pub fn new(pods: Pods) -> Self {
        Self { pods, listening: HashMap::new() }
    }

    pub async fn sync(&mut self, services: &[Arc<Service>]) {
        let wanted: HashMap<SocketAddr, Route> =
            services.iter().filter_map(|service| routes(service)).flatten().collect();
        self.listening.retain(|address, (route, _)| wanted.get(address) == Some(route));
        for (address, route) in wanted {
            let Entry::Vacant(entry) = self.listening.entry(address) else { continue };
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    let task = tokio::spawn(forward(listener, route.clone(), self.pods.clone()));
                    entry.insert((route, AbortOnDropHandle::new(task)));
                }
                Err(error) => eprintln!("cannot listen on the ClusterIP {address}: {error}"),
            }
        }
    }
}

fn routes(service: &Service) -> Option<impl Iterator<Item = (SocketAddr, Route)>> {
    let spec = service.spec.as_ref()?;
    let ip: std::net::IpAddr = spec.cluster_ip.as_ref()?.parse().ok()?;
    let selector = spec.selector.as_ref()?;
    Some(spec.ports.iter().flatten().filter_map(move |port| {
        let route =
            Route { namespace: service.namespace()?, selector: selector.clone(), target: port.target_port.clone()? };
        Some(((ip, u16::try_from(port.port).ok()?).into(), route))
    }))
}

async fn forward(listener: TcpListener, route: Route, pods: Pods) {
    for connection in 0.. {
        let Ok((mut inbound, _)) = listener.accept().await else { continue };
        let backends: Vec<SocketAddr> = pods.lock().iter().filter_map(|pod| route.backend(pod)).collect();
        let Some(&backend) = backends.get(connection % backends.len().max(1)) else { continue };
        tokio::spawn(async move {
            let mut outbound = TcpStream::connect(backend).await?;
            inbound.set_nodelay(true)?;
            outbound.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await
        });
    }
}
