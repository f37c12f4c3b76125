//! ServiceBinding.

use std::time::Duration;

use catalog_api::{
    Binding, BindingSpec, BindingStatus, DeletionStatus, GROUP, GoDuration, JsonObject, Origin, Progress,
    SHARED_CREDENTIALS, keys,
};
use serde_json::{Value, json};

use super::binding_edits::{self, Changes};
use super::external_id::{self, HasId, HasProgress};
use super::signature::{History, Signed, Signer};
use super::summary::InstanceSummary;
use super::{Access, Admit, Context, Verdict, fields, keep_stored, prepare_new, sharing};
use crate::offerings::Offer;
use crate::parameters::{Parameters, Purpose, SourceKind};
use crate::schema::Quote;
use crate::wording::quoted;
use crate::{Findings, access, credentials};

/// The kubelet refreshes a pod's volumes every 60 to 90 seconds by default, from a cache that can itself be behind.
const MOUNTED_SECRET_DELAY: Duration = Duration::from_secs(120);

impl HasId for BindingSpec {
    type Resource = Binding;

    fn id(&self) -> &str {
        &self.external_id
    }

    fn set_id(&mut self, id: &str) {
        self.external_id = id.into();
    }
}

impl HasProgress for BindingStatus {
    fn progress(&self) -> &Progress {
        &self.progress
    }

    fn deletion(&self) -> DeletionStatus {
        self.unbind_status
    }

    fn has_worked(&self) -> bool {
        self.binding.is_some()
    }
}

impl Admit for Binding {
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict {
        let mut verdict = Verdict::default();
        verdict.check_markers(self, old);
        match old {
            None => {
                prepare_new(self, context, &mut verdict);
                external_id::on_create(self, context, &mut verdict);
                self.spec.secret_name = self.secret_name().into();
                self.spec.user_info = Some(context.user.clone());
                check_new(self, context, &mut verdict);
                require_owner_to_skip_unbind(self, None, context, &mut verdict);
            }
            Some(old) => {
                external_id::on_update(self, old, context, &mut verdict);
                keep_stored(&mut self.spec.secret_name, &old.spec.secret_name);
                keep_stored(&mut self.spec.rotate_requests, &old.spec.rotate_requests);
                keep_stored(&mut self.spec.revoke_requests, &old.spec.revoke_requests);
                self.spec.user_info.clone_from(&old.spec.user_info);
                if context.is_controller() {
                    return verdict;
                }
                binding_edits::keep_first_secret_format(self, old);
                require_owner_to_skip_unbind(self, Some(old), context, &mut verdict);
                if self.spec == old.spec {
                    return verdict;
                }
                check_edit(self, old, context, &mut verdict);
            }
        }
        verdict.check_changes(&self.spec, old.map(|old| &old.spec), check_fields);
        let requests = old.map(|old| old.spec.rotate_requests);
        fields::counter(&mut verdict.findings, "spec.rotateRequests", self.spec.rotate_requests, requests);
        let requests = old.map(|old| old.spec.revoke_requests);
        fields::counter(&mut verdict.findings, "spec.revokeRequests", self.spec.revoke_requests, requests);
        check_rotation(self, old, context, &mut verdict.findings);
        require_secret_access(self, old, &mut verdict);
        verdict.require_unique(self, old);
        verdict
    }

    fn sign(&mut self, old: Option<&Self>, context: &Context, signer: &Signer, verdict: &mut Verdict) {
        signer.on_admission(self, old, context, verdict);
    }
}

impl Signed for Binding {
    fn signed_fields(&self) -> Value {
        // A new field must be signed, and checked in `require_secret_access`, if setting it needs a permission.
        let BindingSpec {
            instance_ref,
            parameters_from,
            secret_transforms,
            secret_template,
            user_info,
            external_id: _, // `external_id::signed_fields` has it.
            secret_name: _, // It is signed with its default applied.
            parameters: _,
            type_: _,
            provider: _,
            rotation: _, // Of this, only `restartWorkloads` needs a permission.
            rotate_requests: _,
            revoke_requests: _,
        } = &self.spec;
        let templates = secret_template.as_ref().map(|template| &template.data).filter(|data| !data.is_empty());
        let names = [self.instance_namespace(), &instance_ref.name, self.secret_name()];
        let fields =
            json!([external_id::signed_fields(self), user_info, parameters_from, names, secret_transforms, templates]);
        // The digest of a binding that uses neither field has to stay what it was before they existed.
        let delimiters = secret_template.as_ref().map_or(&[][..], |template| &template.delimiters);
        match (delimiters, self.restarts_workloads()) {
            ([], false) => fields,
            later => json!([fields, later]),
        }
    }

