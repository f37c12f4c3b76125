//! Rewrites a command line in the ways that kubectl and svcat accept and clap does not, before clap parses it:
//!
//! - A command's flags may come before its name, as in `get -o json instances`.
//! - An object may be written `KIND/NAME`, and a kind by any name that kubectl has for it.
//! - A boolean flag may have a value. clap can allow that, but it then counts `--abandon=false` as present, so that the
//!   flag conflicts with `--retain`.
//! - A connection flag with an empty value is not set, and under the name svcat nor is any other.

use std::{collections::VecDeque, ffi::OsString};

use clap::{Arg, ArgAction, Command};

use crate::{kind_names::KindName, svcat};

/// The commands whose first argument is a kind, though it is not a subcommand.
const TAKE_A_KIND: [&str; 2] = ["pause", "resume"];
/// The commands whose arguments name objects of one kind. `bind` and `unbind` look at the slash themselves, because it
/// may also follow a namespace.
const TAKE_NAMES: [(&str, &[&str]); 3] = [
    (
        "instance",
        &[
            "approve",
            "deny",
            "deprovision",
            "export",
            "protect",
            "share",
            "tree",
            "undelete",
            "unprotect",
            "unshare",
            "update",
            "upgrade",
        ],
    ),
    ("binding", &["exec", "rotate"]),
    ("broker", &["deregister"]),
];

pub fn normalize(root: &Command, arguments: impl IntoIterator<Item = OsString>, as_svcat: bool) -> Vec<OsString> {
    let mut words = VecDeque::from_iter(arguments);
    let program = words.pop_front();
    let (path, mut words) = split_off_command(root, words);
    let name = path.first().map_or("", |command| command.get_name());
    let mut tokens = Vec::from_iter(std::iter::from_fn(|| Token::next(root, path.last().unwrap_or(&root), &mut words)));
    tokens.retain(|token| !is_ignored(token, name, as_svcat));
    expand_kinds(&mut tokens, name);
    let path = path.iter().map(|command| command.get_name().into());
    program.into_iter().chain(path).chain(apply_booleans(tokens).into_iter().flat_map(Token::written)).collect()
}

fn is_ignored(token: &Token, command: &str, as_svcat: bool) -> bool {
    match token {
        Token::Flag { flag, value: Some(value), .. } if value.is_empty() && flag.get_action().takes_values() => {
            // An empty `unbind --name` stays an error, because without it every binding would be removed.
            let narrows_deletion = (command, flag.get_long()) == ("unbind", Some("name"));
            flag.is_global_set() || as_svcat && svcat::COMMANDS.contains(&command) && !narrows_deletion
        }
        Token::Other(written) => as_svcat && written[0].to_string_lossy().starts_with("--logtostderr"),
        _ => false,
    }
}

/// Rewrites the arguments that name a kind, as the command takes them.
fn expand_kinds(tokens: &mut [Token], command: &str) {
    let implied = TAKE_NAMES.iter().find(|(_, commands)| commands.contains(&command)).map(|(kind, _)| *kind);
    let mut wants_kind = TAKE_A_KIND.contains(&command);
    for token in tokens {
        let Token::Argument(word) = token else { continue };
        if let Some((kind, name)) = KindName::split(word)
            && (wants_kind || name.is_some() && implied == Some(kind.singular))
        {
            let words = wants_kind.then_some(kind.singular).into_iter().chain(name).chain(kind.flags());
            *token = Token::Other(words.map(Into::into).collect());
        }
        wants_kind = false;
    }
}

/// Turns `--flag=true` into `--flag`, and drops `--flag=false`. The last use of a flag counts.
fn apply_booleans(tokens: Vec<Token>) -> Vec<Token> {
    let mut kept = Vec::new();
    for token in tokens {
        if let Token::Flag { flag, value: Some(value), .. } = &token
            && let (ArgAction::SetTrue, Some(is_on), Some(long)) = (flag.get_action(), boolean(value), flag.get_long())
        {
            kept.retain(|earlier| !matches!(earlier, Token::Flag { flag: other, .. } if other == flag));
            kept.extend(is_on.then(|| Token::Flag { flag, value: None, written: vec![format!("--{long}").into()] }));
        } else {
            kept.push(token);
        }
    }
    kept
}

