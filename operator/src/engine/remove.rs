//! Takes an install away, last stage first.

use std::cmp::Reverse;

use anyhow::Result;
use kube::api::DynamicObject;

use super::{
    Engine, Gate, Id, Install, Phase, Product,
    status::{Situation, Trend},
};

impl<P: Product> Engine<P> {
    pub(super) async fn remove(&self, install: &mut Install<P::Spec>) -> Result<Situation> {
        if let Gate::Closed { reason, message } = self.product.before_delete(install).await? {
            // Whatever holds the deletion back may need the install in order to go.
            let upkeep = self.converge(install).await?;
            return Ok(match upkeep.trend {
                Trend::Degraded => {
                    Situation::degraded(Phase::Deleting, reason, format!("{message}; also, {}", upkeep.message))
                }
                _ => Situation { phase: Phase::Deleting, trend: Trend::Waiting, reason, message },
            });
        }

        install.available = Some(false);
        let remaining = self.controlled(install).await?;
        let mut stages = remaining.chunk_by(|(a, _), (b, _)| self.product.stage(a) == self.product.stage(b));
        if let Some(stage) = stages.next() {
            self.delete_each(install, stage, "Removed").await?;
            let message = format!("removing the install; waiting for {} to go", stage[0].0);
            return Ok(Situation::progressing(Phase::Deleting, "Deleting", message));
        }
        self.product.after_delete(install).await?;
        let message = "the install is removed".into();
        Ok(Situation { phase: Phase::Deleted, trend: Trend::Settled, reason: "Deleted", message })
    }

    /// What may be deleted with this install, in the order of deleting.
    pub(super) async fn controlled(&self, install: &Install<P::Spec>) -> Result<Vec<(Id, DynamicObject)>> {
        let mut objects = self.store.inventory().await?;
        objects.retain(|(id, object)| install.controls(object) && !id.is_definition());
        objects.sort_by_key(|(id, _)| Reverse((self.product.stage(id), self.store.rank(id))));
        Ok(objects)
    }

    /// Tries them all, and returns the first failure.
    pub(super) async fn delete_each(
        &self,
        install: &Install<P::Spec>,
        objects: &[(Id, DynamicObject)],
        reason: &str,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for (id, object) in objects.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_none()) {
            let deleted = self.store.delete(id, object).await;
            outcome = outcome.and(deleted.inspect(|()| install.tell(reason, &format!("deleted {id}"))));
        }
        outcome
    }
}
