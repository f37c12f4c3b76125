//! The parent of every process in a cluster: it runs the control plane, stands in for the kubelet, and takes requests.
//!
//! It ends them all when its standard input closes, so however a test dies, nothing stays behind. A cluster that is
//! to outlive its starter is sent a line first.

pub mod control;
mod control_plane;
mod kubelet;
mod lag;
mod network;
pub mod process;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, setsid},
};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use self::{control::Contact, kubelet::Kubelet, network::Network, process::Processes};
use crate::{
    folder::{Folder, is_locked},
    kubeconfig,
};

pub const NAME: &str = "supervisor";

/// What to start. The starter leaves it in the cluster's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub apiserver_args: Vec<String>,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
    pub helm: PathBuf,
    /// Where the programs that containers name are found.
    pub programs: PathBuf,
    /// Where they are found instead for containers with one of these images.
    pub programs_by_image: BTreeMap<String, PathBuf>,
    /// Run containers inside this unpacked image instead.
    pub image: Option<Image>,
    /// The most by which a pod's watches trail the API server.
    pub watch_lag: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub root: PathBuf,
    /// `UID:GID`
    pub user: String,
}

impl Plan {
    pub fn write(&self, folder: &Folder) -> Result<()> {
        Ok(fs::write(folder.state().join("plan.json"), serde_json::to_vec(self)?)?)
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.state().join("plan.json"))?)?)
    }
}

/// Runs the cluster until it is told to end. Prints a line once the API server is ready.
pub async fn supervise(folder: Folder) -> Result<()> {
    setsid()?;
    let lock = File::create(folder.lock_file())?;
    lock.lock()?;
    let mut terminated = signal(SignalKind::terminate())?;
    let mut pid_file = File::create(folder.pid_file(NAME))?;
    pid_file.lock()?;
    writeln!(pid_file, "{}", std::process::id())?;

    let processes = Processes::new(folder.clone(), lock);
    let outcome = tokio::select! {
        outcome = serve(&folder, &processes) => outcome,
        () = abandoned() => Ok(()),
        _ = terminated.recv() => Ok(()),
    };
    processes.end_all().await;
    fs::remove_file(folder.pid_file(NAME))?;
    fs::remove_dir_all(folder.state())?;
    // The lock has to last until this process has really gone.
    std::mem::forget(processes);
    outcome
}

async fn serve(folder: &Folder, processes: &Processes) -> Result<()> {
    let plan = Plan::read(folder)?;
    let (network, listener) = Network::claim().await?;
    let mut api = control_plane::start(&plan, &network, folder, processes).await?;
    let contact = Contact::publish(folder, listener.local_addr()?, network.host(), api.clone())?;
    let client = kubeconfig::client(&folder.kubeconfig()).await?;
    if let Some(longest) = plan.watch_lag {
        api.address = lag::start(api.address, longest).await?;
    }
    let kubelet = Kubelet::new(client, api, plan, network, folder.clone(), processes.clone());
    println!("ready");
    tokio::select! {
        outcome = control::serve(listener, contact, processes.clone()) => outcome,
        () = kubelet.run() => Ok(()),
    }
}

async fn abandoned() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // A thread of its own, since the runtime would wait at exit for a blocking read of its own.
    thread::spawn(move || sender.send(io::stdin().read_line(&mut String::new()).unwrap_or(0)));
    if receiver.await.is_ok_and(|read| read > 0) {
        std::future::pending().await
    }
}

/// Ends the cluster in `folder`, if one runs, and returns when its last process has gone.
pub fn end(folder: &Folder) -> Result<()> {
    let has_ended = || {
        let deadline = Instant::now() + Duration::from_secs(20);
        while folder.is_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        !folder.is_running()
    };
    // While the lock is held the supervisor's process group exists, so its id cannot have passed to a stranger.
    if !folder.is_running() {
        return Ok(());
    }
    if let Ok(pid) = folder.pid(NAME).map(Pid::from_raw) {
        if is_locked(&folder.pid_file(NAME)) && kill(pid, Signal::SIGTERM).is_ok() && has_ended() {
            return Ok(());
        }
        killpg(pid, Signal::SIGKILL).context("cannot end the cluster's processes")?;
    }
    ensure!(has_ended(), "a process of the cluster in {} still runs", folder.path().display());
    Ok(())
}
