//! Flags that several commands share.

use anyhow::Result;
use catalog_api::{Class, Instance, Scope, Style};
use clap::ValueEnum;

use crate::{
    catalog::from_broker,
    cluster::{Cluster, Query},
    completion,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum AnyScope {
    All,
    Cluster,
    Namespace,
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
    /// Look at cluster-scoped objects, namespaced ones, or all
    #[arg(long, value_enum, default_value = "all", ignore_case = true)]
    scope: AnyScope,
}

impl ScopeFlag {
    pub fn only(&self) -> Option<Scope> {
        match self.scope {
            AnyScope::All => None,
            AnyScope::Cluster => Some(Scope::Cluster),
            AnyScope::Namespace => Some(Scope::Namespaced),
        }
    }
}

#[derive(clap::Args)]
pub struct Selection {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only objects with these labels, as in team=shop,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

impl Selection {
    /// The query without the label selector.
    pub fn unfiltered(&self, cluster: &Cluster) -> Query {
        if self.all_namespaces { Query::default() } else { cluster.here() }
    }

    pub fn query(&self, cluster: &Cluster) -> Query {
        self.unfiltered(cluster).labelled(self.selector.clone())
    }

    /// The instances with these names or, if there are none, those that the flags select.
    pub async fn instances(&self, cluster: &Cluster, names: &[String]) -> Result<Vec<Instance>> {
        match names {
            [] => cluster.list(&self.query(cluster)).await,
            _ => futures::future::try_join_all(names.iter().map(|name| cluster.get(name))).await,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

/// The flags that say how a class or a plan is named.
#[derive(clap::Args)]
pub struct Naming {
    /// Only classes from this broker, if several offer the same name
    #[arg(short, long, value_name = "NAME", add = completion::brokers())]
    pub broker: Option<String>,
    /// Read class and plan names as object names
    #[arg(short, long)]
    pub kube_name: bool,
    #[command(flatten)]
    pub scope: ScopeFlag,
}

impl Naming {
    pub fn style(&self) -> Style {
        if self.kube_name { Style::ObjectName } else { Style::ExternalName }
    }

    /// The classes that `--broker` and `--scope` leave.
    pub async fn classes(&self, cluster: &Cluster, query: &Query) -> Result<Vec<Class>> {
        from_broker(cluster.list(&query.clone().in_scope(self.scope.only())).await?, self.broker.as_deref())
    }
}
