//! The requests about a binding.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use catalog_osb::request::Bind;
use catalog_template::offering::service_id;
use http::StatusCode;
use serde_json::{Value, json};

use super::instances::no_instance;
use super::protocol::{Answer, Options, Reply, check_id, check_parameters, namespace_of, parameters_of, parse};
use crate::binding;
use crate::context::Context;
use crate::record::{self, Binding, Instance, OperationKind, Phase, Record};

/// The ids of the instance and of the binding.
type Ids = Path<(String, String)>;

pub async fn bind(
    State(context): State<Arc<Context>>,
    Path((instance_id, id)): Ids,
    Query(options): Query<Options>,
    body: Bytes,
) -> Answer {
    options.require_async()?;
    check_id(&id)?;
    let (request, record_name) = (parse::<Bind>(&body)?, record::binding_name(&instance_id, &id));
    let (namespace, parameters) = (namespace_of(request.context.as_ref())?, parameters_of(request.parameters)?);
    let _lock = context.lock(&record_name).await;
    let instance =
        context.records.get::<Instance>(&record::instance_name(&instance_id)).await?.ok_or_else(no_instance)?;
    if request.service_id != service_id(&instance.state.template) {
        return Err(Reply::bad_request("the instance is of another service"));
    }
    let record = match context.records.get::<Binding>(&record_name).await? {
        Some(stored) if stored.operation.kind == OperationKind::Delete => return Err(Reply::busy()),
        // What the failed attempt has made stays in the inventory.
        Some(mut failed) if failed.operation.phase == Phase::Failed && failed.state.namespace == namespace => {
            failed.state.parameters = parameters;
            failed.start(OperationKind::Create);
            failed
        }
        Some(stored) if stored.state.namespace == namespace && stored.state.parameters == parameters => {
            return Ok(Reply::of_operation(&stored, StatusCode::OK, body_of(&stored)));
        }
        Some(_) => {
            return Err(Reply::error(StatusCode::CONFLICT, "a binding with this id exists, with other attributes"));
        }
        None => {
            let binding = Binding { id, instance_id, namespace, parameters, credentials: None, is_revoked: false };
            Record::of_binding(binding, &instance)
        }
    };
    let is_idle = instance.operation.phase != Phase::InProgress && instance.operation.kind != OperationKind::Delete;
    if !instance.state.is_provisioned || !is_idle {
        return Err(Reply::busy());
    }
    let mut record = checked(&context, record, instance).await?;
    reconcile(&context, &mut record).await?;
    Ok(Reply::of_operation(&record, StatusCode::CREATED, body_of(&record)))
}

pub async fn unbind(
    State(context): State<Arc<Context>>,
    Path((instance_id, id)): Ids,
    Query(options): Query<Options>,
) -> Answer {
    options.require_for_deletion()?;
    let record_name = record::binding_name(&instance_id, &id);
    let _lock = context.lock(&record_name).await;
    let mut record = context.records.get::<Binding>(&record_name).await?.ok_or_else(Reply::gone)?;
    if !record.is_in_progress(OperationKind::Delete) {
        record.start(OperationKind::Delete);
    }
    reconcile(&context, &mut record).await?;
    Ok(Reply::of_operation(&record, StatusCode::OK, json!({})))
}

pub async fn fetch(State(context): State<Arc<Context>>, Path((instance_id, id)): Ids) -> Answer {
    let record = context.records.get::<Binding>(&record::binding_name(&instance_id, &id)).await?;
    let record = record.filter(|it| it.state.credentials.is_some() && it.operation.kind != OperationKind::Delete);
    let record = record.ok_or_else(|| Reply::error(StatusCode::NOT_FOUND, "there is no such binding"))?;
    Ok(Reply(StatusCode::OK, body_of(&record)))
}

pub async fn poll(
    State(context): State<Arc<Context>>,
    Path((instance_id, id)): Ids,
    Query(options): Query<Options>,
) -> Answer {
    Ok(Reply::of_poll(context.records.get::<Binding>(&record::binding_name(&instance_id, &id)).await?, &options))
}

/// Refuses parameters that break the schema or do not render, before anything is changed.
async fn checked(
    context: &Arc<Context>,
    mut record: Record<Binding>,
    instance: Record<Instance>,
) -> Result<Record<Binding>, Reply> {
    let (shared, namespace) = (context.clone(), record.state.namespace.clone());
    let check = move || {
        let template = &instance.state.current.template;
        let refuse =
            |why: String| Reply::bad_request(format!("with version {} of the template, {why}", template.version));
        let compiled = shared.compiled(template)?;
        let Some((binding, spec)) = compiled.binding.as_ref().zip(template.binding.as_ref()) else {
            return Err(refuse("an instance is not bindable".into()));
        };
        check_parameters(&shared.schemas, spec.parameters.as_ref(), &record.state.parameters).map_err(refuse)?;
        record.generate(&spec.generate);
        let mut scope = instance.scope(&instance.state.current);
        let rendered = compiled.dry_run(&mut scope).and_then(|()| {
            record.add_to_scope(&mut scope, &instance.state);
            binding.dry_run(&mut scope)
        });
        rendered.map(|()| record).map_err(|error| refuse(error.to_string()))
    };
    context.blocking.run(&namespace, 0, check).await?
}

async fn reconcile(context: &Context, record: &mut Record<Binding>) -> anyhow::Result<()> {
    let result = binding::reconcile(context, record).await;
    context.tracker.enqueue(&record.metadata);
    result
}

fn body_of(record: &Record<Binding>) -> Value {
    json!({"credentials": record.state.credentials})
}
