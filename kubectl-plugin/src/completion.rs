//! Completes commands, flags and the names of what is in the cluster.

use std::{collections::BTreeSet, env, ffi::OsString, time::Duration};

use anyhow::Result;
use catalog_api::{Binding, Broker, Class, Instance};
use clap::{ArgMatches, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use crate::{
    catalog::{Catalog, Detail, is_live},
    cli::Cli,
    cluster::{Cluster, Connection, Noun},
    terminal::{self, text::steers_terminal},
};

/// A shell that waits longer feels stuck.
const PATIENCE: Duration = Duration::from_secs(10);
const KUBECTL_VERB: &str = "__complete";
/// The last line of an answer to kubectl: whether the shell should offer file names when we offer nothing.
const NO_FILES: &str = ":4";

/// Whether a shell or kubectl ran us for completions, which it then has.
pub fn answer_if_asked() -> bool {
    let Some(words) = words_from_kubectl() else {
        let for_shell = CompleteEnv::with_factory(Cli::definition);
        return for_shell.try_complete(env::args_os(), env::current_dir().ok().as_deref()).unwrap_or(true);
    };
    let words: Vec<_> = [OsString::new()].into_iter().chain(words).collect();
    let wants_flag = words.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let (at, folder) = (words.len() - 1, env::current_dir().ok());
    let candidates = clap_complete::engine::complete(&mut Cli::definition(), words, at, folder.as_deref());
    let mut answer = String::new();
    let mut is_folder = false;
    for candidate in candidates.unwrap_or_default() {
        let value = candidate.get_value().to_string_lossy();
        if wants_flag || !value.starts_with('-') {
            let about = candidate.get_help().map(|help| format!("\t{help}")).unwrap_or_default();
            answer += &format!("{value}{}\n", about.lines().next().unwrap_or_default());
            is_folder |= value.ends_with('/');
        }
    }
    // With 2 added, the shell puts no space after the word.
    let _ = terminal::emit(&format!("{answer}{}\n", if is_folder { ":6" } else { NO_FILES }));
    true
}

fn words_from_kubectl() -> Option<Vec<OsString>> {
    let mut words: Vec<_> = env::args_os().skip(1).collect();
    if words.first().is_some_and(|word| word == KUBECTL_VERB) {
        words.remove(0);
    } else if !terminal::runs_as("kubectl_complete-catalog") {
        return None;
    }
    Some(if words.is_empty() { vec![OsString::new()] } else { words })
}

/// What has been typed so far, as far as it parses.
fn typed() -> Option<ArgMatches> {
    // A shell passes `-- PROGRAM WORDS...`.
    let mut words = words_from_kubectl().unwrap_or_else(|| env::args_os().skip(3).collect());
    words.pop();
    Cli::definition().ignore_errors(true).no_binary_name(true).try_get_matches_from(words).ok()
}

fn typed_value(id: &str) -> Option<String> {
    let root = typed()?;
    std::iter::successors(Some(&root), |matches| Some(matches.subcommand()?.1))
        .find_map(|matches| Some(matches.try_get_raw(id).ok()??.next()?.to_string_lossy().into_owned()))
}

fn connection() -> Connection {
    typed().and_then(|matches| Connection::from_arg_matches(&matches).ok()).unwrap_or_default()
}

fn candidates(names: Result<Vec<String>>) -> Vec<CompletionCandidate> {
    let names: BTreeSet<_> = names.unwrap_or_default().into_iter().collect();
    // bash expands what it is offered, and class and plan names are a broker's text.
    let is_inert = |name: &String| !name.contains(|c| steers_terminal(c) || "$`\\\"';&|<>!".contains(c));
    names.into_iter().filter(is_inert).map(CompletionCandidate::new).collect()
}

fn live(names: impl AsyncFn(&Cluster) -> Result<Vec<String>> + Send + Sync + 'static) -> ArgValueCandidates {
    ArgValueCandidates::new(move || {
        let ask = async { names(&Cluster::open(&connection()).await?).await };
        candidates(crate::block_on(async { tokio::time::timeout(PATIENCE, ask).await? }))
    })
}

async fn object_names<K: Noun>(cluster: &Cluster) -> Result<Vec<String>> {
    Ok(cluster.list::<K>(&cluster.here()).await?.iter().map(K::name_any).collect())
}

/// Names of the kind that has been typed.
pub fn tracked() -> ArgValueCandidates {
    live(async |cluster| match typed_value("kind").as_deref() {
        Some("broker" | "brokers" | "brk") => object_names::<Broker>(cluster).await,
        Some("binding" | "bindings" | "bnd") => object_names::<Binding>(cluster).await,
        _ => object_names::<Instance>(cluster).await,
    })
}

pub fn brokers() -> ArgValueCandidates {
    live(object_names::<Broker>)
}

pub fn instances() -> ArgValueCandidates {
    live(object_names::<Instance>)
}

pub fn bindings() -> ArgValueCandidates {
    live(object_names::<Binding>)
}

pub fn classes() -> ArgValueCandidates {
    live(async |cluster| {
        let classes = cluster.list::<Class>(&cluster.here()).await?;
        Ok(classes.into_iter().map(|class| class.spec.external_name).collect())
    })
}

/// The plans of the class that has been typed, or of the instance's; else every plan.
pub fn plans() -> ArgValueCandidates {
    live(async |cluster| {
        let catalog = match (typed_value("class"), typed_value("instance")) {
            (None, Some(instance)) => Catalog::behind(cluster, &[cluster.get(&instance).await?]).await?,
            (class, _) => {
                let mut classes = cluster.list::<Class>(&cluster.here()).await?;
                classes.retain(|each| class.as_ref().is_none_or(|class| each.spec.external_name == *class));
                Catalog::of_classes(cluster, classes, &cluster.here(), Detail::Brief).await?
            }
        };
        Ok(catalog.plans.into_iter().filter(is_live).map(|plan| plan.spec.external_name).collect())
    })
}

pub fn namespaces() -> ArgValueCandidates {
    live(async |cluster| {
        let namespaces = Api::<Namespace>::all(cluster.client.clone()).list_metadata(&Default::default()).await?;
        Ok(namespaces.iter().map(ResourceExt::name_any).collect())
    })
}

pub fn contexts() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let kubeconfig = connection().read_kubeconfig();
        candidates(kubeconfig.map(|kubeconfig| kubeconfig.contexts.into_iter().map(|context| context.name).collect()))
    })
}
