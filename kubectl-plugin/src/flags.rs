//! Flags that several commands share.

use std::time::Duration;

use catalog_api::{GoDuration, Scope};
use clap::ValueEnum;

use crate::cluster::{Cluster, Query};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AnyScope {
    All,
    Cluster,
    Namespace,
}

impl AnyScope {
    pub fn only(self) -> Option<Scope> {
        match self {
            Self::All => None,
            Self::Cluster => Some(Scope::Cluster),
            Self::Namespace => Some(Scope::Namespaced),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OneScope {
    Cluster,
    Namespace,
}

impl From<OneScope> for Scope {
    fn from(scope: OneScope) -> Self {
        match scope {
            OneScope::Cluster => Self::Cluster,
            OneScope::Namespace => Self::Namespaced,
        }
    }
}

#[derive(clap::Args)]
pub struct ScopeFlag {
    /// Look at the cluster's, the namespace's, or all
    #[arg(long, value_enum, default_value = "all", ignore_case = true)]
    scope: AnyScope,
}

impl ScopeFlag {
    pub fn only(&self) -> Option<Scope> {
        self.scope.only()
    }
}

#[derive(clap::Args)]
pub struct Reach {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only objects with these labels, as in team=shop,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

impl Reach {
    /// The namespaces to look in, whatever the labels.
    pub fn everything(&self, cluster: &Cluster) -> Query {
        if self.all_namespaces { Query::default() } else { cluster.here() }
    }

    pub fn query(&self, cluster: &Cluster) -> Query {
        self.everything(cluster).labelled(self.selector.clone())
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

#[derive(clap::Args)]
pub struct DryRunFlag {
    /// Store nothing: client only builds the object, server also puts it through admission
    #[arg(long, value_enum, value_name = "WHERE", default_value = "none", hide_default_value = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    pub dry_run: DryRun,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() => Ok(duration.into()),
        _ => Err("expected a duration with a unit, such as 90s, 15m or 720h (there is no unit for days)".into()),
    }
}

/// A duration for a spec, kept as it was typed.
pub fn parse_spec_duration(text: &str) -> Result<GoDuration, String> {
    match parse_duration(text)?.is_zero() {
        true => Err("expected more than zero".into()),
        false => Ok(GoDuration(text.into())),
    }
}

/// `KEY=VALUE`
pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}
