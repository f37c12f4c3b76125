//! What goes into the work queue, and what a reconcile can depend on.

use catalog_runtime::IndexKey;

pub type WorkQueue = catalog_runtime::WorkQueue<Controller>;
pub type WorkItem = catalog_runtime::WorkItem<Controller>;

/// Which reconciler a work item is for. It is displayed as the kind of the object, for logs and metrics.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Controller {
    Broker,
    #[strum(to_string = "secret")]
    AuthSecret,
    /// Its work items have the key of a broker.
    #[strum(to_string = "broker")]
    Drift,
    Instance,
    Binding,
    /// Its work items have the key of a Secret.
    Undeletion,
    Directory,
}

/// Something that a reconcile can watch. The same values index the cached instances and bindings, so a reconcile
/// watches exactly what it looked up.
///
/// The first member is always a namespace, which is `None` for a cluster-scoped kind.
#[derive(Clone, Copy, Hash)]
pub enum Dependency<'a> {
    Broker(Option<&'a str>, &'a str),
    AnyBroker,
    /// Any class or plan in the namespace.
    Offerings(Option<&'a str>),
    /// A class or plan, by its id at the broker.
    Entry(Option<&'a str>, &'a str),
    Namespace(&'a str),
    AnyNamespace,
    Policies,
    Directories,
    /// What the namespace's instances count as under a limit.
    Holdings(&'a str),
    /// The instances, in any namespace, that have `sharedWith`.
    SharedInstances,
    Secret(&'a str, &'a str),
    ConfigMap(&'a str, &'a str),
    Instance(&'a str, &'a str),
    /// The bindings that refer to the named instance.
    BindingsOf(&'a str, &'a str),
    /// The instances, or the bindings, in any namespace that have this id at a broker.
    WithExternalId {
        id: &'a str,
    },
    /// The instances and bindings of the named broker.
    UsersOfBroker(Option<&'a str>, &'a str),
    /// The instances that refer to a class or plan by this object name.
    UsersOfName(Option<&'a str>, &'a str),
    /// The instances that the named broker has on the plan with this id.
    UsersOfPlan(Option<&'a str>, &'a str, &'a str),
    /// The bindings, in any namespace, whose workloads have yet to be rolled out.
    RestartingWorkloads,
}

impl Dependency<'_> {
    pub fn key(self) -> IndexKey {
        IndexKey::of(self)
    }
}
