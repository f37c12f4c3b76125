//! The command line.

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    arguments,
    cluster::{Cluster, Connection},
    commands::*,
    help::{self, examples},
    svcat,
    terminal::PROGRAM,
};

/// Order and manage services from the brokers of a Kubernetes cluster
#[derive(Parser)]
#[command(name = "kubectl-catalog", version, args_override_self = true, max_term_width = 120)]
#[command(after_help = examples(&[
    ("See what can be ordered", "marketplace"),
    ("Order it; on a terminal you are asked for what is missing", "provision orders-db --wait"),
    ("Get credentials for it, in the Secret orders-db", "bind orders-db --wait"),
    ("Look at them", "describe binding orders-db --show-secrets"),
]))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    Access(access::Args),
    Adopt(adopt::Args),
    /// Approve an order or a change that a policy holds back
    ///
    /// It shows the request, and on a terminal asks. The approval is for that request only, with the values that its
    /// Secrets have now. This needs the RBAC verbs approve and patch.
    #[command(after_help = examples(&[
        ("See what waits", "get approvals -A"),
        ("Look at one request, and approve it", "approve orders-db -n shop"),
    ]))]
    Approve(approve::Args),
    Bind(Box<bind::Args>),
    Completion(completion::Args),
    #[command(subcommand)]
    Create(create::Args),
    /// Deny an order or a change that a policy holds back
    ///
    /// Nothing is deleted, and the request can still be approved. This needs the RBAC verbs approve and patch.
    #[command(after_help = examples(&[("Deny it, and say why", "deny orders-db -n shop --reason 'Use the plan instant'")]))]
    Deny(approve::Args),
    Deprovision(deprovision::Args),
    Deregister(deregister::Args),
    #[command(subcommand)]
    Describe(describe::Args),
    Diff(diff::Args),
    Doctor(doctor::Args),
    Exec(exec::Args),
    Explain(explain::Args),
    Export(export::Args),
    #[command(subcommand)]
    Get(get::Args),
    #[command(subcommand)]
    Install(install::Args),
    KustomizeConfig(kustomize_config::Args),
    Manual(manual::Args),
    Marketplace(marketplace::Args),
    /// Pause broker calls for an instance, a binding or a whole broker
    #[command(after_help = examples(&[
        ("Stop sending an instance's changes to the broker", "pause instance orders-db"),
        ("Leave a broker alone during its maintenance", "pause broker acme"),
    ]))]
    Pause(pause::Args),
    /// Refuse an instance's deletion, even with its namespace
    #[command(after_help = examples(&[("Protect a production database", "protect orders-db")]))]
    Protect(protect::Args),
    Provision(provision::Args),
    #[command(subcommand)]
    Recover(recover::Args),
    Register(register::Args),
    /// Resume broker calls for a paused instance, binding or broker
    #[command(after_help = examples(&[("Send the changes made during the pause", "resume instance orders-db")]))]
    Resume(pause::Args),
    Rotate(rotate::Args),
    Share(share::Args),
    #[command(subcommand)]
    Sync(sync::Args),
    #[command(subcommand)]
    Template(template::Args),
    #[command(subcommand)]
    Touch(touch::Args),
    Tree(tree::Args),
    Unbind(unbind::Args),
    Undelete(undelete::Args),
    /// Allow an instance's deletion again
    #[command(after_help = examples(&[("Remove the protection before deprovisioning", "unprotect orders-db")]))]
    Unprotect(protect::Args),
    Unshare(unshare::Args),
    Update(Box<update::Args>),
    Upgrade(upgrade::Args),
    Usage(usage::Args),
    Validate(validate::Args),
    Version(version::Args),
}

impl Cli {
    pub fn definition() -> clap::Command {
        help::styled(Self::command().bin_name(*PROGRAM))
    }

    pub fn read(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let definition = Self::definition();
        let arguments = arguments::normalize(&definition, arguments, svcat::is_active());
        let matches = definition.try_get_matches_from(&arguments);
        Self::from_arg_matches(&matches.map_err(|error| help::suggest_command(error, &arguments))?)
    }

