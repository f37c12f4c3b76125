use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use catalog_input::manifests;

use super::validate::COULD_NOT_CHECK;
use crate::{
    cluster::{Cluster, Connection, describe_error},
    diff::{self, Action, Report},
    help::examples,
    output::{ReportFormat, to_json},
    terminal, views,
};

/// Show what applying manifests would do at the brokers
///
/// It lists each call that would follow, what would be refused or wait for approval, and the change in monthly cost. It
/// stores nothing. As kubectl diff does, it exits 0 if there is no change, 1 if there is, and 2 if the apply would be
/// refused or it could not tell. A change that no broker hears of, such as a new label, counts as none.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("See what a folder would change", "diff -f deploy/"),
    ("For a pull request that Flux will apply", "kubectl kustomize deploy/ | kubectl catalog diff -f - --server-side --field-manager kustomize-controller -o json"),
]))]
pub struct Args {
    /// A file, a folder, or - for standard input (repeatable)
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1.., value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Look in subfolders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Merge as a server-side apply would. This needs the permission to patch the objects
    #[arg(long)]
    server_side: bool,
    /// The manager of that apply. Its fields that the manifests lack are removed
    #[arg(long, value_name = "NAME", default_value = "kubectl", requires = "server_side")]
    field_manager: String,
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: ReportFormat,
}

impl Args {
    pub async fn run(self, connection: &Connection) -> ExitCode {
        let printed = self.predict(connection).await.and_then(|report| {
            match self.output {
                ReportFormat::Text => terminal::print(&views::diff::page(&report))?,
                ReportFormat::Json => terminal::print_raw(&to_json(&report)?)?,
            }
            Ok(report)
        });
        let has = |report: &Report, wanted: fn(Action) -> bool| report.items.iter().any(|item| wanted(item.action));
        match printed {
            Ok(report) if has(&report, |it| matches!(it, Action::Refused | Action::Unknown)) => COULD_NOT_CHECK.into(),
            Ok(report) if has(&report, |it| it != Action::None) => ExitCode::FAILURE,
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => {
                terminal::report_error(&describe_error(&error));
                COULD_NOT_CHECK.into()
            }
        }
    }

    async fn predict(&self, connection: &Connection) -> Result<Report> {
        let files =
            self.filename.iter().map(|path| manifests::files(path, self.recursive)).collect::<Result<Vec<_>>>()?;
        let field_manager = self.server_side.then_some(self.field_manager.as_str());
        diff::predict(&Cluster::open(connection)?, &files.concat(), field_manager).await
    }
}
