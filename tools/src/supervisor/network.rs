//! A share of the loopback range for each cluster, so that several can run at once.

use std::net::{Ipv4Addr, SocketAddr, TcpListener as Probe};

use anyhow::{Result, bail};
use tokio::net::TcpListener;

/// Their ports stay below the range that the kernel hands out.
const SLOTS: u16 = 8192;

#[derive(Clone, Copy)]
pub struct Network {
    slot: u16,
}

impl Network {
    /// A slot is ours for as long as we hold the listener, which is also where the supervisor takes requests.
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

    /// For servers that are not pods.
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
