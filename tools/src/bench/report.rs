//! Prints each figure as soon as it is known.

use std::fmt;

#[derive(Default)]
pub struct Report {
    /// Targets hold for a release build at a case's default size.
    pub judges: bool,
    met: usize,
    missed: Vec<String>,
    unjudged: usize,
}

impl Report {
    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("{}", row(what, value, unit).trim_end());
    }

    pub fn target(&mut self, what: &str, value: f64, unit: &str, at_most: f64) {
        let verdict = if !self.judges {
            self.unjudged += 1;
            ""
        } else if value <= at_most {
            self.met += 1;
            ": met"
        } else {
            self.missed.push(what.into());
            ": MISSED"
        };
        println!("{} target {}{verdict}", row(what, value, unit), (at_most * 100.0).round() / 100.0);
    }
}

fn row(what: &str, value: f64, unit: &str) -> String {
    let decimals = if value.fract() == 0.0 { 0 } else { 2 };
    format!("  {what:52}{value:>9.decimals$} {unit:6}")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Targets: {} met, {} missed", self.met, self.missed.len())?;
        if self.unjudged > 0 {
            write!(out, ", {} not judged (they hold for a release build at the default size)", self.unjudged)?;
        }
        self.missed.iter().try_for_each(|what| write!(out, "\n  missed: {what}"))
    }
}
