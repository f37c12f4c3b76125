//! Checks an instance against the catalog: its class, plan, maintenance version and parameters.

use catalog_api::{Instance, InstanceSpec, Origin, Properties, Scope, keys};
use serde_json::Value;

use super::{Context, Verdict};
use crate::Findings;
use crate::offerings::{Offer, ResolveError};
use crate::parameters::{Parameters, Purpose, defaults_for};
use crate::schema::Quote;
use crate::wording::quoted;

pub(super) fn on_create(instance: &mut Instance, context: &Context, verdict: &mut Verdict) {
    let submitted = instance.spec.clone();
    let restored = instance.origin() == Some(Origin::Restored);
    copy_refs(&mut instance.spec, &InstanceSpec::default());
    let mut resolved = context.offerings.resolve(instance, context.namespace_labels);
    if restored && resolved.is_err() {
        // The catalog may have renamed the plan since the backup, or may not be back yet.
        copy_refs(&mut instance.spec, &submitted);
        resolved = context.offerings.resolve(instance, context.namespace_labels);
    }
    match resolved {
        Ok(offer) => {
            offer.write_into(instance);
            check_provision(instance, &offer, context, verdict);
            if !exists_already(instance) {
                check_dropped_nulls(instance, &offer, context, &mut verdict.findings);
            }
        }
        Err(why) if restored => wait(instance, &why, verdict),
        Err(why) => wait_or_refuse(instance, &why, verdict),
    }
}

pub(super) fn on_update(instance: &mut Instance, old: &Instance, context: &Context, verdict: &mut Verdict) {
    let (spec, was) = (&mut instance.spec, &old.spec);
    let broker_changed = spec.broker_name != was.broker_name && !old.is_provisioned();
    let plan_changed = spec.plan_choice() != was.plan_choice();
    let parameters_changed = (&spec.parameters, &spec.parameters_from) != (&was.parameters, &was.parameters_from);
    let version_changed = spec.maintenance_info != was.maintenance_info;
    if !(broker_changed || plan_changed || parameters_changed || version_changed) {
        return;
    }
    for scope in Scope::BOTH {
        if broker_changed {
            spec.set_class_ref(scope, None);
        }
        if broker_changed || plan_changed {
            spec.set_plan_ref(scope, None);
        }
    }
    let offer = match context.offerings.resolve(instance, context.namespace_labels) {
        Ok(offer) => offer,
        Err(why) => return wait_or_refuse(instance, &why, verdict),
    };
    offer.write_into(instance);

    let scope = offer.class.scope();
    let moved = old.spec.plan_ref(scope) != Some(offer.plan.name());
    if !(moved || parameters_changed || version_changed) {
        return;
    }
    if moved && !version_changed && old.spec.plan_ref(scope).is_some() {
        // The maintenance version belonged to the previous plan.
        instance.spec.maintenance_info = None;
    }
    let Some(broker_properties) = broker_properties(old, context) else {
        return check_provision(instance, &offer, context, verdict);
    };
    if moved
        && let Err(why) =
            context.offerings.check_plan_change(instance, broker_properties.plan_id(), &offer, context.namespace_labels)
    {
        refuse(instance, &why, &mut verdict.findings);
    }
    if version_changed {
        check_version(instance, &offer, &broker_properties.maintenance_version, &mut verdict.findings);
    }
    if moved || parameters_changed {
        let update =
            parameters(instance, &offer).check_update(context.schemas, &offer.plan, &broker_properties, Quote::Values);
        verdict.findings.extend(update.findings);
    }
}

pub(super) fn copy_refs(to: &mut InstanceSpec, from: &InstanceSpec) {
    to.cluster_service_class_ref.clone_from(&from.cluster_service_class_ref);
    to.cluster_service_plan_ref.clone_from(&from.cluster_service_plan_ref);
    to.service_class_ref.clone_from(&from.service_class_ref);
    to.service_plan_ref.clone_from(&from.service_plan_ref);
}

/// The properties that the broker has accepted or is provisioning. `None` if the next call will be a provision.
fn broker_properties(instance: &Instance, context: &Context) -> Option<Properties> {
    let progress = &instance.status.progress;
    let is_progressing = progress.retry.is_none() && !progress.orphan_mitigation_in_progress;
    let recorded =
        progress.external_properties.as_ref().or(progress.in_progress_properties.as_ref().filter(|_| is_progressing));
    if recorded.is_none() && !instance.is_provisioned() {
        return None;
    }
    // Early Go releases did not record the parameters or the plan in status.
    let unrecorded = || Properties { parameters: instance.spec.parameters.clone(), ..Properties::default() };
    let mut properties = recorded.map_or_else(unrecorded, |recorded| Properties::clone(recorded));
    if properties.plan_id().is_empty()
        && let Ok(Offer { plan, .. }) = context.offerings.resolve(instance, None)
    {
        properties.set_plan(plan.scope(), &plan.spec.external_id, &plan.spec.external_name);
    }
    Some(properties)
}

