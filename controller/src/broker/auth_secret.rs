//! The finalizer that keeps a broker's credentials until the last deprovision has used them.

use std::time::Duration;

use catalog_api::AuthSecret;
use catalog_api::keys::AUTH_SECRET_FINALIZER;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::core::{ObjectMeta, PartialObjectMeta};

use super::removal::users;
use crate::context::Context;
use crate::queue::{Next, Run};
use crate::topic::Topic;
use crate::writes;

/// `kubectl delete -f` may take the Secret just before the broker and its instances.
const GRACE: Duration = Duration::from_secs(5);

/// A Secret that is missing is left for the fetch to report.
pub async fn hold(context: &Context, secret: AuthSecret<'_>) -> anyhow::Result<()> {
    let api = api(context, secret.namespace);
    let Some(seen) = api.get_opt(secret.name).await.map_err(writes::plain)?.map(|secret| secret.metadata) else {
        return Ok(());
    };
    if !is_held(&seen) && seen.deletion_timestamp.is_none() {
        writes::add_finalizer(&api, &seen, AUTH_SECRET_FINALIZER).await?;
    }
    Ok(())
}

/// Lets go of a Secret that no broker uses, or that is deleted on its own, as when it is replaced.
pub async fn reconcile(context: &Context, run: &Run) -> anyhow::Result<Next> {
    let (namespace, name) = (run.job.key.namespace.as_deref().unwrap_or_default(), run.job.key.name.as_str());
    let api = api(context, namespace);
    let seen = api.get_opt(name).await.map_err(writes::plain)?.map(|secret| secret.metadata);
    let Some(seen) = seen.filter(is_held) else { return Ok(Next::Never) };
    if let Some(next) = still_needed(context, run, &seen) {
        return Ok(next);
    }
    writes::remove_finalizer(&api, &seen, AUTH_SECRET_FINALIZER).await?;
    Ok(Next::Never)
}

fn still_needed(context: &Context, run: &Run, secret: &ObjectMeta) -> Option<Next> {
    let (namespace, name) = (secret.namespace.as_deref()?, secret.name.as_deref()?);
    run.depend_on(Topic::Namespace(namespace));
    let cache = context.cache.read();
    let mut brokers: Vec<_> = cache.offerings.brokers().collect();
    brokers.retain(|broker| broker.auth_secret().is_some_and(|used| (used.namespace, used.name) == (namespace, name)));
    brokers.iter().for_each(|broker| run.depend_on(Topic::Broker(broker.namespace(), broker.name())));
    let Some(deleted) = &secret.deletion_timestamp else { return brokers.first().map(|_| Next::OnChange) };

    brokers.retain(|broker| !users(&cache, run, broker).is_empty());
    brokers.first()?;
    if brokers.iter().any(|broker| broker.is_deleting()) || cache.is_terminating(Some(namespace)) {
        return Some(Next::OnChange);
    }
    let age = Timestamp::now().duration_since(deleted.0).try_into().unwrap_or_default();
    GRACE.checked_sub(age).map(Next::After)
}

fn is_held(secret: &ObjectMeta) -> bool {
    secret.finalizers.iter().flatten().any(|finalizer| finalizer == AUTH_SECRET_FINALIZER)
}

fn api(context: &Context, namespace: &str) -> Api<PartialObjectMeta<Secret>> {
    Api::namespaced(context.client().clone(), namespace)
}
