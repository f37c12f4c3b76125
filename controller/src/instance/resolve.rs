//! What to send for an instance, and whether it may be sent. The webhook's rules are applied again here.

use std::sync::Arc;

use catalog_api::{DeletionStatus, Instance, Properties, Reason, UpgradePolicy};
use catalog_lifecycle::{Debt, Origin, Prepared, Properties as _, Record};
use catalog_rules::offerings::Offer;
use catalog_rules::parameters::{Parameters, Purpose, defaults_for};
use catalog_rules::schema::Quote;
use catalog_rules::wording::quoted;
use serde_json::json;

use super::{Pass, shelf_of, target_of};
use crate::managed::record::Sent;
use crate::managed::{Halt, Obstacle, sources};
use crate::topic::Topic;

impl Pass<'_> {
    pub(super) async fn prepare_call(&mut self, record: &Record<Sent>) -> anyhow::Result<Option<Prepared<Sent>>> {
        self.defaults = self.status().default_provision_parameters.clone();
        let mut current = None;
        let wanted = self.wanted(record, &mut current).await;
        self.subject.conclude(wanted, current, record)
    }

    /// `current` gets the parameters as soon as they are known, since a replay can use them even if the rest fails.
    async fn wanted(&mut self, record: &Record<Sent>, current: &mut Option<Parameters>) -> Result<Sent, Halt> {
        let (context, instance) = (self.subject.context, self.subject.object.clone());
        let namespace = self.subject.own_namespace()?;
        self.subject.run.hope_for(Topic::Offerings(shelf_of(&instance)));
        let offer = context.cache.read().offerings.resolve(&instance, Some(&namespace.labels))?;
        self.pin(&offer).await?;
        // The recorded operation keeps its own target until it has ended.
        if record.operation.is_none() && record.accepted.is_none() {
            self.subject.aim(Some(target_of(&offer)), &offer.plan.spec.external_id);
        }

        let (spec, defaults) = (&instance.spec, defaults_for(&instance, &offer.class, &offer.plan));
        let merged = self.subject.merge_parameters(&defaults, spec.parameters.as_ref(), &spec.parameters_from);
        let parameters = current.insert(merged.await?);
        let accepted = record.accepted.as_ref();
        let mut properties = Properties {
            user_info: self.subject.user_info().cloned(),
            requests: spec.update_requests,
            maintenance_version: self.maintenance_version(&offer, accepted.map(|sent| &*sent.0)),
            ..sources::describe(parameters)
        };
        properties.set_plan(offer.plan.scope(), &offer.plan.spec.external_id, &offer.plan.spec.external_name);
        let wanted = Sent::new(Box::new(properties), &parameters.checksum_key);

        let is_claimed = self.subject.origin() == Origin::Claimed;
        {
            let (offerings, labels) = (&context.cache.read().offerings, Some(&namespace.labels));
            match accepted {
                Some(accepted) => offerings.check_plan_change(&instance, accepted.0.plan_id(), &offer, labels)?,
                None if is_claimed => offerings.check_access(&instance, &offer, labels)?,
                None => offerings.check_order(&instance, &offer, labels)?,
            }
        }
        let must_check = match accepted {
            Some(accepted) => (accepted.changes_to(&wanted) | record.unconfirmed).parameters,
            None => {
                self.defaults = Some(defaults);
                self.subject.check_broker_takes_orders()?;
                self.check_id_is_free(record)?;
                !is_claimed
            }
        };
        if must_check {
            let (parameters, accepted) = (parameters.clone(), accepted.cloned());
            let check = move |schemas: &_| match accepted {
                Some(accepted) => parameters.check_update(schemas, &offer.plan, &accepted.0, Quote::Nothing).findings,
                None => parameters.check(schemas, &offer.plan, Purpose::Create, Quote::Nothing),
            };
            self.subject.check_schema(check).await?;
        }
        Ok(wanted)
    }

    /// Writes what was resolved into the spec, where the webhook could not because the class came later.
    async fn pin(&mut self, offer: &Offer) -> Result<(), Halt> {
        let (instance, scope) = (self.instance(), offer.class.scope());
        let is_pinned = instance.spec.class_ref(scope) == Some(offer.class.name())
            && instance.spec.plan_ref(scope) == Some(offer.plan.name());
        if is_pinned {
            return Ok(());
        }
        let mut pinned = Instance::clone(instance);
        offer.write_into(&mut pinned);
        // A merge patch would drop the nulls in them.
        (pinned.spec.parameters, pinned.spec.user_info) = (None, None);
        let changes = json!({ "metadata": { "labels": pinned.metadata.labels }, "spec": pinned.spec });
        self.subject.patch(changes).await.map_err(Halt::Error)?;
        Err(Halt::Changed)
    }

    fn maintenance_version(&self, offer: &Offer, accepted: Option<&Properties>) -> String {
        let spec = &self.instance().spec;
        let offered =
            offer.plan.spec.maintenance_info.as_ref().filter(|_| self.subject.api_version().has_maintenance_info());
        let offered = offered.map_or("", |info| &info.version);
        let asked = spec.maintenance_info.as_ref().map_or("", |info| &info.version);
        let version = match accepted {
            // What is taken over may be of any version.
            None if self.subject.origin() == Origin::Claimed => {
                if asked == offered {
                    asked
                } else {
                    ""
                }
            }
            Some(accepted) if accepted.plan_id() == offer.plan.spec.external_id => {
                let upgrades = spec.upgrade_policy == Some(UpgradePolicy::Automatic) || asked == offered;
                if upgrades && !offered.is_empty() {
                    offered
                } else {
                    if !asked.is_empty() && asked != accepted.maintenance_version {
                        let message =
                            format!("The plan no longer offers version {}, so no upgrade is made", quoted(asked));
                        self.subject.publish(true, Reason::MaintenanceVersionNotOffered, &message);
                    }
                    &accepted.maintenance_version
                }
            }
            _ => offered,
        };
        version.into()
    }

    fn check_id_is_free(&self, record: &Record<Sent>) -> Result<(), Obstacle> {
        if record.debt == Debt::Owed || self.subject.origin() == Origin::Generated {
            return Ok(());
        }
        let holds = |other: &Arc<Instance>| other.status.deprovision_status == DeletionStatus::Required;
        self.subject.check_sole_holder(&self.instance().spec.external_id, holds)
    }
}
