//! Keeps the serving certificate in a Secret, the `caBundle`s in step with it, and the server on the newest one.
//!
//! Every replica runs the same loop with no leader: writes carry a resourceVersion, and the loser reads again. A change
//! of certificate fails no request, because it goes in three steps: trust both, serve the new one, drop the old one.

mod material;
mod trust;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use backon::{ExponentialBuilder, Retryable};
use catalog_runtime::{Daemon, Informer, parse_duration};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Resource};
use material::Material;
use prometheus_client::metrics::gauge::Gauge;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use trust::Configuration;

/// For every API server to learn of a new `caBundle`.
const TIME_TO_TRUST: Duration = Duration::from_secs(5);
/// For every replica to have left the old certificate.
const TIME_TO_LEAVE: Duration = Duration::from_secs(600);
/// Watches wake the loop. This only catches a jump of the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
const SHORTEST_VALIDITY: Duration = Duration::from_secs(10);

#[derive(Clone, clap::Args)]
#[group(id = "certificate")]
pub struct Flags {
    /// The Service through which the API server calls, in the pod's namespace
    #[arg(long, value_name = "NAME")]
    service_name: String,

    /// The Secret with tls.crt, tls.key and ca.crt, in the pod's namespace
    #[arg(long, value_name = "NAME")]
    cert_secret: String,

    /// Who writes that Secret
    #[arg(long, value_name = "SOURCE", default_value = "self-signed")]
    cert_source: Source,

    /// How long a self-signed certificate lasts. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = parse_validity)]
    cert_validity: Duration,

    /// The MutatingWebhookConfiguration whose caBundle to keep
    #[arg(long, value_name = "NAME")]
    mutating_configuration: String,

    /// The ValidatingWebhookConfiguration whose caBundle to keep
    #[arg(long, value_name = "NAME")]
    validating_configuration: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    /// The webhook
    SelfSigned,
    /// You, or cert-manager; the webhook only reads it
    Secret,
}

fn parse_validity(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|validity| *validity >= SHORTEST_VALIDITY)
        .ok_or(format!("must be at least {SHORTEST_VALIDITY:?}"))
}

pub struct Keeper {
    flags: Flags,
    host: String,
    secrets: Api<Secret>,
    configurations: [Configuration; 2],
    expiry: Gauge,
}

/// A certificate that the API server has been told to trust.
#[derive(Clone)]
struct Published {
    material: Material,
    since: SystemTime,
}

impl Keeper {
    /// Ends once there is a trusted certificate, which it then keeps current for as long as the process lives.
    pub async fn start(daemon: &Daemon, flags: &Flags) -> RustlsConfig {
        let keeper = Self {
            flags: flags.clone(),
            host: format!("{}.{}.svc", flags.service_name, daemon.namespace),
            secrets: Api::namespaced(daemon.client.clone(), &daemon.namespace),
            configurations: [
                Configuration::new(&daemon.client, "MutatingWebhookConfiguration", &flags.mutating_configuration),
                Configuration::new(&daemon.client, "ValidatingWebhookConfiguration", &flags.validating_configuration),
            ],
            expiry: Gauge::default(),
        };
        let changed = Arc::new(Notify::new());
        wake_on_change(&keeper.secrets, &flags.cert_secret, &changed);
        for configuration in &keeper.configurations {
            wake_on_change(&configuration.api, &configuration.name, &changed);
        }
        let first = keeper.publish_with_retries(None, None).await;
        let tls = RustlsConfig::from_config(first.material.config.clone());
        keeper.note_expiry(&first.material);
        daemon.metrics.register(
            "webhook_certificate_expiry_timestamp_seconds",
            "When the certificate in use expires",
            keeper.expiry.clone(),
        );
        tokio::spawn(keeper.keep(first, tls.clone(), changed));
        tls
    }

    async fn keep(self, mut newest: Published, tls: RustlsConfig, changed: Arc<Notify>) {
        let mut serving = newest.material.clone();
        loop {
            let now = SystemTime::now();
            let renewal = (self.flags.cert_source == Source::SelfSigned).then(|| newest.material.renewal_time());
            let steps = [newest.trusted_at(), newest.alone_at()].into_iter().filter(|at| *at > now).chain(renewal);
            let sleep = steps.map(|at| at.duration_since(now).unwrap_or_default()).fold(LONGEST_SLEEP, Duration::min);
            let _ = tokio::time::timeout(sleep, changed.notified()).await;

            // Before any call, which may hang: the old certificate can be close to its end.
            self.serve_when_trusted(&newest, &mut serving, &tls);
            newest = self.publish_with_retries(Some(&newest), Some(&serving)).await;
            self.serve_when_trusted(&newest, &mut serving, &tls);
        }
    }