    fn history(&self) -> History<'_> {
        History::of(&self.status.progress)
    }

    fn check_in_full(&mut self, was_checked: bool, context: &Context, verdict: &mut Verdict) {
        self.spec.user_info = Some(context.user.clone());
        if !was_checked {
            external_id::on_first_check(self, verdict);
        }
        require_secret_access(self, None, verdict);
    }
}

fn check_fields(spec: &BindingSpec) -> Findings {
    let mut found = credentials::check(spec);
    fields::name(&mut found, "spec.instanceRef.name", &spec.instance_ref.name);
    if !spec.instance_ref.namespace.is_empty() {
        fields::name(&mut found, "spec.instanceRef.namespace", &spec.instance_ref.namespace);
    }
    fields::name(&mut found, "spec.secretName", &spec.secret_name);
    fields::parameters(&mut found, spec.parameters.as_ref(), &spec.parameters_from);
    if spec.secret_transforms.iter().filter(|transform| transform.add_keys_from.is_some()).count() > fields::MAX_SOURCES
    {
        found.invalid("spec.secretTransforms", format!("must have at most {} addKeysFrom", fields::MAX_SOURCES));
    }
    if let Some(rotation) = &spec.rotation {
        fields::duration(&mut found, "spec.rotation.every", rotation.every.as_ref(), Duration::from_secs(1));
        fields::duration(&mut found, "spec.rotation.keepOld", rotation.keep_old.as_ref(), Duration::from_secs(1));
        let wait = rotation.wait_for_pods.as_ref();
        fields::duration(&mut found, "spec.rotation.waitForPods", wait, Duration::from_secs(1));
        let overlap = rotation.keep_old.as_ref().and_then(GoDuration::get).filter(|_| wait.is_none());
        if overlap.is_some_and(|overlap| (Duration::from_secs(1)..MOUNTED_SECRET_DELAY).contains(&overlap)) {
            let message = "a pod sees a change to a mounted Secret up to 2m late, so with a shorter overlap its logins can fail after a rotation; use 5m or more, or waitForPods";
            found.warn("spec.rotation.keepOld", message);
        }
    }
    found
}

fn check_new(binding: &Binding, context: &Context, verdict: &mut Verdict) {
    let name = quoted(&binding.spec.instance_ref.name);
    let restored = binding.origin() == Some(Origin::Restored);
    match usable_instance(binding, context) {
        Some(instance) if instance.deleting => {
            verdict.findings.forbidden(
                "spec.instanceRef",
                format!("instance {name} is being deleted, and accepts no new bindings"),
            );
        }
        Some(instance) if restored => verdict.add_as_warnings(check_against_plan(binding, instance, context)),
        Some(instance) => verdict.findings.extend(check_against_plan(binding, instance, context)),
        // A restore may create the binding before its instance. The controller checks `sharedWith` again.
        None if is_shared(binding) && restored => verdict.findings.warn("spec.instanceRef", not_shared(binding)),
        None if is_shared(binding) => verdict.findings.forbidden("spec.instanceRef", not_shared(binding)),
        None if binding.spec.instance_ref.name.is_empty() => {}
        None => verdict
            .findings
            .warn("spec.instanceRef.name", format!("there is no instance {name} yet; the binding waits for it")),
    }
}

fn is_shared(binding: &Binding) -> bool {
    binding.instance_namespace() != binding.namespace().unwrap_or_default()
}

/// An instance that is not shared with the binding's namespace must look like one that does not exist.
fn usable_instance<'a>(binding: &Binding, context: &Context<'a>) -> Option<&'a InstanceSummary> {
    let is_shared_with = |instance: &InstanceSummary| match context.namespace_labels {
        Some(labels) => access::shares(instance.sharing.as_ref().map(|sharing| &sharing.with), labels),
        None => instance.sharing.is_some(),
    };
    context.instance.filter(|instance| !is_shared(binding) || is_shared_with(instance))
}

/// Without this check, a user in another namespace could keep credentials that the instance's owner believes are
/// revoked.
fn require_owner_to_skip_unbind(binding: &Binding, old: Option<&Binding>, context: &Context, verdict: &mut Verdict) {
    let skips = |binding: &Binding| binding.is_annotated(keys::ABANDON) || !binding.has_finalizer();
    let has_credentials = old.is_some_and(|old| old.status.unbind_status == DeletionStatus::Required);
    let is_orphan = has_credentials && context.instance.is_none();
    if is_shared(binding) && !is_orphan && skips(binding) && !old.is_some_and(skips) {
        let (namespace, name) = (binding.instance_namespace().into(), binding.spec.instance_ref.name.clone());
        let access = Access { verb: "update", group: GROUP, resource: "serviceinstances", namespace, name };
        let message = "only a user who may update the shared instance can abandon this binding or remove its finalizer; delete the binding normally, so that it is unbound";
        verdict.require_access(access, "metadata", message.into());
    }
}