/// An adopted or restored service may be on a removed plan, and have parameters that only an update could set.
pub(super) fn exists_already(instance: &Instance) -> bool {
    instance.origin() == Some(Origin::Restored) || instance.is_annotated(keys::ADOPT)
}

fn check_provision(instance: &Instance, offer: &Offer, context: &Context, verdict: &mut Verdict) {
    let Context { offerings, namespace_labels, .. } = *context;
    let exists = exists_already(instance);
    let allowed = match exists {
        true => offerings.check_access(instance, offer, namespace_labels),
        false => offerings.check_order(instance, offer, namespace_labels),
    };
    if let Err(why) = allowed {
        return refuse(instance, &why, &mut verdict.findings);
    }
    let mut found = parameters(instance, offer).check(context.schemas, &offer.plan, Purpose::Create, Quote::Values);
    check_version(instance, offer, "", &mut found);
    if exists { verdict.add_as_warnings(found) } else { verdict.findings.extend(found) }
}

/// When it creates an object, `kubectl apply` drops each key whose value is null, such as a `size:` left blank. Its
/// record of the manifest still has them, so that one file gets one verdict however it is sent.
fn check_dropped_nulls(instance: &Instance, offer: &Offer, context: &Context, found: &mut Findings) {
    let manifest = instance.annotation(keys::LAST_APPLIED).filter(|manifest| manifest.contains("null"));
    let Some(written) = manifest.and_then(|text| serde_json::from_str::<Instance>(text).ok()?.spec.parameters) else {
        return;
    };
    let sent = instance.spec.parameters.clone().unwrap_or_default();
    if written != sent && without_nulls(&written.clone().into()) == without_nulls(&sent.into()) {
        let mut as_written = instance.clone();
        as_written.spec.parameters = Some(written);
        let mut errors =
            parameters(&as_written, offer).check(context.schemas, &offer.plan, Purpose::Create, Quote::Values).errors;
        errors.retain(|error| found.errors.iter().all(|known| known.field != error.field));
        found.errors.extend(errors);
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(object) => object
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        plain => plain.clone(),
    }
}

fn parameters(instance: &Instance, offer: &Offer) -> Parameters {
    let defaults = defaults_for(instance, &offer.class, &offer.plan);
    Parameters::without_sources(&defaults, instance.spec.parameters.as_ref(), &instance.spec.parameters_from)
}

fn check_version(instance: &Instance, offer: &Offer, running: &str, found: &mut Findings) {
    let Some(wanted) = instance.spec.maintenance_info.as_ref().filter(|wanted| wanted.version != running) else {
        return;
    };
    let plan = quoted(&offer.plan.spec.external_name);
    let message = match &offer.plan.spec.maintenance_info {
        Some(offered) if offered.version == wanted.version => return,
        Some(offered) => {
            format!("plan {plan} offers only version {}, not {}", quoted(&offered.version), quoted(&wanted.version))
        }
        None => format!("plan {plan} has no maintenance versions; remove maintenanceInfo"),
    };
    found.invalid("spec.maintenanceInfo.version", message);
}

fn wait_or_refuse(instance: &Instance, why: &ResolveError, verdict: &mut Verdict) {
    if why.is_pending() { wait(instance, why, verdict) } else { refuse(instance, why, &mut verdict.findings) }
}

fn wait(instance: &Instance, why: &ResolveError, verdict: &mut Verdict) {
    verdict
        .findings
        .warn(why.field(&instance.spec), format!("{why}; the instance waits, and is checked when the catalog has it"));
}

fn refuse(instance: &Instance, why: &ResolveError, found: &mut Findings) {
    let (field, message) = (why.field(&instance.spec), why.to_string());
    match why {
        ResolveError::NoDefaultPlan { .. } | ResolveError::SeveralBrokers { .. } => found.required(field, message),
        ResolveError::UnknownPlan { .. } | ResolveError::SeveralClasses { .. } => found.invalid(field, message),
        _ => found.forbidden(field, message),
    }
}
