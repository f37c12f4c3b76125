//! A handle on a running cluster.

mod builder;
mod operator;
mod release;

use std::{
    env, fs,
    io::Write,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Child,
    sync::Arc,
};

use anyhow::Result;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::builder::Builder;
use crate::{
    Sandbox,
    folder::Folder,
    kinds::Kinds,
    kubeconfig,
    run::{Args, Run},
    supervisor::{
        self, Plan,
        control::{Contact, Report, Request},
        process::Launch,
    },
    wait::eventually,
};

/// Its processes are named `controller`, `webhook`, `operator`, `apiserver`, `etcd`; a second replica is `webhook-2`.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    folder: Folder,
    plan: Plan,
    contact: Contact,
    kinds: Kinds,
    ownership: Mutex<Option<Ownership>>,
}

struct Ownership {
    supervisor: Child,
    temporary: bool,
}

impl Drop for Inner {
    fn drop(&mut self) {
        let Some(mut ownership) = self.ownership.get_mut().take() else { return };
        // Waiting closes its standard input, which is what ends it.
        ownership.supervisor.wait().ok();
        if std::thread::panicking() {
            eprintln!("The cluster's logs are in {}", self.folder.path().display());
        } else if ownership.temporary {
            fs::remove_dir_all(self.folder.path()).ok();
        }
    }
}

impl Cluster {
    /// A cluster of one's own, for a test that needs other values or disturbs a process.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The cluster that all tests of this process share: the one that is up in `$CATALOG_CLUSTER`, else a new one.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<Result<Cluster>> = OnceCell::const_new();
        let shared = SHARED.get_or_init(|| async {
            match env::var_os("CATALOG_CLUSTER") {
                Some(dir) => Self::attach(&xtask::workspace().join(dir)),
                None => Self::builder().try_start().await,
            }
        });
        shared.await.as_ref().unwrap_or_else(|error| panic!("there is no shared cluster: {error:#}")).clone()
    }

    /// A cluster that someone else started, and will end.
    pub fn attach(dir: &Path) -> Result<Self> {
        Self::open(Folder::new(dir)?, None)
    }

    fn open(folder: Folder, ownership: Option<Ownership>) -> Result<Self> {
        let (contact, plan) = (Contact::read(&folder)?, Plan::read(&folder)?);
        Ok(Self(Arc::new(Inner { folder, plan, contact, kinds: Kinds::default(), ownership: Mutex::new(ownership) })))
    }

    /// Lets it outlive this process, until `down`.
    pub fn keep(&self) -> Result<()> {
        if let Some(mut stdin) = self.0.ownership.lock().take().and_then(|owned| owned.supervisor.stdin) {
            stdin.write_all(b"keep\n")?;
        }
        Ok(())
    }

    pub fn down(dir: &Path) -> Result<()> {
        supervisor::end(&Folder::new(dir)?)
    }

    pub fn dir(&self) -> &Path {
        self.0.folder.path()
    }

    /// An admin's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.folder.kubeconfig()
    }

    /// An admin's, for the calling test alone: each test has a runtime of its own.
    pub async fn client(&self) -> kube::Client {
        kubeconfig::client(&self.kubeconfig()).await.expect("the kubeconfig is readable")
    }

    /// A new namespace, as an admin.
    pub async fn sandbox(&self) -> Sandbox {
        self.namespace(&format!("test-{}", crate::random_suffix())).await
    }

    /// That namespace, created if it is missing, as an admin.
    pub async fn namespace(&self, name: &str) -> Sandbox {
        Sandbox::open(self, name).await.unwrap_or_else(|error| panic!("cannot open the namespace {name}: {error:#}"))
    }

    /// Any program, with an admin's KUBECONFIG and a PATH that has kubectl, helm and the plugin.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Run {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let ours = [self.0.folder.state().join("bin"), self.0.plan.programs.clone()];
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&inherited))).expect("paths hold no colon");
        Run::new(program)
            .env("PATH", path)
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.0.folder.state().join("cache"))
    }

    pub fn kubectl(&self, args: impl Args) -> Run {
        self.command("kubectl").args(args)
    }

    pub fn helm(&self, args: impl Args) -> Run {
        self.command("helm").args(args)
    }

    /// Runs one more server, such as a broker, for as long as the cluster lives.
    pub async fn spawn(&self, launch: Launch) -> Result<()> {
        self.0.contact.ask(Request::Start(launch)).await.map(drop)
    }

    /// A loopback address and port that nothing listens on.
    pub fn free_address(&self) -> Result<SocketAddr> {
        Ok(TcpListener::bind((self.0.contact.host, 0))?.local_addr()?)
    }

    /// Kills the process if it runs, and starts it again. Returns at once; see [`Cluster::wait_until_serving`].
    pub async fn restart(&self, process: &str) {
        self.ask(Request::Restart(process.to_owned())).await;
    }

    pub async fn try_restart(&self, process: &str) -> Result<()> {
        self.0.contact.ask(Request::Restart(process.to_owned())).await.map(drop)
    }

    /// Restarts the API server, and waits until it is ready.
    pub async fn restart_apiserver(&self) {
        self.restart("apiserver").await;
        eventually("the API server is ready", || async { self.kubectl("get --raw /readyz").await.success() }).await;
    }

    /// SIGKILL. It stays down until it is restarted.
    pub async fn kill(&self, process: &str) {
        self.ask(Request::Kill(process.to_owned())).await;
    }

    pub async fn signal(&self, process: &str, signal: Signal) {
        self.ask(Request::Signal(process.to_owned(), signal as i32)).await;
    }

    /// Its id, while it runs.
    pub async fn pid(&self, process: &str) -> Option<i32> {
        self.0.contact.ask(Request::Inspect(process.to_owned())).await.ok()?.pid
    }

    /// Where it serves `/healthz`, `/readyz` and `/metrics`.
    pub async fn health_address(&self, process: &str) -> SocketAddr {
        self.ask(Request::Inspect(process.to_owned())).await.health.expect("its pod has a readiness probe")
    }

    pub async fn metrics(&self, process: &str) -> String {
        let url = format!("http://{}/metrics", self.health_address(process).await);
        let page = async { crate::plain_http().get(url).send().await?.error_for_status()?.text().await };
        page.await.unwrap_or_else(|error| panic!("cannot read the metrics of {process}: {error}"))
    }

    pub fn log(&self, process: &str) -> String {
        self.0.folder.log(process)
    }

    /// The last lines of the product's logs that hold `filter`.
    pub fn log_tails(&self, filter: &str) -> String {
        self.0.folder.log_tails(&[supervisor::NAME, "operator", "webhook", "controller"], filter)
    }

    pub(crate) fn write_kubeconfig(&self, token: &str, namespace: &str) -> Result<PathBuf> {
        let path = self.0.folder.state().join(format!("kubeconfig-{}", crate::random_suffix()));
        self.0.contact.api.write_kubeconfig(&path, token, namespace)?;
        Ok(path)
    }

    pub(crate) fn admin_token(&self) -> Result<String> {
        let tokens = fs::read_to_string(self.0.folder.state().join("tokens.csv"))?;
        Ok(tokens.split(',').take(1).collect())
    }

    pub(crate) fn kinds(&self) -> &Kinds {
        &self.0.kinds
    }

    async fn ask(&self, request: Request) -> Report {
        self.0.contact.ask(request).await.unwrap_or_else(|error| panic!("{error:#}"))
    }
}
