//! What each reconciler is handed, and the in-memory state that it owns.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_runtime::ObjectKey;
use parking_lot::Mutex;

use crate::broker_client::BrokerClients;
use crate::context::Context;

/// `Memory` is what it keeps about one object between reconciles. The modules `broker`, `instance` and `binding` each
/// define their own, and implement `reconcile` for it.
pub struct Reconciler<Memory> {
    pub context: Arc<Context>,
    pub clients: Arc<BrokerClients>,
    memory: Mutex<HashMap<ObjectKey, (Uid, Box<Memory>)>>,
}

type Uid = Option<String>;

impl<Memory: Default + PartialEq> Reconciler<Memory> {
    pub fn new(context: &Arc<Context>, clients: &Arc<BrokerClients>) -> Self {
        Self { context: context.clone(), clients: clients.clone(), memory: Mutex::default() }
    }

    /// What was kept for an earlier object of the same name is dropped.
    pub fn take_memory(&self, key: &ObjectKey, uid: Option<&String>) -> Memory {
        let kept = self.memory.lock().remove(key);
        kept.filter(|(owner, _)| owner.as_ref() == uid).map(|(_, memory)| *memory).unwrap_or_default()
    }

    /// The default value is not stored, so an object that is at rest costs nothing.
    pub fn keep_memory(&self, key: &ObjectKey, uid: Option<&String>, memory: Memory) {
        if memory != Memory::default() {
            self.memory.lock().insert(key.clone(), (uid.cloned(), Box::new(memory)));
        }
    }
}
