//! Questions, asked only where someone can answer.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Result, bail};
use dialoguer::{Confirm, Input, Password, Select, theme::SimpleTheme};

use super::text::one_line;

const ROWS_IN_A_MENU: usize = 15;

pub fn is_possible() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// The `--yes` flag of a command that asks before it acts.
#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first (nothing is asked off a terminal)
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    pub fn is_asked_for(&self) -> bool {
        !self.yes && is_possible()
    }

    /// Fails if the user is asked and declines.
    pub fn require(&self, question: &str) -> Result<()> {
        if self.is_asked_for() && !confirm(question)? {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }
}

pub fn confirm(question: &str) -> Result<bool> {
    let question = Confirm::with_theme(&SimpleTheme).with_prompt(one_line(question));
    answered(question.default(false).wait_for_newline(true).interact())
}

/// The index of the choice that the user picks. Each is a name and what there is to say about it.
pub fn choose(question: &str, choices: &[(String, String)], default: usize) -> Result<usize> {
    let width = usize::from(console::Term::stderr().size().1).saturating_sub(3);
    let names = choices.iter().map(|(name, _)| console::measure_text_width(&one_line(name))).max().unwrap_or(0);
    let items = choices.iter().map(|(name, about)| {
        let item = one_line(&format!("{name:names$}   {about}"));
        console::truncate_str(item.trim_end(), width, "…").into_owned()
    });
    let menu = Select::with_theme(&SimpleTheme).with_prompt(one_line(question)).items(items).default(default);
    let picked = answered(menu.max_length(ROWS_IN_A_MENU).report(false).interact())?;
    super::say(format!("{question}: {}", choices[picked].0));
    Ok(picked)
}

/// A line of text, which may be empty.
pub fn line(question: &str) -> Result<String> {
    answered(
        Input::<String>::with_theme(&SimpleTheme).with_prompt(one_line(question)).allow_empty(true).interact_text(),
    )
}

pub fn hidden_line(question: &str) -> Result<String> {
    answered(Password::with_theme(&SimpleTheme).with_prompt(one_line(question)).allow_empty_password(true).interact())
}

fn answered<T>(answer: dialoguer::Result<T>) -> Result<T> {
    answer.or_else(|dialoguer::Error::IO(error)| {
        let _ = console::Term::stderr().show_cursor();
        match error.kind() {
            std::io::ErrorKind::Interrupted | std::io::ErrorKind::UnexpectedEof => bail!("cancelled"),
            _ => Err(error.into()),
        }
    })
}
