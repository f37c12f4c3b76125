//! ClusterServiceBroker and ServiceBroker.

use std::time::Duration;

use catalog_api::{AuthScheme, Broker, BrokerSpec, RelistBehavior, Scope};
use catalog_osb::{ApiVersion, BrokerUrl};
use serde_json::{Value, json};
use url::Url;

use super::signature::{History, Signed, Signer};
use super::{Admit, Context, Settings, Verdict, add_finalizer, fields, is_from_manifest, keep_stored, prepare_new};
use crate::Findings;
use crate::catalog::limits::BROKERS_IN_NAMESPACE;
use crate::parameters::SourceKind;
use crate::restrictions::Restrictions;
use crate::wording::list;

impl Admit for Broker {
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict {
        let mut verdict = Verdict::default();
        verdict.check_markers(self, old);
        if old.is_none_or(|old| old.spec.relist_behavior.is_some()) {
            self.spec.relist_behavior.get_or_insert(RelistBehavior::Duration);
        }
        match old {
            None => prepare_new(self, context, &mut verdict),
            Some(old) => {
                keep_stored(&mut self.spec.relist_requests, &old.spec.relist_requests);
                if old.has_finalizer() && is_from_manifest(self) {
                    add_finalizer(self);
                }
                if self.spec == old.spec {
                    return verdict;
                }
            }
        }
        verdict.check_changes(self, old, check_fields);
        let requests = old.map(|old| old.spec.relist_requests);
        fields::counter(&mut verdict.findings, "spec.relistRequests", self.spec.relist_requests, requests);
        if self.scope() == Scope::Namespaced {
            check_policy(self, old, context, &mut verdict.findings);
        }

        // A user who changes the URL or the TLS settings could capture the credentials, and so must be allowed to read
        // them.
        let endpoint = |broker: &Broker| {
            (broker.spec.url.clone(), broker.spec.ca_bundle.clone(), broker.spec.insecure_skip_tls_verify)
        };
        if let Some(secret) = self.auth_secret()
            && old.is_none_or(|old| old.auth_secret() != Some(secret) || endpoint(old) != endpoint(self))
        {
            verdict.require_read(SourceKind::Secret, secret.namespace, secret.name, secret_field(secret.scheme));
        }
        verdict
    }

    fn sign(&mut self, old: Option<&Self>, context: &Context, signer: &Signer, verdict: &mut Verdict) {
        signer.on_admission(self, old, context, verdict);
    }
}

impl Signed for Broker {
    fn signed_fields(&self) -> Value {
        // A new field must be signed, and compared in `admit`, if it affects who receives the credentials.
        let BrokerSpec {
            url,
            ca_bundle,
            insecure_skip_tls_verify,
            auth_info: _, // `auth_secret` resolves it.
            relist_behavior: _,
            relist_duration: _,
            relist_requests: _,
            catalog_restrictions: _,
            request_timeout: _,
            api_version: _,
            namespace_selector: _,
        } = &self.spec;
        let secret = self.auth_secret().map(|secret| (secret.namespace, secret.name));
        json!([url, ca_bundle.as_ref().filter(|bundle| !bundle.0.is_empty()), insecure_skip_tls_verify, secret])
    }

    fn history(&self) -> History<'_> {
        let status = &self.status;
        let generation = status.observed_generation.unwrap_or_default().max(status.reconciled_generation);
        History::new(status.admission.as_deref(), &status.conditions, generation)
    }

    fn check_in_full(&mut self, _: bool, context: &Context, verdict: &mut Verdict) {
        if self.scope() == Scope::Namespaced {
            verdict.findings.extend(check_url_is_allowed(self, context.settings));
        }
        if let Some(secret) = self.auth_secret() {
            verdict.require_read(SourceKind::Secret, secret.namespace, secret.name, secret_field(secret.scheme));
        }
    }
}

