//! Shows that the simulation alone catches bugs in the core. Each bug is an edit of the source, made in a copy of this
//! crate. The copy's simulation then runs until a history violates the invariant that the bug should violate.

use std::fs;
use std::path::Path;
use std::process::Command;

struct Mutation {
    name: &'static str,
    /// Relative to `src`.
    file: &'static str,
    old: &'static str,
    new: &'static str,
    violates: &'static str,
}

const MUTATIONS: &[Mutation] = &[
    Mutation {
        name: "call before saving",
        file: "reconcile.rs",
        old: "_ => record != stored,",
        new: "_ => false,",
        violates: "NothingLeaks",
    },
    Mutation {
        name: "call on a stale cache",
        file: "reconcile.rs",
        old: "if self.freshness < Freshness::Live && !allows_stale {",
        new: "if false {",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "revoke early",
        file: "decide/credentials.rs",
        old: "observed.now + binding.keep_old",
        new: "observed.now + binding.keep_old / 2",
        violates: "OverlapIsHonoured",
    },
    Mutation {
        name: "revoke under a running pod",
        file: "decide/pods.rs",
        old: "created >= created_before",
        new: "created < created_before",
        violates: "PodsKeepTheirCredentials",
    },
    Mutation {
        name: "count the limit while the rollout is queued",
        file: "decide/restart.rs",
        old: "Rollouts::Queued => old.restarted,",
        new: "",
        violates: "PodsKeepTheirCredentials",
    },
    Mutation {
        name: "let a requested revocation end later overlaps",
        file: "decide/revocation.rs",
        old: "let is_last = binding.rotate_requests <= credentials.served_requests;",
        new: "let is_last = false;",
        violates: "OverlapIsHonoured",
    },
    Mutation {
        name: "rotate ahead of an overdue revocation",
        file: "decide/credentials.rs",
        old: "revocation::start_due(observed)?;",
        new: "",
        violates: "RevocationIsTimely",
    },
    Mutation {
        name: "skip the finalizer",
        file: "decide/mod.rs",
        old: "Step::StartRotation(_) if !observed.desired.has_finalizer",
        new: "Step::StartRotation(_) if false",
        violates: "FinalizerPrecedesCalls",
    },
    Mutation {
        name: "mitigate a supplied id",
        file: "apply_response.rs",
        old: "is_generated && (orphan || given_up)",
        new: "orphan || (is_generated && given_up)",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "deprovision before the bindings are gone",
        file: "decide/deletion.rs",
        old: "if waits_for_bindings(observed) {",
        new: "if false {",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "keep the Secret while revoking",
        file: "decide/revocation.rs",
        old: "delete_secret(observed, |id| id == superseded.id)?;",
        new: "",
        violates: "SecretHoldsWorkingCredentials",
    },
    Mutation {
        name: "forget the id of a failed rotation",
        file: "apply_response.rs",
        old: "observed.record.abort_rotation(revoke_at);",
        new: "observed.record.operation = None;",
        violates: "NothingLeaks",
    },
    Mutation {
        name: "never lift a refusal",
        file: "decide/mod.rs",
        old: "record.refusal.take_if(|refusal| refusal.cause != RefusalCause::NotRepeatable);",
        new: "",
        violates: "StallHasACause",
    },
    Mutation {
        name: "remove the finalizer after a failed DELETE",
        file: "apply_response.rs",
        old: "if response.is_deleted() {\n        return finish_deletion(record);",
        new: "if true {\n        return finish_deletion(record);",
        violates: "NothingLeaks",
    },
    Mutation {
        name: "ignore a pause",
        file: "decide/mod.rs",
        old: "if observed.desired.paused {",
        new: "if false {",
        violates: "NoCallWhilePaused",
    },
    Mutation {
        name: "ignore the label `protected`",
        file: "decide/deletion.rs",
        old: "if observed.desired.instance.protected",
        new: "if false",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "ignore a deletion delay",
        file: "decide/deletion.rs",
        old: "until > observed.now) {",
        new: "until > observed.now && false) {",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "revoke undelivered credentials on healing",
        file: "decide/credentials.rs",
        old: "was_generated_here && superseded.id == old",
        new: "superseded.id == old",
        violates: "NothingIsDeletedUnasked",
    },
    Mutation {
        name: "delete during an asynchronous operation",
        file: "decide/deletion.rs",
        old: "    poll(observed)?;\n",
        new: "",
        violates: "NoOperationsOverlap",
    },
    Mutation {
        name: "call with a wrong externalID",
        file: "decide/mod.rs",
        old: "if desired.has_wrong_id {",
        new: "if false {",
        violates: "CallsMatchTheSpec",
    },
    Mutation {
        name: "forget an update with an unclear result",
        file: "apply_response.rs",
        old: "if may_have_changed {",
        new: "if false {",
        violates: "EverythingSettles",
    },
];

/// The copy has a workspace of its own. It is not optimised, because it is built far longer than it runs.
const MANIFEST: &str = r#"
[workspace]

[package]
name = "catalog-lifecycle"
edition = "2024"

[dev-dependencies]
fastrand = "*"
futures = { version = "*", default-features = false }

[profile.dev]
debug = false
"#;

#[test]
#[ignore = "slow"]
fn the_simulation_catches_every_mutation() {
    let original = Path::new(env!("CARGO_MANIFEST_DIR"));
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutations-{}", std::process::id()));
    copy_folder(&original.join("src"), &copy.join("src"));
    copy_folder(&original.join("tests/simulation"), &copy.join("tests/simulation"));
    fs::write(copy.join("Cargo.toml"), MANIFEST).unwrap();
    // The lock file picks the versions that are already downloaded.
    fs::copy(original.join("../../Cargo.lock"), copy.join("Cargo.lock")).unwrap();

    let mut failures = Vec::new();
    for mutation in MUTATIONS {
        match run(mutation, &copy) {
            Ok(violation) => println!("{}: {violation}", mutation.name),
            Err(reason) => failures.push(format!("{}: {reason}", mutation.name)),
        }
    }
    fs::remove_dir_all(&copy).unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Gives the simulation's report of the violation, or why there is none.
fn run(mutation: &Mutation, copy: &Path) -> Result<String, String> {
    let file = copy.join("src").join(mutation.file);
    let source = fs::read_to_string(&file).unwrap();
    if source.matches(mutation.old).count() != 1 {
        return Err(format!("{} does not have `{}` exactly once", mutation.file, mutation.old));
    }
    fs::write(&file, source.replace(mutation.old, mutation.new)).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["test", "--offline", "--quiet", "--target-dir", "target", "--test", "simulation", "every_history"])
        .current_dir(copy)
        .envs([
            ("SIMULATION_INVARIANT", mutation.violates),
            ("SIMULATION_HISTORIES", "20000"),
            ("RUSTFLAGS", "-Awarnings"),
        ])
        .env_remove("SIMULATION_SEED")
        .output()
        .unwrap();
    fs::write(&file, source).unwrap();

    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let report = stdout.lines().chain(stderr.lines()).find(|line| line.starts_with("SIMULATION_SEED="));
    report.map(String::from).ok_or_else(|| format!("no history violates {}\n{stderr}", mutation.violates))
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
