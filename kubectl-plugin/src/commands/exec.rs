use std::{
    ffi::OsString,
    io,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use catalog_api::Binding;

use crate::{cluster::Cluster, completion, help::examples, state::Tracked, terminal};

/// Keys come from a broker, which must not get to choose what runs on this machine.
const STEERING_NAMES: &[&str] = &[
    "PATH",
    "HOME",
    "SHELL",
    "ENV",
    "IFS",
    "CDPATH",
    "PS4",
    "PROMPT_COMMAND",
    "SHELLOPTS",
    "ZDOTDIR",
    "PAGER",
    "EDITOR",
    "VISUAL",
    "KUBECONFIG",
    "CLASSPATH",
    "GCONV_PATH",
    "PSQLRC",
    "PSQL_PAGER",
    "NODE_OPTIONS",
    "NODE_PATH",
    "RUBYOPT",
    "RUBYLIB",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "_JAVA_OPTIONS",
    "OPENSSL_CONF",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
];
const STEERING_PREFIXES: &[&str] = &["LD_", "DYLD_", "BASH_", "PYTHON", "PERL5", "GIT_", "XDG_", "LESS"];

/// Run a local program with a binding's credentials in its environment
///
/// Each key of the Secret becomes a variable of that name, as with a pod's envFrom. Keys that steer programs, such as
/// PATH and LD_PRELOAD, are left out. The exit code is the program's.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Open a database's prompt", "exec orders-db -- sh -c 'psql \"$uri\"'"),
    ("Give a program DB_HOST, DB_PASSWORD and so on", "exec orders-db --prefix DB_ --upper -- env"),
]))]
pub struct Args {
    /// The binding
    #[arg(add = completion::bindings())]
    binding: String,
    /// Put this before each variable's name
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// Write names in capitals, with _ for what a shell would not take
    #[arg(long)]
    upper: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<ExitCode> {
        let binding: Binding = cluster.get(&self.binding).await?;
        let secret = cluster.secret_of(&binding).await?;
        let secret =
            secret.with_context(|| format!("binding {} has no credentials yet: {}", self.binding, binding.story()))?;
        let (program, arguments) = self.command.split_first().context("name a program after --")?;
        let mut command = Command::new(program);
        for (key, value) in secret.data.unwrap_or_default() {
            let name = self.variable(&key);
            if STEERING_NAMES.contains(&name.as_str())
                || STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            {
                terminal::warn(format!("{name} is not set, since it steers programs; --prefix gives it another name"));
            } else if let Some(text) = String::from_utf8(value.0).ok().filter(|text| !text.contains('\0')) {
                command.env(name, text);
            } else {
                terminal::warn(format!("{name} is not set, since its value is not text"));
            }
        }
        hand_over(command.args(arguments)).with_context(|| format!("cannot run {}", program.display()))
    }

    fn variable(&self, key: &str) -> String {
        let key = if self.upper { key.to_ascii_uppercase().replace(['-', '.'], "_") } else { key.into() };
        format!("{}{key}", self.prefix)
    }
}

/// Becomes the program, so that signals and the exit code are its own.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Ok(command.status()?.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
