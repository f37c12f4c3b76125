//! The requests about an instance.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use catalog_api::TemplateSpec;
use catalog_osb::request::{Maintenance, Provision, Update};
use catalog_rules::syntax::is_dns_subdomain;
use catalog_rules::wording::{quoted, quoted_list};
use catalog_template::offering::{plan_id, plan_name, service_id};
use http::StatusCode;
use serde_json::json;

use super::protocol::{Answer, Options, Reply, check_id, check_parameters, namespace_of, parameters_of, parse};
use crate::context::Context;
use crate::instance;
use crate::record::{self, Instance, OperationKind, Phase, Record, Revision};

pub async fn provision(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    body: Bytes,
) -> Answer {
    options.require_async()?;
    check_id(&id)?;
    let request: Provision = parse(&body)?;
    let (namespace, parameters) = (namespace_of(request.context.as_ref())?, parameters_of(request.parameters)?);
    let name = request.context.and_then(|context| context.instance_name).filter(|name| is_dns_subdomain(name));
    let name = name.ok_or_else(|| Reply::bad_request("context.instance_name must be the name of an object"))?;

    let record_name = record::instance_name(&id);
    let _lock = context.lock(&record_name).await;
    let stored = context.records.get::<Instance>(&record_name).await?;
    if let Some(stored) = &stored {
        let Instance { template, current, .. } = &stored.state;
        let is_same_order = stored.state.namespace == namespace && request.service_id == service_id(template);
        let is_same = request.plan_id == plan_id(template, &current.plan) && parameters == current.parameters;
        match (stored.operation.kind, stored.operation.phase) {
            (OperationKind::Create, Phase::Failed) if is_same_order => {}
            (OperationKind::Delete, _) | (OperationKind::Update, Phase::InProgress) => return Err(Reply::busy()),
            _ if !is_same_order || !is_same => {
                return Err(Reply::error(
                    StatusCode::CONFLICT,
                    "an instance with this id exists, with other attributes",
                ));
            }
            _ if stored.state.is_provisioned => return Ok(Reply(StatusCode::OK, json!({})).with_resources(stored)),
            _ => return Ok(Reply::of_operation(stored, StatusCode::OK, json!({}))),
        }
    }

    let offering = context.offerings.by_service_id(&request.service_id);
    let template = &offering.ok_or_else(|| Reply::bad_request("the catalog has no such service"))?.template;
    check_version(request.maintenance_info.as_ref(), &template.spec)?;
    let plan = plan_of(template.name(), &request.plan_id, &template.spec)?;
    let current = Revision { template: template.spec.clone(), plan, parameters };
    let record = match stored {
        // What the failed attempt has made stays in the inventory.
        Some(mut failed) => {
            failed.state.current = current;
            failed.start(OperationKind::Create);
            failed
        }
        None => {
            let target_namespace =
                Some(&template.spec.namespace).filter(|it| !it.is_empty()).unwrap_or(&namespace).clone();
            let template = template.name().into();
            let is_provisioned = false;
            Record::of_instance(Instance {
                id,
                name,
                namespace,
                target_namespace,
                template,
                current,
                is_provisioned,
                update: None,
            })
        }
    };
    reconcile(&context, checked(&context, record).await?, StatusCode::CREATED).await
}

pub async fn update(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    body: Bytes,
) -> Answer {
    options.require_async()?;
    let (request, record_name) = (parse::<Update>(&body)?, record::instance_name(&id));
    let _lock = context.lock(&record_name).await;
    let mut record = context.records.get::<Instance>(&record_name).await?.ok_or_else(no_instance)?;
    if !record.state.is_provisioned || record.operation.kind == OperationKind::Delete {
        return Err(Reply::busy());
    }
    let revision = revision_after(&context, &record.state, request)?;
    if record.is_in_progress(OperationKind::Update) {
        let is_repeat = *record.latest() == revision;
        return if is_repeat {
            Ok(Reply::of_operation(&record, StatusCode::OK, json!({})))
        } else {
            Err(Reply::busy())
        };
    }
    let revokes = |template: &TemplateSpec| template.binding.as_ref().is_some_and(|it| !it.on_unbind.is_empty());
    if revokes(&record.state.current.template)
        && !revokes(&revision.template)
        && !context.records.bindings_of(&record_name).await?.is_empty()
    {
        return Err(Reply::bad_request("the new version has no onUnbind for the existing bindings; delete them first"));
    }
    record.state.update = Some(revision);
    record.start(OperationKind::Update);
    let mut record = checked(&context, record).await?;
    // An update may change objects without adding any, and a crash must not lead to a repair that undoes that.
    context.records.save(&mut record).await?;
    reconcile(&context, record, StatusCode::OK).await
}

