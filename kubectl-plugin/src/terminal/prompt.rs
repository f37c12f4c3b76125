//! Questions, asked only where someone can answer.

use std::io::{self, IsTerminal, Write, stderr, stdin};

use anyhow::{Result, bail};

use super::{Page, Text, Tone, say, say_page, text::one_line};

const ROWS_IN_A_MENU: usize = 20;
const WIDEST_REMARK: usize = 90;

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
    Ok(matches!(line(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// The index of the choice that the user picks by number, by name, or by a part of its text. Each choice is a name and
/// what there is to say about it.
pub fn choose(question: &str, choices: &[(String, String)], default: usize) -> Result<usize> {
    let mut shown: Vec<_> = (0..choices.len()).collect();
    loop {
        say("");
        say_page(&menu(choices, &shown));
        let answer = line(&format!("{question} [{}]", choices[default].0))?;
        match matching(choices, &answer)[..] {
            _ if answer.is_empty() => return Ok(default),
            [only] if choices[only].0 == answer => return Ok(only),
            [only] => {
                say(Tone::Faint.of(format!("  {}", choices[only].0)));
                return Ok(only);
            }
            [] => say(Tone::Bad.of(format!("  Nothing matches {answer:?}. Type a number or a name."))),
            ref several => shown = several.to_vec(),
        }
    }
}

fn menu(choices: &[(String, String)], shown: &[usize]) -> Page {
    let mut page = Page::default();
    for &index in shown.iter().take(ROWS_IN_A_MENU) {
        let (name, about) = &choices[index];
        let about = console::truncate_str(&one_line(about), WIDEST_REMARK, "…").into_owned();
        page.row([Text::from(format!("{:>3}) ", index + 1)) + Tone::Strong.of(name), about.into()]);
    }
    if shown.len() > ROWS_IN_A_MENU {
        page.line(format!("     and {} more; type a word to search", shown.len() - ROWS_IN_A_MENU));
    }
    page
}

fn matching(choices: &[(String, String)], answer: &str) -> Vec<usize> {
    let sought = answer.to_lowercase();
    let tests: [&dyn Fn(&usize) -> bool; 4] = [
        &|index| choices[*index].0 == answer,
        &|index| answer.parse() == Ok(index + 1),
        &|index| choices[*index].0.to_lowercase().contains(&sought),
        &|index| choices[*index].1.to_lowercase().contains(&sought),
    ];
    let mut found = tests.into_iter().map(|test| Vec::from_iter((0..choices.len()).filter(test)));
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

/// A line of text, which may be empty.
pub fn line(question: &str) -> Result<String> {
    ask(question)?;
    let mut answer = String::new();
    if stdin().read_line(&mut answer)? == 0 {
        say("");
        bail!("cancelled; nothing was changed");
    }
    Ok(answer.trim().into())
}

pub fn hidden_line(question: &str) -> Result<String> {
    ask(question)?;
    Ok(console::Term::stderr().read_secure_line()?)
}

fn ask(question: &str) -> io::Result<()> {
    write!(anstream::stderr(), "{}: ", Tone::Strong.of(question))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_comes_before_a_number_and_a_number_before_a_search() {
        let choices = [("2", "tiny"), ("small", "for 3 users"), ("small-ha", "Replicated")];
        let choices = choices.map(|(name, about)| (name.into(), about.into()));
        for (answer, expected) in
            [("2", &[0][..]), ("3", &[2]), ("small", &[1]), ("SM", &[1, 2]), ("replica", &[2]), ("9", &[])]
        {
            assert_eq!(super::matching(&choices, answer), expected, "{answer}");
        }
    }
}
