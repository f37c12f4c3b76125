//! Allocates loopback ports and addresses to each cluster, so that several clusters can run at once.

use std::net::{Ipv4Addr, SocketAddr, TcpListener as Probe};

use anyhow::{Result, bail};
use tokio::net::TcpListener;

/// With this many slots, every port stays below the kernel's ephemeral range.
const SLOTS: u16 = 8192;

#[derive(Clone, Copy)]
pub struct Network {
    slot: u16,
}

impl Network {
    /// Claims a free slot by binding its first port. The returned listener holds the claim and serves the control API.
    pub async fn claim() -> Result<(Self, TcpListener)> {
        for _ in 0..100 {
            let network = Self { slot: fastrand::u16(..SLOTS) };
            if let Ok(listener) = TcpListener::bind(network.port(0)).await
                && Probe::bind(network.apiserver()).is_ok()
            {
                return Ok((network, listener));
            }
        }
        bail!("found no free port on 127.0.0.1")
    }

    pub fn apiserver(self) -> SocketAddr {
        self.port(1)
    }

    pub fn service_range(self) -> String {
        format!("{}/24", self.address(64, 0))
    }

    /// The address for servers that are not pods, such as etcd and brokers.
    pub fn host(self) -> Ipv4Addr {
        self.address(128, 1)
    }

    pub fn pod_addresses(self) -> impl Iterator<Item = Ipv4Addr> + Clone {
        (2..255).map(move |last| self.address(128, last))
    }

    fn port(self, offset: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, 12000 + 2 * self.slot + offset).into()
    }

    fn address(self, block: u8, last: u8) -> Ipv4Addr {
        let [high, low] = self.slot.to_be_bytes();
        Ipv4Addr::new(127, block + high, low, last)
    }
}
