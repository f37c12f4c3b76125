//! The chart as Helm rendered it with its defaults. `cargo xtask generate` keeps the embedded copy current.

use std::{collections::BTreeMap, ops::RangeInclusive};

use anyhow::{Context, Result};
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Release;

const EMBEDDED: &str = include_str!("../../generated/catalog.json");

#[derive(Serialize, Deserialize)]
pub struct Rendering {
    /// For the newest Kubernetes, by kind and name.
    objects: Value,
    /// By minor version of Kubernetes: how its objects differ from those of the next.
    older: BTreeMap<u32, Patch>,
}

impl Rendering {
    pub const RELEASE_PLACEHOLDER: &str = "release-placeholder";
    pub const NAMESPACE_PLACEHOLDER: &str = "namespace-placeholder";
    /// The minor versions of Kubernetes that the chart tells apart. A later one is treated as the last.
    pub const MINORS: RangeInclusive<u32> = 21..=34;

    /// `render` runs Helm for one minor version, with the placeholders as release and namespace.
    pub fn record(render: impl Fn(u32) -> Result<Vec<Value>>) -> Result<Self> {
        let keyed = |minor| -> Result<Value> {
            let key = |object: &Value| format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
            Ok(render(minor)?.into_iter().map(|object| (key(&object), object)).collect())
        };
        let mut rendering = Self { objects: keyed(*Self::MINORS.end())?, older: BTreeMap::new() };
        let mut next = rendering.objects.clone();
        for minor in Self::MINORS.rev().skip(1) {
            let objects = keyed(minor)?;
            if objects != next {
                rendering.older.insert(minor, json_patch::diff(&next, &objects));
            }
            next = objects;
        }
        Ok(rendering)
    }

    /// The names of the objects of each kind.
    pub fn names(&self) -> Value {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for object in self.objects.as_object().into_iter().flat_map(|objects| objects.values()) {
            names.entry(text(&object["kind"])).or_default().push(text(&object["metadata"]["name"]));
        }
        json!(names)
    }

    /// What Helm would render for this release and version of Kubernetes.
    pub(super) fn objects(release: &Release, minor: u32) -> Result<Vec<Value>> {
        let named = EMBEDDED
            .replace(Self::RELEASE_PLACEHOLDER, &release.name)
            .replace(Self::NAMESPACE_PLACEHOLDER, &release.namespace);
        let Self { mut objects, older } = serde_json::from_str(&named).context("the release's name is not usable")?;
        for (_, patch) in older.range(minor..).rev() {
            json_patch::patch(&mut objects, patch)?;
        }
        Ok(serde_json::from_value::<BTreeMap<String, Value>>(objects)?.into_values().collect())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
