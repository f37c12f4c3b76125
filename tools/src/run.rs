//! Runs a command such as kubectl or helm, and checks its result.

use std::{
    ffi::{OsStr, OsString},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::wait::WAIT_TIMEOUT;

/// Arguments: a string is split at white space, a list is taken as it is.
pub trait Args {
    fn into_args(self) -> Vec<OsString>;
}

impl Args for &str {
    fn into_args(self) -> Vec<OsString> {
        self.split_whitespace().map(OsString::from).collect()
    }
}

impl Args for String {
    fn into_args(self) -> Vec<OsString> {
        self.as_str().into_args()
    }
}

impl<T: AsRef<OsStr>> Args for &[T] {
    fn into_args(self) -> Vec<OsString> {
        self.iter().map(|arg| arg.as_ref().to_owned()).collect()
    }
}

impl<T: AsRef<OsStr>, const N: usize> Args for [T; N] {
    fn into_args(self) -> Vec<OsString> {
        self.as_slice().into_args()
    }
}

/// A command that runs when it is awaited.
#[must_use = "a command runs only when it is awaited"]
pub struct Run {
    command: Command,
    input: Vec<u8>,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { command: Command::new(program), input: Vec::new() }
    }

    pub fn args(mut self, args: impl Args) -> Self {
        self.command.args(args.into_args());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, dir: impl AsRef<std::path::Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Returns the underlying command, for a test that needs a terminal, signals or streamed output.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Runs the command, and returns its standard output or an error with everything that it printed.
    pub async fn checked(self) -> Result<String> {
        let output = self.output().await?;
        ensure!(output.success(), "{output}");
        Ok(output.stdout)
    }

    async fn output(mut self) -> Result<Output> {
        let plain = self.command.as_std();
        let words = [plain.get_program()].into_iter().chain(plain.get_args()).map(OsStr::to_string_lossy);
        let command = words.collect::<Vec<_>>().join(" ");
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = self.command.spawn().with_context(|| format!("cannot run `{command}`"))?;
        let mut stdin = child.stdin.take().context("no pipe")?;
        // A command is free to exit without reading its input.
        let feed = async move { stdin.write_all(&self.input).await.ok() };
        let finished = tokio::time::timeout(3 * WAIT_TIMEOUT, async { tokio::join!(child.wait_with_output(), feed).0 });
        let output = finished.await.with_context(|| format!("`{command}` timed out"))??;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Output { command, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }
}

impl IntoFuture for Run {
    type Output = Output;
    type IntoFuture = BoxFuture<'static, Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { crate::must(self.output().await) })
    }
}

#[derive(Debug)]
#[must_use = "say what is expected with `ok()` or `err()`"]
pub struct Output {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// Asserts that the command succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success(), "{self}");
        self.stdout
    }

    /// Asserts that the command failed, and returns its standard error.
    #[track_caller]
    pub fn err(self) -> String {
        assert!(!self.success(), "expected a failure, but {self}");
        self.stderr
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let end = self.code.map_or("was killed".to_owned(), |code| format!("exited with {code}"));
        write!(out, "`{}` {end}\n{}{}", self.command, self.stdout, self.stderr)
    }
}
