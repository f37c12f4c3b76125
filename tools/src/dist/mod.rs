//! `cargo xtask dist`: packages the image, the charts and the plugin from the binaries built with this program.

mod image;
mod plugin;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use xtask::{run, tools, workspace};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// The folder to write to
    #[arg(long, default_value_os_t = workspace().join("dist"))]
    out: PathBuf,
    /// The image that the packaged charts use by default
    #[arg(long)]
    image: Option<String>,
    /// Where the plugin's archives will be served; by default, the folder itself
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Write only the image, which needs no Helm
    #[arg(long, conflicts_with_all = ["image", "base_url"])]
    image_only: bool,
}

pub fn package(options: &Options) -> Result<()> {
    fs::create_dir_all(&options.out).with_context(|| format!("cannot create {}", options.out.display()))?;
    let out = options.out.canonicalize()?;
    image::write(&out)?;
    if options.image_only {
        return Ok(());
    }
    plugin::write_archive(&out)?;
    plugin::write_krew_manifest(&out, &options.base_url.clone().unwrap_or(format!("file://{}", out.display())))?;
    for chart in fs::read_dir(workspace().join("charts"))? {
        package_chart(&chart?.path(), options.image.as_deref(), &out)?;
    }

    let mut checksums = String::new();
    for name in files(&out)?.iter().filter(|name| name.contains(VERSION)) {
        checksums += &format!("{}  {name}\n", sha256(&out.join(name))?);
    }
    fs::write(out.join("checksums.txt"), checksums)?;
    files(&out)?.iter().for_each(|name| println!("{}", out.join(name).display()));
    Ok(())
}

fn package_chart(chart: &Path, image: Option<&str>, out: &Path) -> Result<()> {
    let copy = tempfile::tempdir()?;
    run(Command::new("cp").arg("-RL").arg(chart.join(".")).arg(copy.path()))?;
    if let Some(image) = image {
        let values = copy.path().join("values.yaml");
        let text = fs::read_to_string(&values)?;
        let line = text.lines().find(|line| line.starts_with("image:")).context("the chart has no value `image`")?;
        fs::write(&values, text.replacen(line, &format!("image: {}", serde_json::to_string(image)?), 1))?;
    }
    let mut helm = Command::new(tools::HELM.program("helm")?);
    run(helm.arg("package").arg(copy.path()).arg("--destination").arg(out).stdout(std::process::Stdio::null()))
}

/// Archives the content of `folder` reproducibly. An archive whose name ends in `.gz` is compressed.
fn tar(folder: &Path, archive: &Path) -> Result<()> {
    run(Command::new("tar")
        .args(["--create", "--auto-compress", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"])
        .args(["--mode=u=rwX,go=rX", "--file"])
        .arg(archive)
        .args(files(folder)?)
        .current_dir(folder))
}

fn files(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn copy_into(folder: &Path, file: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let name = file.file_name().context("not a file")?;
    fs::copy(file, folder.join(name)).map(drop).with_context(|| format!("cannot copy {}", file.display()))
}

fn sha256(file: &Path) -> Result<String> {
    Ok(hex::encode(Sha256::digest(fs::read(file)?)))
}

/// The build machine's architecture, as Go and OCI name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
