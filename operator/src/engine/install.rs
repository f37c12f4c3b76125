//! The object that declares an install: its finalizer, its status and its Events.

use anyhow::{Context, Result, anyhow};
use catalog_runtime::Events;
use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::status::{Situation, Status, Trend};

const FINALIZER: &str = "operator.servicecatalog.k8s.io/uninstall";

pub struct Install<S> {
    /// As last read or written.
    object: DynamicObject,
    spec: serde_json::Result<S>,
    /// Changes here are written by the next [`Self::report`], and so is `available`.
    pub(super) status: Status,
    pub(super) available: Option<bool>,
    api: Api<DynamicObject>,
    reference: ObjectReference,
    events: Events,
}

impl<S: DeserializeOwned> Install<S> {
    pub(super) fn open(
        object: DynamicObject,
        api: Api<DynamicObject>,
        resource: &ApiResource,
        events: &Events,
        operator: &Version,
    ) -> Self {
        let status = Status {
            operator_version: Some(operator.to_string()),
            observed_generation: object.metadata.generation,
            ..stored_status(&object)
        };
        Self {
            spec: serde_json::from_value(object.data.get("spec").cloned().unwrap_or(json!({}))),
            reference: object.object_ref(resource),
            available: None,
            events: events.clone(),
            status,
            object,
            api,
        }
    }

    pub fn name(&self) -> String {
        self.object.name_any()
    }

    pub fn spec(&self) -> Result<&S> {
        self.spec.as_ref().map_err(|error| anyhow!("cannot read the spec: {error}"))
    }

    /// Logs, and publishes an Event.
    pub fn tell(&self, reason: &str, note: &str) {
        tracing::info!(object = self.name(), reason, "{note}");
        self.events.normal(self.reference.clone(), reason, note);
    }

    pub fn warn(&self, reason: &str, note: &str) {
        tracing::warn!(object = self.name(), reason, "{note}");
        self.events.warning(self.reference.clone(), reason, note);
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    pub(super) fn is_held(&self) -> bool {
        self.object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// The least is the one in force: whichever has begun to install, else the oldest.
    pub(super) fn seniority(&self) -> (bool, bool, Option<Time>, String) {
        (self.status.target_version.is_none(), !self.is_held(), self.object.creation_timestamp(), self.name())
    }

    pub(super) fn as_owner(&self) -> OwnerReference {
        let ObjectReference { api_version, kind, name, uid, .. } = self.reference.clone();
        OwnerReference {
            api_version: api_version.unwrap_or_default(),
            kind: kind.unwrap_or_default(),
            name: name.unwrap_or_default(),
            uid: uid.unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    pub fn controls(&self, object: &DynamicObject) -> bool {
        let uid = self.reference.uid.as_ref();
        object.owner_references().iter().any(|owner| owner.controller == Some(true) && Some(&owner.uid) == uid)
    }

    pub(super) async fn hold(&mut self) -> Result<()> {
        if self.is_held() {
            return Ok(());
        }
        self.set_finalizers([self.object.finalizers(), &[FINALIZER.into()]].concat()).await
    }

    pub(super) async fn release(&mut self) -> Result<()> {
        if !self.is_held() {
            return Ok(());
        }
        self.set_finalizers(self.object.finalizers().iter().filter(|name| *name != FINALIZER).cloned().collect()).await
    }

    async fn set_finalizers(&mut self, finalizers: Vec<String>) -> Result<()> {
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "finalizers": finalizers}});
        let written = self.api.patch(&self.name(), &PatchParams::default(), &Patch::Merge(patch)).await;
        self.object = written.context("cannot change the finalizers")?;
        Ok(())
    }

    /// Writes the status if it changed, with an Event if there is news in it.
    pub(super) async fn report(&mut self, situation: Situation) -> Result<()> {
        let stored = stored_status(&self.object);
        self.status.describe(&situation, self.available);
        if self.status == stored {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version()}, "status": self.status});
        let written = self.api.patch_status(&self.name(), &PatchParams::default(), &Patch::Merge(patch)).await;
        self.object = written.context("cannot write the status")?;
        // The server keeps times in whole seconds.
        self.status = stored_status(&self.object);
        if (stored.phase, &stored.message) != (self.status.phase, &self.status.message) {
            match situation.trend {
                Trend::Settled | Trend::Progressing => self.tell(situation.reason, &situation.message),
                Trend::Waiting | Trend::Degraded => self.warn(situation.reason, &situation.message),
            }
        }
        Ok(())
    }
}

/// The schema holds a status to this type, so only a missing one falls back to the default.
fn stored_status(object: &DynamicObject) -> Status {
    serde_json::from_value(object.data["status"].clone()).unwrap_or_default()
}
