//! `kubectl catalog`, which also answers to the name `svcat`.

mod access;
mod arguments;
mod batch;
mod catalog;
mod cli;
mod cluster;
mod commands;
mod completion;
mod diff;
mod field_schema;
mod fields;
mod filter;
mod flags;
mod health_checks;
mod help;
mod installation;
mod kind_names;
mod namespaces;
mod output;
mod parameters;
mod policies;
mod shell;
mod state;
mod svcat;
mod templates;
mod terminal;
mod undeletions;
mod unreadable;
mod usage;
mod validation;
mod value_parsers;
mod views;
mod wait;
mod workloads;
mod write;

use std::{env, process::ExitCode};

use anyhow::Result;
use cli::Cli;

fn main() -> ExitCode {
    #[expect(deprecated, reason = "rustls warns that ring has no post-quantum algorithms; it is our only provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if shell::answer_if_asked() {
        return ExitCode::SUCCESS;
    }
    match Cli::read(env::args_os()) {
        Ok(cli) => block_on(cli.run()).unwrap_or_else(|error| {
            terminal::report_error(&cluster::describe_error(&error));
            ExitCode::FAILURE
        }),
        Err(usage) => {
            let _ = usage.print();
            match usage.use_stderr() {
                false => ExitCode::SUCCESS,
                // From `validate`, 1 says that a manifest is invalid, and from `diff` that there is a change.
                true if env::args_os().any(|word| word == "validate")
                    || env::args_os().nth(1).is_some_and(|it| it == "diff") =>
                {
                    commands::validate::COULD_NOT_CHECK.into()
                }
                true => ExitCode::FAILURE,
            }
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A DNS lookup that hangs must not keep the program from exiting.
    runtime.shutdown_background();
    result
}
