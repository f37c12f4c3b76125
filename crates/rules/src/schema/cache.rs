//! Compiled schemas, shared by content: the plans of a class mostly have the same one.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::ParameterSchema;
use parking_lot::Mutex;

use super::{BrokenSchema, LARGEST_SCHEMA, Schema};

const MOST_SCHEMAS: usize = 128;
/// Of JSON text. A compiled schema takes some tens of times as much.
const MOST_BYTES: usize = 512 << 10;

type Compiled = Result<Arc<Schema>, BrokenSchema>;

/// A bounded cache that drops the schema unused for longest.
#[derive(Default)]
pub struct Schemas(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_text: HashMap<ParameterSchema, Entry>,
    clock: u64,
}

struct Entry {
    compiled: Compiled,
    last_used: u64,
}

impl Schemas {
    pub(crate) fn compiled(&self, source: &ParameterSchema) -> Compiled {
        if source.text().len() > LARGEST_SCHEMA {
            return Err(BrokenSchema(format!("is larger than {} KiB", LARGEST_SCHEMA >> 10)));
        }
        if let Some(compiled) = self.0.lock().find(source) {
            return compiled;
        }
        // Not under the lock: one slow schema must not hold up the others.
        let compiled = Schema::compile(source.parse().into()).map(Arc::new);
        self.0.lock().keep(source.clone(), compiled.clone());
        compiled
    }

    /// Why `source` cannot be used to check anything, if so.
    pub fn why_broken(&self, source: &ParameterSchema) -> Option<BrokenSchema> {
        self.compiled(source).err()
    }
}

impl Entries {
    fn find(&mut self, source: &ParameterSchema) -> Option<Compiled> {
        self.clock += 1;
        let entry = self.by_text.get_mut(source)?;
        entry.last_used = self.clock;
        Some(entry.compiled.clone())
    }

    fn keep(&mut self, source: ParameterSchema, compiled: Compiled) {
        self.clock += 1;
        self.by_text.insert(source, Entry { compiled, last_used: self.clock });
        while self.by_text.len() > MOST_SCHEMAS
            || self.by_text.keys().map(|source| source.text().len()).sum::<usize>() > MOST_BYTES
        {
            let oldest = self.by_text.values().map(|entry| entry.last_used).min();
            self.by_text.retain(|_, entry| Some(entry.last_used) != oldest);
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
        for limit in 2..2 * MOST_SCHEMAS {
            get(limit);
            assert!(Arc::ptr_eq(&busy, &get(0)));
        }
        assert!(!Arc::ptr_eq(&idle, &get(1)));
        assert_eq!(schemas.0.lock().by_text.len(), MOST_SCHEMAS);
    }
}