/// The instance keeps its own copy of the template, unless the request asks for the version that is offered now.
fn revision_after(context: &Context, instance: &Instance, request: Update) -> Result<Revision, Reply> {
    let Instance { template: name, current, .. } = instance;
    if request.service_id != service_id(name) {
        return Err(Reply::bad_request("the instance is of another service"));
    }
    // What is rendered reads the namespace of the order, so an adopter elsewhere must not choose the parameters.
    if request.context.as_ref().is_some_and(|context| context.namespace != instance.namespace) {
        return Err(Reply::bad_request("the instance can be changed only from the namespace that ordered it"));
    }
    let offering = context.offerings.get(name);
    let offered = offering.as_ref().map(|offering| &offering.template.spec);
    let mut template = current.template.clone();
    match offered {
        // Plans may be added, and their rules changed, without a new version.
        Some(offered) if offered.version == template.version => {
            for plan in &offered.plans {
                match template.plans.iter_mut().find(|stored| stored.name == plan.name) {
                    Some(stored) => stored.updatable_to.clone_from(&plan.updatable_to),
                    None => template.plans.push(plan.clone()),
                }
            }
            template.timeout.clone_from(&offered.timeout);
        }
        Some(offered) if request.maintenance_info.as_ref().is_some_and(|asked| asked.version == offered.version) => {
            template = offered.clone();
        }
        _ => {}
    }
    check_version(request.maintenance_info.as_ref(), &template)?;
    // The new version may hold what its author does not want a team to read.
    if !template.namespace.is_empty() && template.namespace != instance.target_namespace {
        let message =
            format!("version {} runs in another namespace than this instance; order a new one", template.version);
        return Err(Reply::bad_request(message));
    }

    let plan = plan_of(name, &request.plan_id.unwrap_or_else(|| plan_id(name, &current.plan)), &template)?;
    let from = template.plans.iter().chain(&current.template.plans).find(|from| from.name == current.plan);
    let allowed = from.map_or(&[][..], |from| &from.updatable_to);
    if plan != current.plan && !allowed.contains(&plan) {
        let others = if allowed.is_empty() { "no other plan".into() } else { quoted_list(allowed) };
        return Err(Reply::bad_request(format!(
            "an instance can move from plan {} to {others}",
            quoted(&current.plan)
        )));
    }
    let parameters =
        request.parameters.map_or_else(|| Ok(current.parameters.clone()), |new| parameters_of(Some(new)))?;
    Ok(Revision { template, plan, parameters })
}

pub async fn deprovision(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> Answer {
    options.require_for_deletion()?;
    let record_name = record::instance_name(&id);
    let _lock = context.lock(&record_name).await;
    let mut record = context.records.get::<Instance>(&record_name).await?.ok_or_else(Reply::gone)?;
    if !record.is_in_progress(OperationKind::Delete) {
        record.start(OperationKind::Delete);
    }
    reconcile(&context, record, StatusCode::OK).await
}

pub async fn fetch(State(context): State<Arc<Context>>, Path(id): Path<String>) -> Answer {
    let record = context.records.get::<Instance>(&record::instance_name(&id)).await?;
    let record = record.filter(|record| record.state.is_provisioned).ok_or_else(no_instance)?;
    if record.is_in_progress(OperationKind::Update) {
        return Err(Reply::busy());
    }
    let Instance { template, current, .. } = &record.state;
    let body = json!({
        "service_id": service_id(template),
        "plan_id": plan_id(template, &current.plan),
        "parameters": current.parameters,
        "maintenance_info": {"version": current.template.version},
    });
    Ok(Reply(StatusCode::OK, body).with_resources(&record))
}

pub async fn poll(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> Answer {
    Ok(Reply::of_poll(context.records.get::<Instance>(&record::instance_name(&id)).await?, &options))
}

/// Refuses parameters that break the schema or do not render, before anything is changed.
async fn checked(context: &Arc<Context>, mut record: Record<Instance>) -> Result<Record<Instance>, Reply> {
    record.generate(&record.latest().template.generate.clone());
    let (shared, namespace) = (context.clone(), record.state.namespace.clone());
    let check = move || {
        let revision @ Revision { template, parameters, .. } = record.latest();
        let refuse =
            |why: String| Reply::bad_request(format!("with version {} of the template, {why}", template.version));
        check_parameters(&shared.schemas, template.parameters.as_ref(), parameters).map_err(refuse)?;
        shared.compiled(template)?.dry_run(&mut record.scope(revision)).map_err(|error| refuse(error.to_string()))?;
        Ok(record)
    };
    context.blocking.run(&namespace, 0, check).await?
}

async fn reconcile(context: &Context, mut record: Record<Instance>, done: StatusCode) -> Answer {
    let result = instance::reconcile(context, &mut record).await;
    context.tracker.enqueue(&record.metadata);
    result?;
    Ok(Reply::of_operation(&record, done, json!({})))
}

fn plan_of(template_name: &str, id: &str, template: &TemplateSpec) -> Result<String, Reply> {
    let plan = plan_name(template_name, id).filter(|name| template.plans.iter().any(|plan| plan.name == *name));
    let missing = || Reply::bad_request(format!("version {} of the template has no such plan", template.version));
    plan.map(String::from).ok_or_else(missing)
}

fn check_version(asked: Option<&Maintenance>, template: &TemplateSpec) -> Result<(), Reply> {
    match asked.filter(|asked| asked.version != template.version) {
        Some(asked) => Err(Reply::unprocessable(
            "MaintenanceInfoConflict",
            format!("version {} is not offered", quoted(&asked.version)),
        )),
        None => Ok(()),
    }
}

pub(super) fn no_instance() -> Reply {
    Reply::error(StatusCode::NOT_FOUND, "there is no such instance")
}