/// The subcommands that the words name, and the other words.
fn split_off_command(root: &Command, mut words: VecDeque<OsString>) -> (Vec<&Command>, VecDeque<OsString>) {
    let (mut path, mut rest, mut command) = (Vec::new(), VecDeque::new(), root);
    while command.has_subcommands()
        && let Some(token) = Token::next(root, command, &mut words)
    {
        let Token::Argument(word) = &token else {
            rest.extend(token.written());
            continue;
        };
        let by_kind = KindName::split(word).filter(|_| !path.is_empty());
        let name = by_kind.map_or(word.as_str(), |(kind, _)| kind.singular);
        let Some(subcommand) = command.find_subcommand(name) else {
            // The word goes first, so that clap reports it rather than a flag of the command that was meant.
            rest.push_front(word.into());
            break;
        };
        if let Some((kind, object)) = by_kind {
            rest.extend(object.into_iter().chain(kind.flags()).map(Into::into));
        }
        path.push(subcommand);
        command = subcommand;
    }
    rest.extend(words);
    (path, rest)
}

enum Token<'a> {
    Flag {
        flag: &'a Arg,
        value: Option<String>,
        written: Vec<OsString>,
    },
    Argument(String),
    /// What is left to clap as it is: an unknown flag, a word that is not UTF-8, or `--` with all that follows.
    Other(Vec<OsString>),
}

impl<'a> Token<'a> {
    /// Takes a token from the front. A flag is the root's, or that of `command` or of any command under it.
    fn next(root: &'a Command, command: &'a Command, words: &mut VecDeque<OsString>) -> Option<Self> {
        let word = words.pop_front()?;
        let Some(text) = word.to_str() else { return Some(Self::Other(vec![word])) };
        let mut flags = root.get_arguments().chain(descendants(command).into_iter().flat_map(Command::get_arguments));
        let (flag, attached) = match (text.strip_prefix("--"), text.strip_prefix('-')) {
            (Some(""), _) => return Some(Self::Other([word].into_iter().chain(words.drain(..)).collect())),
            (Some(long), _) => {
                let (name, attached) = long.split_at(long.find('=').unwrap_or(long.len()));
                let is_alias = |flag: &Arg| flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name));
                (flags.find(|flag| flag.get_long() == Some(name) || is_alias(flag)), attached)
            }
            (_, Some(short)) if !short.is_empty() => {
                let mut letters = short.chars();
                let letter = letters.next();
                (flags.find(|flag| flag.get_short() == letter), letters.as_str())
            }
            _ => return Some(Self::Argument(text.into())),
        };
        let Some(flag) = flag else { return Some(Self::Other(vec![word])) };
        let takes_value = flag.get_action().takes_values();
        let (value, written) = match attached.strip_prefix('=') {
            Some(value) => (Some(value.into()), vec![word.clone()]),
            None if attached.is_empty() => {
                let is_value = |next: &OsString| next == "-" || !next.as_encoded_bytes().starts_with(b"-");
                let next = words.pop_front_if(|next| takes_value && !flag.is_require_equals_set() && is_value(next));
                (
                    next.as_ref().map(|next| next.to_string_lossy().into()),
                    [word.clone()].into_iter().chain(next).collect(),
                )
            }
            None if takes_value => (Some(attached.into()), vec![word.clone()]),
            // `-Ao json` is `-A -o json`.
            None => {
                words.push_front(format!("-{attached}").into());
                (None, vec![text[..text.len() - attached.len()].into()])
            }
        };
        Some(Self::Flag { flag, value, written })
    }

    fn written(self) -> Vec<OsString> {
        match self {
            Self::Flag { written, .. } | Self::Other(written) => written,
            Self::Argument(word) => vec![word.into()],
        }
    }
}

/// As Go's `strconv.ParseBool`.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// The command, then each of those under it.
pub fn descendants(command: &Command) -> Vec<&Command> {
    [command].into_iter().chain(command.get_subcommands().flat_map(descendants)).collect()
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    #[test]
    fn clap_alone_counts_a_false_flag_as_present() {
        let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let command = Command::new("test").arg(flag("retain").conflicts_with("abandon")).arg(flag("abandon"));
        let line = ["test", "--retain=true", "--abandon=false"].map(OsString::from);
        assert!(command.clone().try_get_matches_from(normalize(&command, line.clone(), false)).is_ok());

        let with_values = command.mut_args(|flag| flag.action(ArgAction::Set).num_args(0..=1).require_equals(true));
        assert_eq!(with_values.try_get_matches_from(line).unwrap_err().kind(), ErrorKind::ArgumentConflict);
    }
}
