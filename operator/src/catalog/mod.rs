//! The desired state: the ServiceCatalog resource, and the manifests that follow from it.

pub mod annotations;
mod manifests;
mod rendering;
mod spec;
mod status;

pub use manifests::{Facts, MANAGED_BY, MANAGER, VERSION_LABEL, manifests};
pub use rendering::{Release, Rendering, Variant};
pub use spec::{DeletionPolicy, ServiceCatalog, ServiceCatalogSpec};
pub use status::{Blocker, Outcome, Phase, Progress, Status};
