//! `kubectl catalog` on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use catalog_tests::{Run, WAIT_TIMEOUT, poll};
use nix::pty::{Winsize, openpty};
use parking_lot::Mutex;
use tokio::process::Child;
use tokio::task::JoinHandle;

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// How much of the screen earlier questions have used up.
    answered: usize,
}

/// What a program left on the screen.
pub struct Ended {
    pub code: i32,
    pub raw: String,
}

impl Terminal {
    pub fn start(run: Run) -> Self {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        // Copies close when a program is started, so that other tests' programs do not keep the terminal open.
        let end = || pty.slave.try_clone().unwrap();
        let (keyboard, mut display) = (File::from(pty.master.try_clone().unwrap()), File::from(pty.master));
        let mut command = run.env("TERM", "xterm").into_command();
        let child = command.stdin(end()).stdout(end()).stderr(end()).kill_on_drop(true).spawn().unwrap();

        let screen = Arc::new(Mutex::new(Vec::new()));
        let shown = screen.clone();
        let reader = tokio::task::spawn_blocking(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut bytes) {
                shown.lock().extend(&bytes[..count]);
            }
        });
        Self { child, keyboard, screen, reader, answered: 0 }
    }

    /// Waits until `words` appear after what was last waited for.
    pub async fn see(&mut self, words: &str) {
        let found = poll(|| async {
            let text = plain(&self.raw());
            text[self.answered..].find(words).ok_or(text)
        });
        self.answered +=
            found.await.unwrap_or_else(|text| panic!("{words:?} never appeared in:\n{text}")) + words.len();
    }

    pub async fn answer(&mut self, question: &str, line: &str) {
        self.see(question).await;
        writeln!(self.keyboard, "{line}").unwrap();
    }

    pub async fn end(mut self) -> Ended {
        let status = tokio::time::timeout(WAIT_TIMEOUT, self.child.wait()).await;
        let status = status.unwrap_or_else(|_| panic!("it still runs:\n{}", self.raw())).unwrap();
        (&mut self.reader).await.unwrap();
        Ended { code: status.code().unwrap(), raw: self.raw() }
    }

    fn raw(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock()).into_owned()
    }
}

impl Ended {
    pub fn text(&self) -> String {
        plain(&self.raw)
    }
}

fn plain(raw: &str) -> String {
    console::strip_ansi_codes(raw).replace("\r\n", "\n")
}
