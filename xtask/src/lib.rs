//! What `cargo xtask` shares with `tools/`: the checkout's path, Cargo, and the external programs that a cluster needs.

pub mod tools;

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// A Cargo command that runs in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` sets these variables. Some build scripts watch them, and would rerun whenever builds through xtask
    // and direct builds alternate.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(workspace());
    cargo
}

/// Runs a command with inherited output, and returns an error if the command fails.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// The link in a cluster's folder to the `testbed` program that started it.
pub fn testbed_link(cluster: &Path) -> std::path::PathBuf {
    cluster.join(".testbed")
}
