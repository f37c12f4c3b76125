//! Shows the progress of a wait: a spinner on a terminal, otherwise a line for each change.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Text, info};

pub struct Progress {
    spinner: ProgressBar,
    last: String,
}

impl Progress {
    /// Concurrent waits cannot share the terminal's last line, so they run without a spinner.
    pub fn start(with_spinner: bool) -> Self {
        let spinner = if with_spinner { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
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
            info(&message);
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
