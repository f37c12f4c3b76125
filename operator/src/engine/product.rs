//! What a product tells the engine: its manifests, their order, and hooks around each change of lifecycle.

use anyhow::Result;
use kube::api::{ApiResource, DynamicObject};
use serde::de::DeserializeOwned;

use super::{Id, Install, Kind, Store};

/// The answer of a hook that can hold a step back. A closed gate is asked again every few seconds.
pub enum Gate {
    Open,
    Closed { reason: &'static str, message: String },
}

/// A hook may run more than once for the same step, as after a restart.
#[allow(async_fn_in_trait, reason = "the engine runs on one task, so the futures need not be Send")]
pub trait Product {
    type Spec: DeserializeOwned;
    /// Installs and upgrades go up through the stages, and deletion goes down.
    type Stage: Ord;

    /// Matches every object that any version of the product makes.
    const SELECTOR: &str;
    /// Field managers whose fields become ours when we first apply an object that they made.
    const PREDECESSORS: &[&str];

    /// The cluster-scoped resource that declares an install. Its status is a [`super::Status`].
    fn resource() -> ApiResource;
    /// Every kind that any version makes, in the order in which they are applied within a stage.
    fn kinds() -> Vec<Kind>;
    fn stage(&self, object: &Id) -> Self::Stage;
    async fn manifests(&self, spec: &Self::Spec) -> Result<Vec<DynamicObject>>;

    /// `found` is what is there already and not controlled by this install: by the selector, or under a wanted name.
    async fn before_create(&self, install: &Install<Self::Spec>, found: &[(Id, DynamicObject)]) -> Result<Gate>;

    /// Everything is ready for the first time.
    async fn after_create(&self, _install: &Install<Self::Spec>, _store: &Store) -> Result<()> {
        Ok(())
    }

    /// A new version or a changed spec is about to be rolled out.
    async fn before_update(&self, _install: &Install<Self::Spec>) -> Result<Gate> {
        Ok(Gate::Open)
    }

    /// Everything is ready again, and what is no longer wanted has been pruned.
    async fn after_update(&self, _install: &Install<Self::Spec>, _store: &Store) -> Result<()> {
        Ok(())
    }

    /// While this gate is closed, the install is still repaired.
    async fn before_delete(&self, install: &Install<Self::Spec>) -> Result<Gate>;

    /// Everything that the install controlled is gone, and its finalizer is about to follow.
    async fn after_delete(&self, _install: &Install<Self::Spec>) -> Result<()> {
        Ok(())
    }

    /// Runs on a timer once the install has been ready, for what goes bad without any change to an object.
    async fn check_perishables(&self, install: &Install<Self::Spec>) -> Result<()>;
}
