mod names;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use catalog_api::Binding;

use crate::{cluster::Cluster, completion, help::examples, state::HasStatus, terminal};
use names::Names;

/// Run a local program with a binding's credentials in its environment
///
/// A key of the Secret becomes a variable of that name if it is a usual name for a credential, such as uri, PGPASSWORD
/// or DATABASE_URL, or if the binding's transforms or template name it. Other keys are left out with a warning, because
/// a variable can make a program run code or use a proxy. --allow sets them, and so does the prefix DB_ or BINDING_.
/// The exit code is the program's.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Open a database's prompt", "exec orders-db -- sh -c 'psql \"$uri\"'"),
    ("Give a program DB_HOST, DB_PASSWORD and so on", "exec orders-db --prefix DB_ --upper -- env"),
    ("Set a variable that would be left out", "exec orders-db --allow PGOPTIONS -- psql"),
]))]
pub struct Args {
    /// The binding
    #[arg(add = completion::bindings())]
    binding: String,
    #[command(flatten)]
    names: Names,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<ExitCode> {
        let binding: Binding = cluster.get(&self.binding).await?;
        let secret = cluster.secret_of(&binding).await?;
        let secret = secret.with_context(|| {
            format!("binding {} has no credentials yet: {}", self.binding, binding.status_message())
        })?;
        let (program, arguments) = self.command.split_first().context("name a program after --")?;
        let mut command = Command::new(program);
        let (declared, mut left_out) = (declared_keys(&binding), Vec::new());
        let mut entries = Vec::from_iter(secret.data.unwrap_or_default());
        // With --upper two keys may give one name. The one that the binding declares is set last, and so wins.
        entries.sort_by_key(|(key, _)| declared.contains(key.as_str()));
        for (key, value) in entries {
            let name = self.names.variable(&key);
            if !self.names.permits(&key, declared.contains(key.as_str())) {
                left_out.push(name);
            } else if let Some(text) = String::from_utf8(value.0).ok().filter(|text| !text.contains('\0')) {
                command.env(name, text);
            } else {
                terminal::warn(format!("{name} is not set, since its value is not text"));
            }
        }
        if !left_out.is_empty() {
            terminal::warn(format!(
                "not set from binding {}: {}. A variable that is not known as a credential could change what the \
                 program runs or where it connects. Add --allow NAME for one that you trust, or --prefix BINDING_",
                self.binding,
                left_out.join(", ")
            ));
        }
        exec(command.args(arguments)).with_context(|| format!("cannot run {}", program.display()))
    }
}

/// The keys that the binding's author chose. Those of `addKeysFrom` are not among them: that Secret may be a broker's.
fn declared_keys(binding: &Binding) -> BTreeSet<&str> {
    let transformed = binding.spec.secret_transforms.iter().filter_map(|transform| {
        transform.add_key.as_ref().map(|add| &add.key).or(transform.rename_key.as_ref().map(|rename| &rename.to))
    });
    let templated = binding.spec.secret_template.iter().flat_map(|template| template.data.keys());
    transformed.chain(templated).map(String::as_str).collect()
}

/// Replaces this process with the program, so that the program gets the signals and sets the exit code.
#[cfg(unix)]
fn exec(command: &mut Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn exec(command: &mut Command) -> io::Result<ExitCode> {
    Ok(command.status()?.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
