//! Accepts `--wait=true` and `--wait=false`, as svcat and kubectl do, by rewriting them before clap parses the line.
//!
//! clap can give a boolean flag an optional value, but it then counts `--abandon=false` as present, so that the flag
//! conflicts with `--retain`. The test below shows this.

use std::{collections::HashSet, ffi::OsString};

use clap::ArgAction;

/// Turns `--flag=true` into `--flag`, and drops `--flag=false`.
pub fn normalize(root: &clap::Command, arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let flags: HashSet<_> = descendants(root)
        .into_iter()
        .flat_map(clap::Command::get_arguments)
        .filter(|argument| matches!(argument.get_action(), ArgAction::SetTrue))
        .filter_map(|argument| Some(format!("--{}", argument.get_long()?)))
        .collect();
    let mut before_separator = true;
    let rewrite = |argument: OsString| {
        before_separator &= argument != "--";
        match argument
            .to_str()
            .and_then(|text| text.split_once('='))
            .filter(|(name, _)| before_separator && flags.contains(*name))
        {
            Some((name, "true")) => Some(name.into()),
            Some((_, "false")) => None,
            _ => Some(argument),
        }
    };
    arguments.into_iter().filter_map(rewrite).collect()
}

/// The command, then each of those under it.
pub fn descendants(command: &clap::Command) -> Vec<&clap::Command> {
    [command].into_iter().chain(command.get_subcommands().flat_map(descendants)).collect()
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Command, error::ErrorKind};

    use super::*;

    #[test]
    fn clap_alone_counts_a_false_flag_as_present() {
        let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let command = Command::new("test").arg(flag("retain").conflicts_with("abandon")).arg(flag("abandon"));
        let line = ["test", "--retain=true", "--abandon=false"].map(OsString::from);
        assert!(command.clone().try_get_matches_from(normalize(&command, line.clone())).is_ok());

        let with_values = command.mut_args(|flag| flag.action(ArgAction::Set).num_args(0..=1).require_equals(true));
        assert_eq!(with_values.try_get_matches_from(line).unwrap_err().kind(), ErrorKind::ArgumentConflict);
    }
}
