//! Tells whether the secret values in an instance's parameters differ from those that its broker was sent.

use anyhow::Result;
use catalog_api::{Instance, InstanceStatus, SIGNING_KEY_SECRET, SigningKey};
use catalog_rules::{offerings::Offer, parameters::defaults_for};
use k8s_openapi::api::core::v1::Secret;

use super::{Predictor, report::Item, sources::When};
use crate::{
    cluster::{CatalogKind, unless_forbidden},
    installation,
    state::HasStatus,
};

impl Predictor<'_> {
    /// Status has only a keyed checksum of the secret values that the broker was sent. Returns the key to compare with.
    pub(super) async fn make_comparable(
        &mut self,
        live: &Instance,
        offer: &Offer,
        status: &mut InstanceStatus,
        item: &mut Item,
    ) -> Result<SigningKey> {
        let Some(accepted) = status.progress.external_properties.as_deref_mut().filter(|it| it.has_secrets()) else {
            return Ok(SigningKey::default());
        };
        let ((namespace, name), spec) = (live.key(), &live.spec);
        self.sources.load(self.cluster, namespace, &spec.parameters_from).await?;
        let read = status.progress.admission.as_ref().map(|admission| admission.sources.clone()).unwrap_or_default();
        let defaults = defaults_for(live, &offer.class, &offer.plan);
        if live.is_ready()
            && self.sources.are_as_read(namespace, &spec.parameters_from, &read)
            && let Ok(now) =
                self.sources.merge(When::Now, namespace, &defaults, spec.parameters.as_ref(), &spec.parameters_from)
        {
            accepted.parameter_checksum = now.checksum_with_own_secrets(accepted);
            return Ok(SigningKey::default());
        }
        if let Some(key) = self.signing_key.get_or_try_init(|| self.read_signing_key()).await? {
            return Ok(key.for_checksums(namespace, name));
        }
        item.warnings.push(
            "a Secret of its parameters may have changed since the broker was last sent it, and is taken to have"
                .into(),
        );
        Ok(SigningKey::default())
    }

    /// `None` for anyone but an admin of the catalog.
    async fn read_signing_key(&self) -> Result<Option<SigningKey>> {
        let Some(namespace) = installation::controller_namespace(self.cluster).await? else { return Ok(None) };
        let secret =
            unless_forbidden(self.cluster.api_in::<Secret>(&namespace).get_opt(SIGNING_KEY_SECRET).await)?.flatten();
        Ok(secret.and_then(|secret| secret.data?.remove("key")).map(|bytes| SigningKey::new(bytes.0)))
    }
}
