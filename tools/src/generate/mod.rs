//! Files that are derived from the source and checked in.

mod crds;
mod operator;
mod reasons;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

pub use operator::template;

/// Returns the path and the expected content of each generated file.
pub fn files() -> Result<Vec<(PathBuf, String)>> {
    Ok([crds::templates()?, operator::files()?, vec![reasons::page()]].concat())
}

pub fn write() -> Result<()> {
    // The operator's files are rendered from a chart that holds the CRDs.
    write_changed(crds::templates()?)?;
    write_changed(files()?)
}

fn write_changed(files: Vec<(PathBuf, String)>) -> Result<()> {
    for (path, text) in files {
        // Rewriting an unchanged file would make Cargo rebuild whatever embeds it.
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            println!("wrote {}", path.display());
        }
    }
    Ok(())
}