fn not_shared(binding: &Binding) -> String {
    format!(
        "namespace {} shares no instance {} with this namespace; its owner can do so with spec.sharedWith",
        quoted(binding.instance_namespace()),
        quoted(&binding.spec.instance_ref.name)
    )
}

fn offer_of(binding: &Binding, instance: &InstanceSummary, context: &Context) -> Option<Offer> {
    instance.offer(binding.instance_namespace(), context.offerings)
}

/// Warns whoever asks for a rotation that would revoke nothing. After a leak a warning is too easily missed.
fn check_rotation(binding: &Binding, old: Option<&Binding>, context: &Context, found: &mut Findings) {
    let schedule = |binding: &Binding| binding.spec.rotation.as_ref().and_then(|rotation| rotation.every.clone());
    let field = match old {
        Some(old) if binding.spec.revoke_requests > old.spec.revoke_requests => "spec.revokeRequests",
        Some(old) if binding.spec.rotate_requests > old.spec.rotate_requests => "spec.rotateRequests",
        _ if schedule(binding).is_some() && schedule(binding) != old.and_then(schedule) => "spec.rotation.every",
        _ => return,
    };
    let offer = usable_instance(binding, context).and_then(|instance| offer_of(binding, instance, context));
    if offer.is_some_and(|offer| offer.plan.traits().shared_credentials) {
        match field {
            "spec.revokeRequests" => found.forbidden(field, SHARED_CREDENTIALS),
            _ => found.warn(field, SHARED_CREDENTIALS),
        }
    }
}

fn check_against_plan(binding: &Binding, instance: &InstanceSummary, context: &Context) -> Findings {
    let Some(offer) = offer_of(binding, instance, context) else { return Findings::default() };
    if !offer.is_bindable() {
        let mut found = Findings::default();
        let (plan, class) = (quoted(&offer.plan.spec.external_name), quoted(&offer.class.spec.external_name));
        found.forbidden(
            "spec.instanceRef",
            format!("plan {plan} of class {class} is not bindable: its broker issues no credentials for it"),
        );
        return found;
    }
    let fixed = instance.sharing.as_ref().and_then(|sharing| sharing.binding_parameters.as_ref());
    if let Some(fixed) = fixed.filter(|_| is_shared(binding)) {
        return sharing::check_binding_parameters(binding, fixed);
    }
    let parameters = Parameters::without_sources(
        &JsonObject::new(),
        binding.spec.parameters.as_ref(),
        &binding.spec.parameters_from,
    );
    parameters.check(context.schemas, &offer.plan, Purpose::Bind, Quote::Values)
}

fn check_edit(binding: &mut Binding, old: &Binding, context: &Context, verdict: &mut Verdict) {
    let changes = Changes::between(binding, old);
    let denied = binding_edits::check(binding, old, &changes);
    if !denied.errors.is_empty() {
        return verdict.findings.extend(denied);
    }
    if changes.needs_own_permissions {
        binding.check_in_full(true, context, verdict);
    }
    if changes.instance {
        external_id::require_right_to_id(binding, context, verdict);
        require_owner_to_skip_unbind(binding, None, context, verdict);
        return check_new(binding, context, verdict);
    }
    let (found, is_bound) = (&mut verdict.findings, old.status.progress.conditions.is_ready());
    let Some(instance) = usable_instance(binding, context) else {
        if is_shared(binding) && binding.spec.rotate_requests > old.spec.rotate_requests {
            found.forbidden("spec.rotateRequests", not_shared(binding));
        } else if is_shared(binding) && is_bound && changes.secret_data {
            found.forbidden("spec", not_shared(binding));
        }
        return;
    };
    if changes.parameters {
        found.extend(check_against_plan(binding, instance, context));
    }
    let can_fetch = || offer_of(binding, instance, context).is_none_or(|offer| offer.class.spec.binding_retrievable);
    if is_bound && changes.secret_data && !can_fetch() {
        found.warn("spec", "the broker returns credentials only once, so this change of the Secret rotates them");
    }
}

fn require_secret_access(binding: &Binding, old: Option<&Binding>, verdict: &mut Verdict) {
    let (spec, namespace) = (&binding.spec, binding.namespace().unwrap_or_default());
    let reviewed = old.map_or(&[][..], |old| &old.spec.parameters_from);
    fields::require_source_access(verdict, namespace, &spec.parameters_from, reviewed);
    // An edit that could expose the copied keys is checked in full.
    if old.is_some() {
        return;
    }
    let transforms = spec.secret_transforms.iter().enumerate();
    let copied = transforms
        .filter_map(|(index, transform)| Some((index, transform.add_keys_from.as_ref()?.secret_ref.as_ref()?)));
    for (index, secret) in copied.take(fields::MAX_SOURCES) {
        let field = format!("spec.secretTransforms[{index}].addKeysFrom.secretRef");
        verdict.require_read(SourceKind::Secret, secret.namespace_or(namespace), &secret.name, field);
    }
}
