//! What the operator and its chart take from `charts/catalog` and from the ServiceCatalog type.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use catalog_operator::catalog::{Rendering, ServiceCatalog};
use serde::Serialize;
use serde_json::Value;

use crate::tools;

pub fn files() -> Result<Vec<(PathBuf, String)>> {
    let rendering = Rendering::record(|minor| {
        template(Rendering::RELEASE_PLACEHOLDER, Rendering::NAMESPACE_PLACEHOLDER, minor, &[])
    })?;
    Ok(vec![
        (crate::workspace().join("operator/generated/catalog.json"), pretty(&rendering)?),
        (crate::operator_chart().join("generated/names.json"), pretty(&rendering.names())?),
        (crate::operator_chart().join("generated/crd.json"), pretty(&ServiceCatalog::definition())?),
    ])
}

/// The objects that `helm template` makes of `charts/catalog`, for a minor version of Kubernetes.
pub fn template(release: &str, namespace: &str, minor: u32, args: &[&str]) -> Result<Vec<Value>> {
    let output = Command::new(tools::HELM.program("helm")?)
        .args(["template", release, "--namespace", namespace, &format!("--kube-version=1.{minor}.0")])
        .arg(crate::chart())
        .args(args)
        .output()?;
    ensure!(output.status.success(), "helm template failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_saphyr::from_str_multiple(str::from_utf8(&output.stdout)?)?)
}

fn pretty(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
