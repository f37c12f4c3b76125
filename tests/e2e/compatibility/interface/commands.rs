//! The commands, arguments and flags of the servers and the plugin, read from their help.

use std::path::Path;

use catalog_tests::Run;
use serde_json::{Value, json};

use super::Interface;

const PLUGIN: &str = "kubectl-catalog";

/// What the plugin accepts though its help does not list it.
const UNLISTED: &[&str] = &[
    "mp",
    "relist broker",
    "sync brokers",
    "sync brk",
    "touch instances",
    "touch inst",
    "pause instances",
    "pause inst",
    "pause bindings",
    "pause bnd",
    "pause brokers",
    "pause brk",
    "doctor -A",
    "upgrade --wait",
    "usage -o wide",
    "provision --interval 1s",
    "version --as a --as-group b --as-uid c",
    "version --cluster a --user b --server c --token d",
    "version --certificate-authority a --insecure-skip-tls-verify",
    "version --request-timeout 1s -v 1",
    "version --v 1",
];

pub async fn of(programs: &Path) -> Interface {
    let mut interface = Interface::new();
    for program in ["catalog-controller", "catalog-webhook", "catalog-operator", PLUGIN] {
        let run = |args: String| Run::new(programs.join(program)).args(args);
        let mut commands = vec![String::new()];
        while let Some(command) = commands.pop() {
            let help = run(format!("{command} -h")).await.ok();
            let subcommands = add_help(&mut interface, &format!("{program}{command}"), &help);
            commands.extend(subcommands.iter().map(|subcommand| format!("{command} {subcommand}")));
        }
    }
    for args in UNLISTED {
        if Run::new(programs.join(PLUGIN)).args(*args).args("-h").await.success() {
            interface.insert(format!("{PLUGIN} {args}"), json!({}));
        }
    }
    interface
}

/// Returns the subcommands.
fn add_help(interface: &mut Interface, command: &str, help: &str) -> Vec<String> {
    let (mut subcommands, mut position) = (Vec::new(), 0);
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    let mut required = Vec::from_iter(usage.split(' ').filter(|word| word.starts_with("--")).map(str::to_owned));
    for entry in entries(help) {
        let (head, description) = entry.split_once("  ").unwrap_or((&entry, ""));
        let mut keywords = described(description);
        let name = if head.starts_with('-') {
            keywords["short"] = json!(head.split_once(", ").map(|(short, _)| short));
            keywords["takesValue"] = json!(head.contains(" <").then_some(true));
            keywords["optionalValue"] = json!(head.contains("[=").then_some(true));
            head.split([' ', '[']).find(|word| word.starts_with("--")).unwrap_or(head).trim_end_matches('.').to_owned()
        } else if head.starts_with(['<', '[']) {
            position += 1;
            required.extend(head.starts_with('<').then(|| format!("argument {position}")));
            format!("argument {position}")
        } else {
            subcommands.extend((head != "help").then(|| head.to_owned()));
            head.to_owned()
        };
        keywords["repeatable"] = json!(head.ends_with("...").then_some(true));
        keywords.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        if name != "--help" {
            interface.insert(format!("{command} {name}"), keywords);
        }
    }
    if !required.is_empty() {
        interface.entry(command.into()).or_default()["required"] = json!(required);
    }
    interface.entry(command.into()).or_insert(json!({}));
    subcommands
}

/// The entries of the help's lists, each on one line with two spaces before its description.
fn entries(help: &str) -> Vec<String> {
    let (mut entries, mut section) = (Vec::<String>::new(), "");
    for line in help.lines().skip_while(|line| !line.starts_with("Usage:")).filter(|line| !line.is_empty()) {
        let content = line.trim_start();
        match line.len() - content.len() {
            0 => section = line,
            // The connection options are global, and the top-level help has them too.
            _ if ["Examples:", "Connection options:"].contains(&section) || section.starts_with("Usage:") => {}
            1..=6 => entries.push(format!("{content}  ")),
            _ => entries.last_mut().unwrap().push_str(&format!(" {content}")),
        }
    }
    entries
}

/// What clap appends to a description in square brackets.
fn described(description: &str) -> Value {
    let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    let note = |label: &str| Some(description.split_once(&format!("[{label}: "))?.1.split_once(']')?.0);
    let list = |note: Option<&str>| json!(note.map(|note| Vec::from_iter(note.split(", "))));
    // A default that is described in words may be reworded, and one that holds the version changes with each release.
    let is_literal = |default: &&str| !default.contains(' ') && !default.contains("0.4.0");
    json!({
        "enum": list(note("possible values")),
        "aliases": list(note("aliases").or(note("alias"))),
        "default": note("default").filter(is_literal),
        "env": note("env").and_then(|assignment| assignment.split('=').next()),
    })
}
