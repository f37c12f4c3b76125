//! A proxy that delays watch events at random, as a busy cluster does. It makes races with a stale cache show on nearly
//! every run.

use std::{io, net::SocketAddr, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// The traffic is encrypted, so data counts as a watch event if it arrives more than this long after the last request.
const RESPONSE_WINDOW: Duration = Duration::from_millis(500);

/// Starts a proxy to the API server that delays each watch event by up to `longest`, and returns its address.
pub async fn start(apiserver: SocketAddr, longest: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((apiserver.ip(), 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, apiserver, longest));
        }
    });
    Ok(address)
}

async fn relay(mut client: TcpStream, apiserver: SocketAddr, longest: Duration) -> io::Result<()> {
    let mut server = TcpStream::connect(apiserver).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let (last_request, (hold, mut held)) = (&Mutex::new(Instant::now()), mpsc::unbounded_channel());

    let requests = async {
        while let Some(bytes) = next_bytes(&mut from_client).await {
            *last_request.lock() = Instant::now();
            to_server.write_all(&bytes).await?;
        }
        to_server.shutdown().await
    };
    let arrivals = async move {
        while let Some(bytes) = next_bytes(&mut from_server).await {
            let is_event = last_request.lock().elapsed() > RESPONSE_WINDOW;
            let lag = if is_event { longest.mul_f64(fastrand::f64()) } else { Duration::ZERO };
            hold.send((Instant::now() + lag, bytes)).ok();
        }
        Ok(())
    };
    let deliveries = async {
        while let Some((due, bytes)) = held.recv().await {
            sleep_until(due).await;
            to_client.write_all(&bytes).await?;
        }
        to_client.shutdown().await
    };
    tokio::try_join!(requests, arrivals, deliveries).map(drop)
}

/// Returns `None` once the connection has closed or failed.
async fn next_bytes(from: &mut (impl AsyncReadExt + Unpin)) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(16 * 1024);
    from.read_buf(&mut bytes).await.is_ok_and(|count| count > 0).then_some(bytes)
}
