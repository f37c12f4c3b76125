//! Text on its way to a terminal. It gets there only as a [`Text`], so a broker's control characters never do.

use std::{fmt, ops::Add};

pub use catalog_rules::wording::some_of;
use clap::builder::styling::{AnsiColor, Style};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Bad,
}

impl Tone {
    pub fn of(self, text: impl AsRef<str>) -> Text {
        Text(vec![(self, one_line(text.as_ref()))])
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// One line, in one or more tones. It displays with colour codes, which the output stream drops if it must.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text(Vec<(Tone, String)>);

impl Text {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, text)| text.is_empty())
    }

    pub fn plain(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut spans = self.0.iter().filter(|(_, text)| !text.is_empty());
        spans.try_for_each(|(tone, text)| write!(f, "{0}{text}{0:#}", tone.style()))
    }
}

/// Control characters, and those that reverse the direction of what follows.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Line breaks and tabs become spaces; whatever else could steer a terminal is spelled out.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.trim_end_matches(['\r', '\n']).replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\r' | '\t' => line.push(' '),
            _ if steers_terminal(c) => line.extend(c.escape_unicode()),
            _ => line.push(c),
        }
    }
    line
}

/// A value as one word of a shell command that we suggest.
pub fn shell_word(value: &str) -> String {
    shell_words::quote(value).into_owned()
}

/// `1 plan`, `2 plans`, `2 classes`.
pub fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {}", plural(noun)),
    }
}

pub fn plural(noun: &str) -> String {
    format!("{noun}{}", if noun.ends_with('s') { "es" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_survives() {
        let text = Text::from("a\x1b[2J\u{9b}b\r\nc\td\u{202e}é\n");
        assert_eq!(text.to_string(), r"a\u{1b}[2J\u{9b}b c d\u{202e}é");
    }
}