    pub async fn run(self) -> Result<ExitCode> {
        let connection = &self.connection;
        let cluster = || Cluster::open(connection);
        match self.command {
            Command::Diff(args) => return Ok(args.run(connection).await),
            Command::Doctor(args) => return args.run(&cluster()?).await,
            Command::Exec(args) => return args.run(&cluster()?).await,
            Command::Template(args) => return args.run(connection).await,
            Command::Validate(args) => return Ok(args.run(connection).await),

            Command::Completion(args) => args.run(),
            Command::Install(args) => args.run(),
            Command::KustomizeConfig(args) => args.run(),
            Command::Manual(args) => args.run(&Self::definition()),
            Command::Provision(args) => args.run(connection).await,
            Command::Version(args) => args.run(connection).await,

            Command::Access(args) => args.run(&cluster()?).await,
            Command::Adopt(args) => args.run(connection).await,
            Command::Approve(args) => args.decide(&cluster()?, true).await,
            Command::Bind(args) => args.run(&cluster()?).await,
            Command::Create(args) => args.run(&cluster()?).await,
            Command::Deny(args) => args.decide(&cluster()?, false).await,
            Command::Deprovision(args) => args.run(&cluster()?).await,
            Command::Deregister(args) => args.run(&cluster()?).await,
            Command::Describe(args) => args.run(&cluster()?).await,
            Command::Explain(args) => args.run(&cluster()?).await,
            Command::Export(args) => args.run(&cluster()?).await,
            Command::Get(args) => args.run(&cluster()?).await,
            Command::Marketplace(args) => args.run(&cluster()?).await,
            Command::Pause(args) => args.set_paused(&cluster()?, true).await,
            Command::Protect(args) => args.set_protected(&cluster()?, true).await,
            Command::Recover(args) => args.run(&cluster()?).await,
            Command::Register(args) => args.run(&cluster()?).await,
            Command::Resume(args) => args.set_paused(&cluster()?, false).await,
            Command::Rotate(args) => args.run(&cluster()?).await,
            Command::Share(args) => args.run(&cluster()?).await,
            Command::Sync(args) => args.run(&cluster()?).await,
            Command::Touch(args) => args.run(&cluster()?).await,
            Command::Tree(args) => args.run(&cluster()?).await,
            Command::Unbind(args) => args.run(&cluster()?).await,
            Command::Undelete(args) => args.run(&cluster()?).await,
            Command::Unprotect(args) => args.set_protected(&cluster()?, false).await,
            Command::Unshare(args) => args.run(&cluster()?).await,
            Command::Update(args) => args.run(&cluster()?).await,
            Command::Upgrade(args) => args.run(&cluster()?).await,
            Command::Usage(args) => args.run(&cluster()?).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Cli, clap::Error> {
        Cli::read(["svcat".into()].into_iter().chain(shell_words::split(line).unwrap().into_iter().map(Into::into)))
    }

    #[test]
    fn the_help_lists_every_command() {
        let definition = Cli::definition();
        let mut visible: Vec<_> =
            definition.get_subcommands().filter(|c| !c.is_hide_set()).map(|c| c.get_name()).collect();
        let mut listed: Vec<_> = help::GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        visible.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, visible);
        definition.debug_assert();
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let definition = Cli::definition();
        for command in arguments::descendants(&definition).into_iter().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help
                .lines()
                .filter(|line| line.starts_with("  "))
                .filter_map(|line| line.split_once("kubectl catalog "))
                .collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for (_, example) in examples {
                let ours = example.split(" > ").next().unwrap();
                read(ours).map(drop).unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
    }

    #[test]
    fn every_command_that_changes_something_has_a_dry_run() {
        // `template test` writes only what it deletes again, and `template render` is its dry run.
        let only_read = "completion describe diff doctor exec explain export get kustomize-config manual marketplace template tree usage validate version";
        for command in Cli::definition().get_subcommands() {
            let mut flags = arguments::descendants(command).into_iter().flat_map(clap::Command::get_arguments);
            let name = command.get_name();
            assert_ne!(
                flags.any(|flag| flag.get_id() == "dry_run"),
                only_read.split(' ').any(|one| one == name),
                "{name}"
            );
        }
    }

    #[test]
    fn a_dry_run_may_be_written_as_a_boolean() {
        for line in ["upgrade db --dry-run=true", "upgrade db --dry-run=false", "upgrade --dry-run db"] {
            read(line).map(drop).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    fn normalized(line: &str, as_svcat: bool) -> String {
        let words = ["program".into()].into_iter().chain(shell_words::split(line).unwrap().into_iter().map(Into::into));
        let words = arguments::normalize(&Cli::definition(), words, as_svcat);
        shell_words::join(words[1..].iter().map(|word| word.to_str().unwrap())).replace('\'', "")
    }

    #[test]
    fn the_habits_of_kubectl_are_rewritten() {
        for (line, expected) in [
            ("-n get get -Ao json instance/db", "get instances -n get -A -o json db"),
            ("describe ServiceBinding.servicecatalog.k8s.io/app", "describe binding app"),
            ("get csplan/id", "get plans id --scope=cluster --kube-name"),
            ("get plan/mysql/small", "get plans mysql/small"),
            ("get plan instance/small", "get plans instance/small"),
            ("pause -n x servicebrokers/acme", "pause -n x broker acme --scope=namespace"),
            ("pause instance binding", "pause instance binding"),
            ("deregister clusterservicebroker/acme", "deregister acme --scope=cluster"),
            ("deprovision binding/db instance", "deprovision binding/db instance"),
            ("exec bnd/app -- cat binding/file --wait=1", "exec app -- cat binding/file --wait=1"),
            ("deprovision db --wait -y=T --wait=0 --timeout -1", "deprovision db --yes --timeout -1"),
            ("get inst --context '' --kubeconfig= --class ''", "get instances --class "),
            ("provision db --external-id --dry-run", "provision db --external-id --dry-run"),
        ] {
            assert_eq!(normalized(line, false), expected, "{line}");
        }
    }

    #[test]
    fn as_svcat_an_empty_flag_is_not_set_unless_that_would_delete_more() {
        assert_eq!(normalized("--logtostderr bind db --name '' --params-json= -p ''", true), "bind db");
        assert_eq!(normalized("unbind db --name=", true), "unbind db --name=");
        assert_eq!(normalized("upgrade --class=", true), "upgrade --class=");
    }

    #[test]
    fn the_lines_of_svcat_parse() {
        for line in [
            "register b --url u --basic-secret s --ca f --class-restrictions a=b --plan-restrictions c=d --scope cluster",
            "register b --url u --bearer-secret s --skip-tls --relist-behavior duration --relist-duration 10m -v 3",
            "deregister b --scope cluster --wait --timeout -1 --interval 2s",
            "relist broker b --scope namespace -n x",
            "mp --all-namespaces=true -o yaml --context c --kubeconfig k",
            "get brk b --scope all",
            "get cl -b b -k c",
            "get pl -c c -k c/p -o json",
            "get inst -c c -p p --all-namespaces",
            "get bnd b",
            "describe cl c -k --all-namespaces --scope cluster",
            "describe plans c/p --show-schemas=false --scope cluster",
            "describe bnd b --show-secrets",
            "create class c -f d --scope cluster",
            "provision i --class c --plan p -k --external-id e -p a=b -s s[k] --wait=false",
            "provision i --class c --plan p --params-json {}",
            "touch instance i",
            "deprovision i --abandon -y --wait",
            "bind i --name b --secret-name s --external-id e -p a=b",
            "unbind --name a,b --name c --abandon --yes",
            "version -c",
            "completion zsh",
            "install plugin -p dir",
        ] {
            read(line).map(drop).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
