//! The layout of `--help`, and suggestions for unknown commands.

use std::{ffi::OsString, fmt::Write};

use clap::{
    Arg, ArgAction, Command,
    builder::{StyledStr, styling::Style},
    error::{ContextKind, ContextValue},
};

use crate::terminal::{self, PROGRAM};

/// The visible commands, grouped as `--help` and the manual list them.
pub const GROUPS: &[(&str, &[&str])] = &[
    ("Find a service", &["marketplace", "explain"]),
    ("Order and use it", &["provision", "bind", "exec", "update", "unbind", "deprovision", "undelete"]),
    ("Inspect", &["get", "describe", "tree", "usage"]),
    ("Manage it", &["rotate", "upgrade", "touch", "share", "unshare", "protect", "unprotect", "pause", "resume"]),
    ("Manifests and migration", &["validate", "diff", "kustomize-config", "export", "adopt"]),
    (
        "Administer the catalog",
        &["register", "sync", "deregister", "recover", "access", "approve", "deny", "create", "doctor"],
    ),
    ("Offer a service", &["template"]),
    ("This program", &["version", "completion", "install"]),
];

const HEADING: Style = Style::new().bold().underline();
const LITERAL: Style = Style::new().bold();

/// Suggests a command by meaning. clap suggests by spelling, which for `delete` would be `deregister`.
pub fn suggest_command(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return error };
    let before = arguments.iter().take_while(|argument| *argument != word.as_str());
    let verb = before.filter_map(|argument| argument.to_str()).find(|word| ["get", "describe"].contains(word));
    let tip = match (verb, word.as_str()) {
        (Some(_), _) if error.get(ContextKind::SuggestedSubcommand).is_some() => return error,
        (Some(verb), _) => format!("'{verb}' is followed by instance, binding, broker, class or plan"),
        (_, "delete" | "remove" | "rm") => "'deprovision' deletes an instance, and 'unbind' a binding".into(),
        (_, "list" | "ls") => "'get instances' lists what you have, and 'marketplace' what you can order".into(),
        (_, "status" | "show" | "logs") => "'describe instance NAME' shows an instance's status".into(),
        (_, "order" | "new") => "'provision' orders a service".into(),
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// Formats examples. Each is a description, and either this program's arguments or a whole kubectl command.
pub fn examples(examples: &[(&str, &str)]) -> StyledStr {
    let lines = examples.iter().map(|(purpose, arguments)| {
        let line = if arguments.starts_with("kubectl ") { (*arguments).into() } else { terminal::command(arguments) };
        format!("  # {purpose}\n  {line}")
    });
    format!("{HEADING}Examples:{HEADING:#}\n{}", lines.collect::<Vec<_>>().join("\n\n")).into()
}

/// One compact help for `-h` and `--help`, with the commands in groups in place of clap's one long list.
pub fn styled(root: Command) -> Command {
    let help =
        Arg::new("help").short('h').long("help").global(true).action(ArgAction::HelpShort).help("Show this help");
    let help = help.help_heading(None).display_order(usize::MAX);
    let root = root.mut_subcommands(with_description).mut_subcommands(with_examples).disable_help_flag(true).arg(help);
    let mut groups = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(groups, "{HEADING}{title}:{HEADING:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(StyledStr::to_string).unwrap_or_default();
            let _ = writeln!(groups, "  {LITERAL}{:<17}{LITERAL:#} {about}", command.get_name());
        }
        groups.push('\n');
    }
    let rare = root.get_arguments().filter(|argument| argument.is_hide_short_help_set());
    let rare = Vec::from_iter(rare.filter_map(|argument| Some(format!("--{}", argument.get_long()?)))).join(", ");
    let more = format!("Each command has more under `{} COMMAND --help`.", *PROGRAM);
    let after = format!(
        "As in kubectl: {rare}.\n\n{}\n\n{more}",
        root.get_after_help().map_or(String::new(), |text| text.ansi().to_string())
    );
    root.after_help(after).help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{HEADING}Options:{HEADING:#}\n{{options}}{{after-help}}"
    ))
}

/// Short help would leave out all but the first paragraph of what a command does.
fn with_description(command: Command) -> Command {
    let Some(description) = command.get_long_about().cloned() else { return command };
    command.before_help(description).help_template("{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}")
}

/// A command without examples of its own, such as `sync`, shows those of its first subcommand.
fn with_examples(command: Command) -> Command {
    let of_subcommand = command.get_subcommands().find_map(Command::get_after_help);
    let Some(examples) = command.get_after_help().or(of_subcommand).cloned() else { return command };
    command.after_help(examples)
}
