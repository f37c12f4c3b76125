//! Files that are derived from the source and checked in.

mod crds;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

/// Each file's path in the checkout, and what it should hold.
pub fn files() -> Result<Vec<(PathBuf, String)>> {
    crds::templates()
}

pub fn write() -> Result<()> {
    for (path, text) in files()? {
        // Rewriting an unchanged file would make Cargo rebuild whatever embeds it.
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            println!("wrote {}", path.display());
        }
    }
    Ok(())
}