fn check_fields(broker: &Broker) -> Findings {
    let spec = &broker.spec;
    let mut found = Restrictions::parse(spec).err().unwrap_or_default();
    match spec.url.parse::<BrokerUrl>() {
        Err(_) if spec.url.is_empty() => found.required("spec.url", "is required: the broker's address, without /v2"),
        Err(why) => found.invalid("spec.url", why.to_string()),
        Ok(url) if spec.auth_info.is_some() && !url.is_https() && !url.is_loopback() => {
            found.warn("spec.url", "the broker's credentials will be sent unencrypted; prefer https");
        }
        Ok(_) => {}
    }
    if Url::parse(&spec.url).is_ok_and(|url| url.password().is_some()) {
        found.warn("spec.url", "everyone who may list brokers can read the password in it; use authInfo");
    }
    if let Some(bundle) = spec.ca_bundle.as_ref().filter(|bundle| !bundle.0.is_empty()) {
        if spec.insecure_skip_tls_verify {
            found.invalid("spec.caBundle", "cannot be used with insecureSkipTLSVerify; remove one of them");
        } else if !String::from_utf8_lossy(&bundle.0).contains("-----BEGIN CERTIFICATE-----") {
            found.warn("spec.caBundle", "holds no PEM certificate; it takes the PEM file's content, in base64 once");
        }
    }
    if !spec.api_version.is_empty()
        && let Err(why) = spec.api_version.parse::<ApiVersion>()
    {
        found.invalid("spec.apiVersion", why.to_string());
    }
    fields::duration(&mut found, "spec.relistDuration", spec.relist_duration.as_ref(), Duration::ZERO);
    fields::duration(&mut found, "spec.requestTimeout", spec.request_timeout.as_ref(), Duration::ZERO);
    fields::selector(&mut found, "spec.namespaceSelector", spec.namespace_selector.as_ref());
    check_auth(broker, &mut found);
    found
}

fn check_auth(broker: &Broker, found: &mut Findings) {
    let Some(auth) = &broker.spec.auth_info else { return };
    let (scheme, source) = match (&auth.basic, &auth.bearer) {
        (Some(basic), _) => (AuthScheme::Basic, basic),
        (None, Some(bearer)) => (AuthScheme::Bearer, bearer),
        (None, None) => return found.required("spec.authInfo", "set basic or bearer, or remove authInfo"),
    };
    if auth.basic.is_some() && auth.bearer.is_some() {
        found.warn("spec.authInfo.bearer", "is ignored, since basic is set");
    }
    let field = secret_field(scheme);
    let Some(secret) = &source.secret_ref else {
        return found.required(field, "name the Secret that holds the credentials");
    };
    fields::name(found, &format!("{field}.name"), &secret.name);
    match broker.namespace() {
        None => fields::name(found, &format!("{field}.namespace"), &secret.namespace),
        Some(own) if secret.namespace_or(own) != own => {
            found.warn(
                format!("{field}.namespace"),
                "is ignored: a ServiceBroker reads the Secret from its own namespace",
            );
        }
        Some(_) => {}
    }
}

fn check_policy(broker: &Broker, old: Option<&Broker>, context: &Context, found: &mut Findings) {
    if old.is_none() && context.settings.namespaced_brokers_disabled {
        return found.forbidden(
            "kind",
            "namespaced brokers are turned off in this cluster; ask its admin for a ClusterServiceBroker",
        );
    }
    if old.is_none() && context.offerings.brokers_in(broker.namespace()).count() >= BROKERS_IN_NAMESPACE {
        let message = format!(
            "a namespace may have {BROKERS_IN_NAMESPACE} ServiceBrokers; delete one, or ask for a ClusterServiceBroker"
        );
        found.forbidden("metadata.namespace", message);
    }
    if old.is_none_or(|old| old.spec.url != broker.spec.url) {
        found.extend(check_url_is_allowed(broker, context.settings));
    }
}

fn check_url_is_allowed(broker: &Broker, settings: &Settings) -> Findings {
    let (mut found, allowed) = (Findings::default(), &settings.namespaced_broker_urls);
    if !allowed.is_empty()
        && Url::parse(&broker.spec.url).is_ok_and(|url| !allowed.iter().any(|prefix| prefix.covers(&url)))
    {
        found.forbidden("spec.url", format!("in this cluster, a ServiceBroker may point only at {}", list(allowed)));
    }
    found
}

fn secret_field(scheme: AuthScheme) -> &'static str {
    match scheme {
        AuthScheme::Basic => "spec.authInfo.basic.secretRef",
        AuthScheme::Bearer => "spec.authInfo.bearer.secretRef",
    }
}
