//! Interactive prompts, which are shown only on a terminal.

use std::io::{self, IsTerminal, Write, stderr, stdin};

use anyhow::{Result, bail};

use super::{Color, Page, Text, info, info_page, text::one_line};

const MAX_MENU_ROWS: usize = 20;
const MAX_DESCRIPTION_WIDTH: usize = 90;

pub fn is_possible() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// The `--yes` flag of a command that asks before it acts.
#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask for confirmation (without a terminal it is never asked for)
    #[arg(short, long)]
    pub yes: bool,
}

impl Confirmation {
    pub fn is_needed(&self) -> bool {
        !self.yes && is_possible()
    }

    /// Fails if the user is asked and declines.
    pub fn require(&self, question: &str) -> Result<()> {
        if self.is_needed() && !confirm(question)? {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(matches!(line(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// The index of the choice that the user picks by number, name or substring. A choice is a name and a description.
pub fn choose(question: &str, choices: &[(String, String)], default: usize) -> Result<usize> {
    let mut shown: Vec<_> = (0..choices.len()).collect();
    loop {
        info("");
        info_page(&menu(choices, &shown));
        let answer = line(&format!("{question} [{}]", choices[default].0))?;
        match matching(choices, &answer)[..] {
            _ if answer.is_empty() => return Ok(default),
            [only] if choices[only].0 == answer => return Ok(only),
            [only] => {
                info(Color::Dim.of(format!("  {}", choices[only].0)));
                return Ok(only);
            }
            [] => info(Color::Red.of(format!("  Nothing matches {answer:?}. Type a number or a name."))),
            ref several => shown = several.to_vec(),
        }
    }
}

fn menu(choices: &[(String, String)], shown: &[usize]) -> Page {
    let mut page = Page::default();
    for &index in shown.iter().take(MAX_MENU_ROWS) {
        let (name, about) = &choices[index];
        let about = console::truncate_str(&one_line(about), MAX_DESCRIPTION_WIDTH, "…").into_owned();
        page.row([Text::from(format!("{:>3}) ", index + 1)) + Color::Bold.of(name), about.into()]);
    }
    if shown.len() > MAX_MENU_ROWS {
        page.line(format!("     and {} more; type a word to search", shown.len() - MAX_MENU_ROWS));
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
        info("");
        bail!("cancelled; nothing was changed");
    }
    Ok(answer.trim().into())
}

pub fn hidden_line(question: &str) -> Result<String> {
    ask(question)?;
    Ok(console::Term::stderr().read_secure_line()?)
}

fn ask(question: &str) -> io::Result<()> {
    write!(anstream::stderr(), "{}: ", Color::Bold.of(question))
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
