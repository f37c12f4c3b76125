//! Answers a completion request from a shell or from kubectl.

use std::{env, ffi::OsString};

use clap_complete::CompleteEnv;

use crate::{cli::Cli, completion, terminal};

const KUBECTL_VERB: &str = "__complete";
/// The directive that ends a response to kubectl. 4 tells the shell not to fall back to file names.
const NO_FILES: &str = ":4";

/// Prints completions if a shell or kubectl asked for them, and returns whether it did.
pub fn answer_if_asked() -> bool {
    let Some(words) = words_from_kubectl() else {
        let for_shell = CompleteEnv::with_factory(definition);
        return for_shell.try_complete(env::args_os(), env::current_dir().ok().as_deref()).unwrap_or(true);
    };
    let words: Vec<_> = [OsString::new()].into_iter().chain(words).collect();
    let wants_flag = words.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let (at, folder) = (words.len() - 1, env::current_dir().ok());
    let candidates = clap_complete::engine::complete(&mut definition(), words, at, folder.as_deref());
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
    // Directive 6 also tells the shell to put no space after the word.
    let _ = terminal::print_raw(&format!("{answer}{}\n", if is_folder { ":6" } else { NO_FILES }));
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

/// The command definition for completing. It also parses the words so far, which the candidates depend on.
fn definition() -> clap::Command {
    // A shell passes `-- PROGRAM WORDS...`.
    let mut words = words_from_kubectl().unwrap_or_else(|| env::args_os().skip(3).collect());
    words.pop();
    if let Ok(matches) = Cli::definition().ignore_errors(true).no_binary_name(true).try_get_matches_from(words) {
        completion::COMMAND_LINE.get_or_init(|| matches);
    }
    // `Connection` cannot declare these two itself, because listing the candidates needs a `Connection`.
    Cli::definition()
        .mut_arg("namespace", |flag| flag.add(completion::namespaces()))
        .mut_arg("context", |flag| flag.add(completion::contexts()))
}
