//! Data goes to standard output, talk to standard error.

mod page;
pub mod progress;
pub mod prompt;
pub mod text;

use std::{
    collections::BTreeSet,
    io::{self, ErrorKind, Write},
    path::Path,
    sync::{LazyLock, Mutex},
};

use anyhow::{Context, Result};
pub use page::Page;
pub use text::{Text, Tone};

/// What the user typed to run us, for help and hints.
pub static PROGRAM: LazyLock<&str> = LazyLock::new(|| if runs_as("svcat") { "svcat" } else { "kubectl catalog" });

pub fn runs_as(name: &str) -> bool {
    std::env::args_os().next().is_some_and(|path| Path::new(&path).file_stem().is_some_and(|stem| stem == name))
}

pub fn show(page: &Page) -> Result<()> {
    write_out(anstream::stdout().lock(), &page.render())
}

pub fn show_line(text: impl Into<Text>) -> Result<()> {
    show(&Page::of_lines([text]))
}

/// Writes text that is meant for a program, and has been escaped in that format's own way.
pub fn emit(data: &str) -> Result<()> {
    write_out(io::stdout().lock(), data)
}

fn write_out(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        // The reader has seen enough, as with `| head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

pub fn say(text: impl Into<Text>) {
    say_page(&Page::of_lines([text]));
}

pub fn say_page(page: &Page) {
    // There is nowhere left to report that this failed.
    let _ = anstream::stderr().lock().write_all(page.render().as_bytes());
}

/// Gives each warning once, however many requests bring it.
pub fn warn(message: impl AsRef<str>) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().is_ok_and(|mut given| given.insert(message.as_ref().into())) {
        say(Tone::Busy.of("Warning: ") + message.as_ref());
    }
}

pub fn done(message: impl AsRef<str>) {
    say(Tone::Good.of("✓ ") + message.as_ref());
}

/// Names a command that is likely to come next.
pub fn suggest(purpose: &str, arguments: impl AsRef<str>) {
    say(Tone::Faint.of(format!("{purpose}: ")) + command(arguments));
}

pub fn command(arguments: impl AsRef<str>) -> String {
    format!("{} {}", *PROGRAM, arguments.as_ref())
}

pub fn report_error(message: &str) {
    let mut lines = message.lines();
    say(Tone::Bad.of("error: ") + lines.next().unwrap_or_default());
    lines.for_each(say);
}

/// The columns of the terminal that shows standard output, if one does.
pub fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}