    fn serve_when_trusted(&self, newest: &Published, serving: &mut Material, tls: &RustlsConfig) {
        if newest.material.chain != serving.chain && SystemTime::now() >= newest.trusted_at().min(serving.expires) {
            *serving = newest.material.clone();
            tls.reload_from_config(serving.config.clone());
            self.note_expiry(serving);
            tracing::info!("serving a new certificate");
        }
    }

    fn note_expiry(&self, material: &Material) {
        self.expiry.set(material.expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64);
    }

    async fn publish_with_retries(&self, known: Option<&Published>, serving: Option<&Material>) -> Published {
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(5));
        let attempts =
            (|| self.publish(known, serving)).retry(backoff.with_jitter().without_max_times()).notify(|error, _| {
                // Losing a race to another replica is the ordinary course.
                if !matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) {
                    tracing::warn!(secret = self.flags.cert_secret, "cannot keep the certificate current: {error:#}");
                }
            });
        attempts.await.expect("retries have no limit")
    }

    async fn publish(&self, known: Option<&Published>, serving: Option<&Material>) -> anyhow::Result<Published> {
        // Read before the Secret. Then a write that would drop a newer Secret's authority meets a conflict.
        let mut stored = Vec::new();
        for configuration in &self.configurations {
            stored.extend(configuration.api.get_opt(&configuration.name).await?.map(|found| (configuration, found)));
        }
        let material = match (self.current_material().await, known) {
            // The configurations still need their bundle while a Secret that is not ours is missing or broken.
            (Err(error), Some(known)) if self.flags.cert_source == Source::Secret && !error.is::<kube::Error>() => {
                tracing::warn!(secret = self.flags.cert_secret, "keeping the last good certificate: {error:#}");
                known.material.clone()
            }
            (material, _) => material?,
        };
        let known = known.filter(|known| known.material.chain == material.chain);
        let keep_others = known.is_none_or(|known| SystemTime::now() < known.alone_at());
        let needed = material
            .authorities
            .iter()
            .chain(serving.iter().flat_map(|serving| &serving.authorities))
            .cloned()
            .collect();
        for (configuration, found) in stored {
            configuration.publish(&found, &needed, keep_others).await?;
        }
        Ok(Published { material, since: known.map_or_else(SystemTime::now, |known| known.since) })
    }

    /// What the Secret holds, after replacing it if it is ours and not fit.
    async fn current_material(&self) -> anyhow::Result<Material> {
        let name = &self.flags.cert_secret;
        let secret = self.secrets.get_opt(name).await?;
        let data =
            secret.as_ref().context("the Secret does not exist").map(|secret| secret.data.clone().unwrap_or_default());
        let found = data.and_then(|data| Material::read(&data));
        if self.flags.cert_source == Source::Secret {
            return found;
        }
        let why = match found.and_then(|material| material.ensure_fit_for(&self.host).map(|()| material)) {
            Ok(material) => return Ok(material),
            Err(why) => why,
        };
        let data = material::issue(&self.host, self.flags.cert_validity)?;
        let material = Material::read(&data)?;
        let mut secret = Secret { data: Some(data), ..secret.unwrap_or_default() };
        secret
            .metadata
            .labels
            .get_or_insert_default()
            .insert("app.kubernetes.io/name".into(), "service-catalog".into());
        match secret.metadata.name.replace(name.clone()) {
            Some(_) => self.secrets.replace(name, &Default::default(), &secret).await?,
            None => self.secrets.create(&Default::default(), &secret).await?,
        };
        tracing::info!(secret = name, cause = format!("{why:#}"), "issued a certificate");
        Ok(material)
    }
}

/// A short-lived certificate takes its steps sooner, to be through before the next renewal.
impl Published {
    fn trusted_at(&self) -> SystemTime {
        self.since + TIME_TO_TRUST.min(self.material.lifetime / 8)
    }

    fn alone_at(&self) -> SystemTime {
        self.since + TIME_TO_LEAVE.min(self.material.lifetime / 3)
    }
}

fn wake_on_change<K: Resource + Clone + DeserializeOwned + Send + 'static>(
    api: &Api<K>,
    name: &str,
    changed: &Arc<Notify>,
) {
    let changed = changed.clone();
    Informer::new([api.clone()]).fields(&format!("metadata.name={name}")).spawn(move |_| changed.notify_one());
}
