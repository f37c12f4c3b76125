//! Requests to a running supervisor: a line of JSON each way, over loopback.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufStream},
    net::{TcpListener, TcpStream},
};

use super::process::{Launch, Processes};
use crate::{
    folder::Folder,
    kubeconfig::{ApiServer, write_private},
};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Start(Launch),
    Restart(String),
    Kill(String),
    Signal(String, i32),
    Inspect(String),
}

/// The process that a request named, after the request.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub pid: Option<i32>,
    pub health: Option<SocketAddr>,
}

/// How to reach a cluster. The token keeps other users of the machine from starting programs as us.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    address: SocketAddr,
    token: String,
    pub host: Ipv4Addr,
    pub api: ApiServer,
}

impl Contact {
    pub fn publish(folder: &Folder, address: SocketAddr, host: Ipv4Addr, api: ApiServer) -> Result<Self> {
        let contact = Self { address, token: uuid::Uuid::new_v4().to_string(), host, api };
        write_private(&folder.state().join("contact.json"), &serde_json::to_string(&contact)?)?;
        Ok(contact)
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        ensure!(folder.is_running(), "no cluster runs in {0}; run `cargo xtask up {0}`", folder.path().display());
        let contact = fs::read(folder.state().join("contact.json")).context("the cluster is still starting")?;
        Ok(serde_json::from_slice(&contact)?)
    }

    pub async fn ask(&self, request: Request) -> Result<Report> {
        let mut stream = BufStream::new(TcpStream::connect(self.address).await.context("the supervisor has ended")?);
        send(&mut stream, &(&self.token, request)).await?;
        receive::<Result<Report, String>>(&mut stream).await?.map_err(|refusal| anyhow!(refusal))
    }
}

pub async fn serve(listener: TcpListener, contact: Contact, processes: Processes) -> Result<()> {
    loop {
        let mut stream = BufStream::new(listener.accept().await?.0);
        let (expected, processes) = (contact.token.clone(), processes.clone());
        tokio::spawn(async move {
            let (token, request): (String, Request) = receive(&mut stream).await?;
            ensure!(token == expected, "wrong token");
            send(&mut stream, &carry_out(request, &processes).await.map_err(|error| format!("{error:#}"))).await
        });
    }
}

async fn carry_out(request: Request, processes: &Processes) -> Result<Report> {
    let process = match &request {
        Request::Start(launch) => processes.add(launch.clone()),
        Request::Restart(name) | Request::Kill(name) | Request::Signal(name, _) | Request::Inspect(name) => {
            processes.find(name)?
        }
    };
    match request {
        Request::Start(_) | Request::Restart(_) => process.start().await?,
        Request::Kill(_) => process.kill().await,
        Request::Signal(_, number) => process.signal(number.try_into()?),
        Request::Inspect(_) => {}
    }
    Ok(Report { pid: process.pid(), health: process.launch.health })
}

async fn send(stream: &mut BufStream<TcpStream>, message: &impl Serialize) -> Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes()).await?;
    Ok(stream.flush().await?)
}

async fn receive<T: serde::de::DeserializeOwned>(stream: &mut BufStream<TcpStream>) -> Result<T> {
    let mut line = String::new();
    stream.read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
