//! The parameters of a call: where they come from, and whether the plan accepts them.

mod check;
mod defaults;
mod redaction;
mod sources;
#[cfg(test)]
mod tests;

use catalog_api::{JsonObject, ParametersFrom, REDACTED, SigningKey, checksum};
pub use check::{Purpose, Update, schema_errors};
pub use defaults::{defaults_for, overlaid, provision_defaults};
use serde_json::Value;
pub use sources::{ParametersError, Source, SourceKind};

use crate::schema::{FieldPath, UnreadSources};

/// Status holds two more copies, and an object may take 1.5 MiB in all.
pub const MAX_INLINE_BYTES: usize = 256 << 10;
/// A JSON reader gives up at 128 levels, of which the object around the parameters takes some.
pub const MAX_PARAMETER_DEPTH: usize = 64;

/// Defaults, inline parameters and sources, merged. It holds secrets, and so has no `Debug`.
#[derive(Clone, Default)]
pub struct Parameters {
    /// The values that are sent to the broker.
    pub values: JsonObject,
    /// The copy for status, with [`REDACTED`] for each value that came from a Secret.
    pub redacted: JsonObject,
    /// The values that came from Secrets, to redact from the broker's messages.
    pub secrets: Vec<Value>,
    /// The key of the checksums in the status of the object that the parameters belong to.
    pub checksum_key: SigningKey,
    unread: UnreadSources,
}

impl Parameters {
    /// Merges everything. `read` gives the content of a source's key, or `None` if the object or the key is missing.
    pub fn merge<Bytes: AsRef<[u8]>>(
        defaults: &JsonObject,
        inline: Option<&JsonObject>,
        from: &[ParametersFrom],
        mut read: impl FnMut(Source) -> Option<Bytes>,
    ) -> Result<Self, ParametersError> {
        let inline = inline.cloned().unwrap_or_default();
        let mut own = Self { values: inline.clone(), redacted: inline, ..Self::default() };
        let mut sources = from.iter().map(Source::of).collect::<Option<Vec<_>>>().ok_or(ParametersError::NoSource)?;
        // Whole objects are merged first, so that a single value can be inserted into one.
        sources.sort_by_key(|source| !source.path.is_empty());
        for source in sources {
            let content = read(source).ok_or_else(|| ParametersError::Missing(source.to_string()))?;
            for (path, value) in source.entries(content.as_ref())? {
                own.add(source, &path, value)?;
            }
        }
        Ok(Self { values: overlaid(defaults, own.values), redacted: overlaid(defaults, own.redacted), ..own })
    }

    /// The parameters that are known without reading a source. Validating them finds only errors that no source could
    /// fix.
    pub fn without_sources(defaults: &JsonObject, inline: Option<&JsonObject>, from: &[ParametersFrom]) -> Self {
        let inline = inline.cloned().unwrap_or_default();
        let paths = || from.iter().map(|source| source.path.as_str()).filter(|path| !path.is_empty());
        let unread = UnreadSources {
            any_top_level_key: from.iter().any(|source| source.path.is_empty()),
            paths: paths().map(|path| FieldPath::of_keys(path.split('.'))).collect(),
        };
        // A source may override a default.
        let mut defaults = defaults.clone();
        defaults.retain(|key, _| inline.contains_key(key) || !unread.any_top_level_key);
        let mut values = Value::Object(overlaid(&defaults, inline));
        unread.paths.iter().for_each(|path| path.remove_from(&mut values));
        let values = into_object(values);
        Self { redacted: values.clone(), values, unread, ..Self::default() }
    }

    /// `None` if there are no parameters.
    pub fn checksum(&self) -> Option<String> {
        checksum::parameters(&self.values)
    }

    fn add(&mut self, source: Source, path: &[String], value: Value) -> Result<(), ParametersError> {
        let shown = match source.kind {
            SourceKind::Secret => {
                self.secrets.push(value.clone());
                REDACTED.into()
            }
            SourceKind::ConfigMap => value.clone(),
        };
        // This fails inside an object that is redacted whole, where there is nothing to add.
        insert_at(&mut self.redacted, path, shown);
        insert_at(&mut self.values, path, value)
            .ok_or_else(|| ParametersError::GivenTwice { key: path.join("."), origin: source.to_string() })
    }
}

/// Puts `value` at `path`. `None` if something is there already, or in the way.
pub(crate) fn insert_at(root: &mut JsonObject, path: &[String], value: Value) -> Option<()> {
    let (leaf, parents) = path.split_last()?;
    let parent = parents
        .iter()
        .try_fold(root, |object, key| object.entry(key).or_insert(JsonObject::new().into()).as_object_mut())?;
    (!parent.contains_key(leaf)).then(|| drop(parent.insert(leaf.clone(), value)))
}

pub(crate) fn nesting(value: &Value) -> usize {
    match value {
        Value::Object(object) => 1 + object.values().map(nesting).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

fn into_object(value: Value) -> JsonObject {
    if let Value::Object(object) = value { object } else { JsonObject::new() }
}
