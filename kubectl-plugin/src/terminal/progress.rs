//! What a wait is waiting for: a spinner on a terminal, else a line for each change.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Text, say};

pub struct Progress {
    spinner: ProgressBar,
    last: String,
}

impl Progress {
    /// Several waits at once cannot share the terminal's last line, so they do without the spinner.
    pub fn start(alone: bool) -> Self {
        let spinner = if alone { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        spinner.set_style(ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("a valid template"));
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Self { spinner, last: String::new() }
    }

    pub fn update(&mut self, message: &str) {
        let message = Text::from(message).plain();
        if message == self.last {
            return;
        }
        if self.spinner.is_hidden() {
            say(&message);
        } else {
            self.spinner.set_message(message.clone());
        }
        self.last = message;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
