//! kubectl runs this program to complete `kubectl catalog ...`. It forwards the request to `kubectl-catalog`.

use std::{env, io, process::Command};

fn main() -> io::Result<()> {
    let plugin = env::current_exe()?.with_file_name(format!("kubectl-catalog{}", env::consts::EXE_SUFFIX));
    Command::new(plugin).arg("__complete").args(env::args_os().skip(1)).status().map(drop)
}
