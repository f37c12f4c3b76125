//! What an object can wait for, and what cached objects are looked up by.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// Throughout, the first member is a namespace, `None` for a cluster-scoped kind.
#[derive(Clone, Copy, Hash)]
pub enum Topic<'a> {
    Broker(Option<&'a str>, &'a str),
    AnyBroker,
    /// Any class or plan of a scope.
    Offerings(Option<&'a str>),
    /// A class or plan, by its id at the broker.
    Entry(Option<&'a str>, &'a str),
    Namespace(&'a str),
    Secret(&'a str, &'a str),
    ConfigMap(&'a str, &'a str),
    Instance(&'a str, &'a str),
    /// The bindings that refer to an instance.
    BindingsOf(&'a str, &'a str),
    /// The instances, or the bindings, that have an id at a broker.
    HoldersOf(&'a str),
    /// The instances and bindings of a broker.
    UsersOfBroker(Option<&'a str>, &'a str),
    /// The instances that refer to a class or plan by this object name.
    UsersOfName(Option<&'a str>, &'a str),
    /// The instances that a broker has on the plan with this id.
    UsersOfPlan(Option<&'a str>, &'a str, &'a str),
}

/// A topic in eight bytes. The key is random, so nobody can pick two names that collide.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct TopicId(u64);

impl Topic<'_> {
    pub fn id(self) -> TopicId {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        TopicId(KEY.hash_one(self))
    }
}
