//! Prints each figure as soon as it is known.

use std::fmt;

#[derive(Default)]
pub struct Report {
    /// Whether figures are compared with their targets, which are set for a release build at a case's default size.
    pub applies_targets: bool,
    met: usize,
    missed: Vec<String>,
    not_applicable: usize,
}

impl Report {
    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("{}", row(what, value, unit).trim_end());
    }

    pub fn target(&mut self, what: &str, value: f64, unit: &str, at_most: f64) {
        let verdict = if !self.applies_targets {
            self.not_applicable += 1;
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
        if self.not_applicable > 0 {
            write!(
                out,
                ", {} not applied (they are set for a release build at the default size)",
                self.not_applicable
            )?;
        }
        self.missed.iter().try_for_each(|what| write!(out, "\n  missed: {what}"))
    }
}
