//! Compiled schemas, shared by content: the plans of a class mostly have the same one.

use std::collections::VecDeque;
use std::sync::Arc;

use catalog_api::ParameterSchema;
use parking_lot::Mutex;

use super::{BrokenSchema, MAX_SCHEMA_BYTES, Schema};

const MAX_SCHEMAS: usize = 128;
/// The limit counts JSON text. A compiled schema takes some tens of times as much memory.
const MAX_BYTES: usize = 512 << 10;

type Compiled = Result<Arc<Schema>, BrokenSchema>;

/// A least-recently-used cache. The most recently used schema is at the back.
#[derive(Default)]
pub struct Schemas(Mutex<VecDeque<(ParameterSchema, Compiled)>>);

impl Schemas {
    pub(crate) fn compiled(&self, source: &ParameterSchema) -> Compiled {
        if source.text().len() > MAX_SCHEMA_BYTES {
            return Err(BrokenSchema(format!("is larger than {} KiB", MAX_SCHEMA_BYTES >> 10)));
        }
        if let Some(compiled) = self.find(source) {
            return compiled;
        }
        // The lock is not held here, so that one slow compilation does not block other reviews.
        let compiled = Schema::compile(source.parse().into()).map(Arc::new);
        self.insert(source, compiled.clone());
        compiled
    }

    /// Why `source` cannot be used to check anything, if so.
    pub fn why_broken(&self, source: &ParameterSchema) -> Option<BrokenSchema> {
        self.compiled(source).err()
    }

    fn find(&self, source: &ParameterSchema) -> Option<Compiled> {
        let mut entries = self.0.lock();
        let position = entries.iter().rposition(|(cached, _)| cached == source)?;
        entries.make_contiguous()[position..].rotate_left(1);
        entries.back().map(|(_, compiled)| compiled.clone())
    }

    fn insert(&self, source: &ParameterSchema, compiled: Compiled) {
        let mut entries = self.0.lock();
        entries.retain(|(cached, _)| cached != source);
        entries.push_back((source.clone(), compiled));
        while entries.len() > MAX_SCHEMAS
            || entries.iter().map(|(cached, _)| cached.text().len()).sum::<usize>() > MAX_BYTES
        {
            entries.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_schemas_are_compiled_once_and_the_unused_make_room() {
        let schemas = Schemas::default();
        let get = |limit: usize| {
            schemas.compiled(&serde_json::from_value(json!({ "maxProperties": limit })).unwrap()).unwrap()
        };
        let (busy, idle) = (get(0), get(1));
        for limit in 2..2 * MAX_SCHEMAS {
            get(limit);
            assert!(Arc::ptr_eq(&busy, &get(0)));
        }
        assert!(!Arc::ptr_eq(&idle, &get(1)));
        assert_eq!(schemas.0.lock().len(), MAX_SCHEMAS);
    }
}
