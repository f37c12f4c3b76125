//! The supervisor's children, each with a name, a `.pid` and a `.log`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    net::SocketAddr,
    path::PathBuf,
    process::ExitStatus,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    process::Command,
    sync::{mpsc, watch},
};

use crate::folder::Folder;

/// How to run a process. It inherits next to nothing from the environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it serves health and metrics.
    pub health: Option<SocketAddr>,
    /// The user and group id to run as.
    pub user: Option<(u32, u32)>,
    /// End it with SIGQUIT rather than SIGKILL, since it has children of its own to take along.
    pub quits: bool,
    /// A folder to remove with it.
    pub scratch: Option<PathBuf>,
}

impl Launch {
    pub fn new(name: &str, program: impl Into<PathBuf>) -> Self {
        Self { name: name.to_owned(), program: program.into(), ..Self::default() }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl ToString>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }
}

#[derive(Clone)]
pub struct Processes {
    folder: Folder,
    lock: Arc<File>,
    all: Arc<Mutex<Vec<Arc<Process>>>>,
}

impl Processes {
    pub fn new(folder: Folder, lock: File) -> Self {
        Self { folder, lock: Arc::new(lock), all: Arc::default() }
    }

    /// Makes a process known without starting it.
    pub fn add(&self, launch: Launch) -> Arc<Process> {
        let (folder, lock) = (self.folder.clone(), self.lock.clone());
        let process = Arc::new(Process { launch, folder, lock, run: Mutex::default(), retired: Default::default() });
        // What an earlier cluster logged in this folder would read as ours.
        let mut all = self.all.lock();
        if !all.iter().any(|known| known.launch.name == process.launch.name) {
            fs::remove_file(self.folder.log_file(&process.launch.name)).ok();
        }
        all.push(process.clone());
        process
    }

    /// The newest process of that name: during a rollout there are two.
    pub fn find(&self, name: &str) -> Result<Arc<Process>> {
        let all = self.all.lock();
        all.iter().rev().find(|process| process.launch.name == name).cloned().with_context(|| {
            let names: std::collections::BTreeSet<&str> = all.iter().map(|process| &*process.launch.name).collect();
            format!("this cluster has no process `{name}`; it has {}", Vec::from_iter(names).join(", "))
        })
    }

    pub async fn end_all(&self) {
        let all = self.all.lock().clone();
        futures::future::join_all(all.iter().map(|process| process.retire(Duration::ZERO))).await;
    }
}

pub struct Process {
    pub launch: Launch,
    folder: Folder,
    lock: Arc<File>,
    run: Mutex<Option<Run>>,
    /// Held while starting or ending, so that the two never cross.
    retired: tokio::sync::Mutex<bool>,
}

/// One start of a process. Signals go through the task that reaps it, so they never reach a reused id.
#[derive(Clone)]
struct Run {
    pid: i32,
    signals: mpsc::UnboundedSender<Signal>,
    exit: watch::Receiver<Option<ExitStatus>>,
}

impl Process {
    /// Its id, while it runs.
    pub fn pid(&self) -> Option<i32> {
        self.run.lock().as_ref().filter(|run| run.exit.borrow().is_none()).map(|run| run.pid)
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.run.lock().as_ref().and_then(|run| *run.exit.borrow())
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(run) = &*self.run.lock() {
            run.signals.send(signal).ok();
        }
    }

    pub async fn exited(&self) {
        let run = self.run.lock().clone();
        if let Some(mut run) = run {
            run.exit.wait_for(Option::is_some).await.ok();
        }
    }

    pub async fn kill(&self) {
        self.signal(if self.launch.quits { Signal::SIGQUIT } else { Signal::SIGKILL });
        self.exited().await;
    }

    /// Starts it, after killing it if it runs.
    pub async fn start(&self) -> Result<()> {
        let retired = self.retired.lock().await;
        ensure!(!*retired, "{} is no longer part of the cluster", self.launch.name);
        self.kill().await;
        let run = self.spawn().with_context(|| format!("cannot start {}", self.launch.program.display()))?;
        let pid = run.pid;
        *self.run.lock() = Some(run);
        // Renamed into place, so that a reader never finds it empty.
        let draft = self.folder.state().join(format!("{pid}.pid"));
        fs::write(&draft, format!("{pid}\n"))?;
        Ok(fs::rename(draft, self.folder.pid_file(&self.launch.name))?)
    }

    /// Ends it for good: by SIGTERM, or by force once `grace` has passed.
    pub async fn retire(&self, grace: Duration) {
        *self.retired.lock().await = true;
        if !grace.is_zero() {
            self.signal(Signal::SIGTERM);
            tokio::time::timeout(grace, self.exited()).await.ok();
        }
        self.kill().await;
        let last = self.run.lock().as_ref().map(|run| run.pid);
        if self.folder.pid(&self.launch.name).ok() == last {
            fs::remove_file(self.folder.pid_file(&self.launch.name)).ok();
        }
        if let Some(scratch) = &self.launch.scratch {
            fs::remove_dir_all(scratch).ok();
        }
    }

    fn spawn(&self) -> Result<Run> {
        let mut log = File::options().create(true).append(true).open(self.folder.log_file(&self.launch.name))?;
        let inherited = std::env::vars_os().filter(|(name, _)| name == "RUST_BACKTRACE" || name == "LD_LIBRARY_PATH");
        let mut command = Command::new(&self.launch.program);
        command.args(&self.launch.args).env_clear().envs(inherited).envs(&self.launch.env).current_dir("/");
        command.stdin(self.lock.try_clone()?).stdout(log.try_clone()?).stderr(log.try_clone()?);
        if let Some((user, group)) = self.launch.user {
            command.uid(user).gid(group);
        }
        let mut child = command.spawn()?;
        let pid = child.id().context("it has no id")?.cast_signed();
        let (signals, mut inbox) = mpsc::unbounded_channel::<Signal>();
        let (report, exit) = watch::channel(None);
        tokio::spawn(async move {
            let status = loop {
                tokio::select! {
                    status = child.wait() => break status.unwrap_or_default(),
                    Some(signal) = inbox.recv() => kill(Pid::from_raw(pid), signal).unwrap_or_default(),
                }
            };
            if status.code().is_some_and(|code| code != 0) {
                writeln!(log, "testbed: process {pid} ended with {status}").ok();
            }
            report.send_replace(Some(status));
        });
        Ok(Run { pid, signals, exit })
    }
}
