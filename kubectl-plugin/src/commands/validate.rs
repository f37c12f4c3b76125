use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use catalog_input::manifests;

use crate::{
    cluster::{Cluster, Connection, describe_error, is_unreachable},
    help::examples,
    output::{ReportFormat, to_json},
    terminal::{self, Page, text::counted},
    validation::{self, Diagnostic, Report},
};

pub const COULD_NOT_CHECK: u8 = 2;

/// Check manifests by the webhook's own rules, with or without a cluster
///
/// It reads YAML as kubectl does, finds misspelt fields too, and skips objects of other kinds. Each error is reported
/// as FILE:LINE:COLUMN. It exits 0 if all is valid, 1 if not, and 2 if it could not check.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Check a folder against the cluster, storing nothing", "validate -f deploy/"),
    ("Check in CI, against the saved output of marketplace -o json", "validate -f deploy/ --catalog catalog.json"),
    ("Check templates, and instances against them", "validate -f templates/ -f deploy/ -R --offline"),
    ("Check what another tool renders", "kubectl kustomize deploy/ | kubectl catalog validate -f -"),
]))]
pub struct Args {
    /// A file, a folder, or - for standard input (repeatable)
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1.., value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Look in subfolders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// What to check against, in place of the cluster (repeatable): the JSON or YAML of marketplace, get classes or get
    /// plans, or a broker's answer to GET /v2/catalog. A class that is in none is an error
    #[arg(long, value_name = "FILE")]
    catalog: Vec<PathBuf>,
    /// Use no cluster. A class has to be that of a template among the files, or in a --catalog
    #[arg(long)]
    offline: bool,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: ReportFormat,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> ExitCode {
        match self.check(connection).await.and_then(|report| self.print(&report)) {
            Ok(true) => ExitCode::SUCCESS,
            Ok(false) => ExitCode::FAILURE,
            Err(error) => {
                terminal::report_error(&format!("could not check: {}", describe_error(&error)));
                if self.catalog.is_empty() && is_unreachable(&error) {
                    terminal::info(
                        "To check without a cluster, pass --catalog FILE, or --offline with the templates among the files.",
                    );
                }
                COULD_NOT_CHECK.into()
            }
        }
    }

    async fn check(&self, connection: &Connection) -> Result<Report> {
        let files =
            self.filename.iter().map(|path| manifests::files(path, self.recursive)).collect::<Result<Vec<_>>>()?;
        let cluster = if self.catalog.is_empty() && !self.offline { Some(Cluster::open(connection)?) } else { None };
        let namespace = cluster.as_ref().map(|cluster| &*cluster.namespace).or(connection.namespace.as_deref());
        validation::check(&files.concat(), namespace.unwrap_or("default"), cluster.as_ref(), &self.catalog).await
    }

    /// Returns whether all is valid.
    fn print(&self, report: &Report) -> Result<bool> {
        match self.output {
            ReportFormat::Json => terminal::print_raw(&to_json(&report.diagnostics)?)?,
            ReportFormat::Text => terminal::print(&Page::of_lines(report.diagnostics.iter().map(Diagnostic::line)))?,
        }
        let Report { errors, warnings, .. } = *report;
        if errors + warnings > report.diagnostics.len() {
            terminal::info(format!("{} more are not shown.", errors + warnings - report.diagnostics.len()));
        }
        let skipped =
            if report.skipped > 0 { format!("; {} of other kinds skipped", report.skipped) } else { String::new() };
        let (checked, found) =
            (counted(report.checked, "object"), [counted(errors, "error"), counted(warnings, "warning")]);
        terminal::info(format!("Checked {checked}: {}{skipped}.", found.join(", ")));
        Ok(errors == 0 && (warnings == 0 || !self.strict))
    }
}
