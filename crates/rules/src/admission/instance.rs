//! ServiceInstance: its field validation, and what an update may change. [`super::plan_checks`] checks it against the
//! catalog.

use catalog_api::{
    Choice, DeletionPolicy, DeletionStatus, Instance, InstanceSpec, InstanceStatus, Origin, Progress, Scope, keys,
    names,
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::external_id::{self, HasId, HasProgress};
use super::signature::{History, Signed, Signer};
use super::{
    Admit, Context, Verdict, fields, is_from_manifest, keep_stored, plan_checks, policy_checks, prepare_new, requests,
    sharing,
};
use crate::Findings;
use crate::offerings::ResolveError;
use crate::wording::{list, quoted};

impl HasId for InstanceSpec {
    type Resource = Instance;

    fn id(&self) -> &str {
        &self.external_id
    }

    fn set_id(&mut self, id: &str) {
        self.external_id = id.into();
    }
}

impl HasProgress for InstanceStatus {
    fn progress(&self) -> &Progress {
        &self.progress
    }

    fn deletion(&self) -> DeletionStatus {
        self.deprovision_status
    }

    fn has_worked(&self) -> bool {
        self.is_provisioned()
    }
}

impl Admit for Instance {
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict {
        let mut verdict = Verdict::default();
        // A write of the object never changes its status.
        self.status = old.map(|old| old.status.clone()).unwrap_or_default();
        match old {
            // The controller creates an instance only to undelete it.
            None if context.is_controller() => return verdict,
            None => create(self, context, &mut verdict),
            Some(old) => update(self, old, context, &mut verdict),
        }
        label_refs(self);
        verdict.check_markers(self, old);
        if !context.is_controller() {
            sharing::check_instance(self, old, context, &mut verdict);
            policy_checks::check(self, old, context, &mut verdict);
        }
        verdict.check_changes(self, old, |instance| check_namespace_deletion(instance, context));
        verdict
    }

    fn sign(&mut self, old: Option<&Self>, context: &Context, signer: &Signer, verdict: &mut Verdict) {
        requests::on_admission(self, old, context, &signer.key, verdict);
        signer.on_admission(self, old, context, verdict);
    }
}

impl Signed for Instance {
    fn signed_fields(&self) -> Value {
        // A new field must be signed if setting it needs a permission.
        let InstanceSpec {
            user_info,
            parameters_from,
            // These are signed through `external_id::signed_fields` and `class_choice`.
            external_id: _,
            cluster_service_class_external_name: _,
            cluster_service_class_external_id: _,
            cluster_service_class_name: _,
            service_class_external_name: _,
            service_class_external_id: _,
            service_class_name: _,
            // These are not signed.
            cluster_service_plan_external_name: _,
            cluster_service_plan_external_id: _,
            cluster_service_plan_name: _,
            service_plan_external_name: _,
            service_plan_external_id: _,
            service_plan_name: _,
            broker_name: _,
            cluster_service_class_ref: _,
            cluster_service_plan_ref: _,
            service_class_ref: _,
            service_plan_ref: _,
            parameters: _,
            watch_parameters_from_changes: _,
            update_requests: _,
            deletion_policy: _,
            upgrade_policy: _,
            maintenance_info: _,
            shared_with: _,
            shared_binding_parameters: _,
        } = &self.spec;
        let class = self.spec.class_choice().map(|class| (class.field, class.value));
        json!([external_id::signed_fields(self), user_info, parameters_from, class])
    }

    fn history(&self) -> History<'_> {
        History::of(&self.status.progress)
    }

    fn check_in_full(&mut self, was_checked: bool, context: &Context, verdict: &mut Verdict) {
        self.spec.user_info = Some(context.user.clone());
        if !was_checked {
            external_id::on_first_check(self, verdict);
        }
        fields::require_source_access(verdict, self.namespace().unwrap_or_default(), &self.spec.parameters_from, &[]);
    }
}

/// For an instance or a namespace.
pub fn check_deletion(kind: &str, metadata: &ObjectMeta) -> Findings {
    let (mut found, label) = (Findings::default(), keys::PROTECTED);
    if metadata.labels.as_ref().and_then(|labels| labels.get(label)).is_some_and(|value| value == "true") {
        let name = metadata.name.as_deref().unwrap_or_default();
        let (what, object) = match (kind, metadata.namespace.as_deref().unwrap_or_default()) {
            ("Namespace", _) => ("namespace", format!("namespace {name}")),
            (_, namespace) => ("instance", format!("serviceinstance {name} -n {namespace}")),
        };
        let message = format!("the {what} is protected; to delete it, first run: kubectl label {object} {label}-");
        found.forbidden(format!("metadata.labels[{label}]"), message);
    }
    found
}

fn create(instance: &mut Instance, context: &Context, verdict: &mut Verdict) {
    prepare_new(instance, context, verdict);
    external_id::on_create(instance, context, verdict);
    verdict.require_unique(instance, None);
    fields::counter(&mut verdict.findings, "spec.updateRequests", instance.spec.update_requests, None);
    check_as_new(instance, context, verdict);
}

/// The checks of an instance that has yet to be provisioned, none of whose fields has been checked before.
fn check_as_new(instance: &mut Instance, context: &Context, verdict: &mut Verdict) {
    instance.spec.user_info = Some(context.user.clone());
    let spec = &instance.spec;
    let mut shape = check_choices(spec);
    if let Some((class, plan)) = spec.class_choice().zip(spec.plan_choice())
        && class.style != plan.style
        && shape.errors.is_empty()
        // An update may have named the plan in another style since.
        && instance.origin() != Some(Origin::Restored)
    {
        let wanted = InstanceSpec::plan_field(class.scope, class.style);
        shape.invalid(field(plan), format!("name the plan in the same style as the class: with {wanted}"));
    }
    if let Some(class) = spec
        .class_choice()
        .filter(|class| class.scope == Scope::Namespaced && context.settings.namespaced_brokers_disabled)
    {
        shape.forbidden(field(class), "namespaced brokers are turned off in this cluster; order a cluster class");
    }
    let has_valid_choice = shape.errors.is_empty();
    verdict.findings.extend(shape);
    verdict.findings.extend(check_fields(spec));
    fields::require_source_access(verdict, instance.namespace().unwrap_or_default(), &spec.parameters_from, &[]);
    if has_valid_choice {
        plan_checks::on_create(instance, context, verdict);
    }
}

fn update(instance: &mut Instance, old: &Instance, context: &Context, verdict: &mut Verdict) {
    external_id::on_update(instance, old, context, verdict);
    instance.spec.user_info.clone_from(&old.spec.user_info);
    if context.is_controller() {
        return;
    }
    verdict.require_unique(instance, Some(old));
    keep_defaulted_fields(instance, old);
    let has_new_class = !instance.spec.class_choices().eq(old.spec.class_choices());
    if has_new_class && external_id::has_nothing_at_broker(old) {
        external_id::require_right_to_id(instance, context, verdict);
        drop_broker_of_old_class(instance, old, context, &mut verdict.findings);
        let requests = Some(old.spec.update_requests);
        fields::counter(&mut verdict.findings, "spec.updateRequests", instance.spec.update_requests, requests);
        return check_as_new(instance, context, verdict);
    }
    if instance.spec == old.spec {
        return;
    }
    instance.spec.user_info = Some(context.user.clone());

    let errors_before = verdict.findings.errors.len();
    verdict.check_changes(&instance.spec, Some(&old.spec), check_choices);
    if verdict.findings.errors.len() == errors_before {
        check_class_unchanged(instance, old, context, &mut verdict.findings);
        check_broker_unchanged(instance, old, context, &mut verdict.findings);
    }
    let has_valid_choice = verdict.findings.errors.len() == errors_before;
    let (spec, was) = (&instance.spec, &old.spec);
    verdict.check_changes(spec, Some(was), check_fields);
    fields::counter(&mut verdict.findings, "spec.updateRequests", spec.update_requests, Some(was.update_requests));
    // A different broker would receive the existing sources, so access to all of them is checked again.
    let reviewed = if spec.broker_name == was.broker_name { &was.parameters_from[..] } else { &[] };
    fields::require_source_access(verdict, instance.namespace().unwrap_or_default(), &spec.parameters_from, reviewed);
    if has_valid_choice {
        plan_checks::on_update(instance, old, context, verdict);
    }
}

/// The webhook fills in the broker when it finds the class, so a corrected class may need another.
fn drop_broker_of_old_class(instance: &mut Instance, old: &Instance, context: &Context, found: &mut Findings) {
    plan_checks::copy_refs(&mut instance.spec, &InstanceSpec::default());
    let was_resolved = Scope::BOTH.into_iter().any(|scope| old.spec.class_ref(scope).is_some());
    let has_old_broker = was_resolved && instance.spec.broker_name == old.spec.broker_name;
    if has_old_broker && context.offerings.resolve_class(instance, None).is_err() {
        let broker = quoted(&std::mem::take(&mut instance.spec.broker_name));
        found.warn(
            "spec.brokerName",
            format!("broker {broker} does not offer this class, so the broker is chosen anew"),
        );
    }
}

fn keep_defaulted_fields(instance: &mut Instance, old: &Instance) {
    if is_from_manifest(instance) {
        keep_stored(&mut instance.spec.maintenance_info, &old.spec.maintenance_info);
        if old.is_protected() {
            instance.metadata.labels.get_or_insert_default().entry(keys::PROTECTED.into()).or_insert("true".into());
        }
    }
    let (spec, was) = (&mut instance.spec, &old.spec);
    keep_stored(&mut spec.broker_name, &was.broker_name);
    keep_stored(&mut spec.update_requests, &was.update_requests);
    plan_checks::copy_refs(spec, was);

    // A patch that names the plan in a new style leaves the stored field in place beside it.
    let added: Vec<Choice> =
        spec.plan_choices().filter(|plan| was.plan_choices().all(|stored| stored != *plan)).collect();
    let chosen = match (&added[..], spec.plan_choice()) {
        ([only], _) => Some(*only),
        ([], None) => was.plan_choice(),
        _ => None,
    };
    if let Some((scope, style, name)) = chosen.map(|plan| (plan.scope, plan.style, plan.value.to_owned())) {
        spec.choose_plan(scope, style, &name);
    }
}

/// One class, at most one plan, and both of one scope.
fn check_choices(spec: &InstanceSpec) -> Findings {
    let mut found = Findings::default();
    let Some(class) = spec.class_choice() else {
        found.required(ResolveError::NoClassNamed.field(spec), ResolveError::NoClassNamed.to_string());
        return found;
    };
    for (what, choices) in
        [("class", spec.class_choices().collect::<Vec<_>>()), ("plan", spec.plan_choices().collect())]
    {
        if let [_, second, ..] = choices[..] {
            let set = list(choices.iter().map(|choice| choice.field));
            found.invalid(field(second), format!("name the {what} with one field only; these are set: {set}"));
        }
    }
    if let Some(plan) = spec.plan_choice().filter(|plan| plan.scope != class.scope) {
        let wanted = InstanceSpec::plan_field(class.scope, class.style);
        found.invalid(
            field(plan),
            format!("cluster and namespaced fields cannot be mixed; with {}, use {wanted}", class.field),
        );
    }
    found
}

fn check_fields(spec: &InstanceSpec) -> Findings {
    let mut found = Findings::default();
    fields::parameters(&mut found, spec.parameters.as_ref(), &spec.parameters_from);
    if !spec.broker_name.is_empty() {
        fields::name(&mut found, "spec.brokerName", &spec.broker_name);
    }
    if spec.watch_parameters_from_changes && spec.parameters_from.is_empty() {
        found.warn("spec.watchParametersFromChanges", "has no effect without parametersFrom");
    }
    found
}

/// Neither protection nor `Retain` stops Kubernetes from deleting what is in a namespace.
fn check_namespace_deletion(instance: &Instance, context: &Context) -> Findings {
    let mut found = Findings::default();
    let is_retained = instance.spec.deletion_policy == Some(DeletionPolicy::Retain);
    let safeguards = [("metadata.labels", instance.is_protected()), ("spec.deletionPolicy", is_retained)];
    let is_at_risk =
        || context.offerings.resolve(instance, None).is_ok_and(|offer| context.is_lost_with_namespace(&offer));
    for (field, _) in safeguards.into_iter().filter(|(_, is_set)| *is_set && is_at_risk()) {
        let message = format!(
            "this service runs in the instance's namespace, so deleting the namespace still destroys its data; label \
             the namespace {}=true too",
            keys::PROTECTED
        );
        found.warn(field, message);
    }
    found
}

fn check_class_unchanged(instance: &Instance, old: &Instance, context: &Context, found: &mut Findings) {
    let Some((class, was)) = instance.spec.class_choice().zip(old.spec.class_choice()).filter(|(new, old)| new != old)
    else {
        return;
    };
    // Naming the same class in another style, or by its new name after a rename, is not a change.
    let mut by_name = Instance::new("", instance.namespace(), InstanceSpec::default());
    by_name.spec.choose_class(class.scope, class.style, class.value);
    let stored = context.offerings.resolve_class(old, context.namespace_labels).ok();
    by_name.spec.broker_name = stored.map(|class| class.broker_name().into()).unwrap_or_default();
    if stored.is_none() || context.offerings.resolve_class(&by_name, None).ok() != stored {
        let message = format!("the class cannot change from {} {}; order a new instance", was.field, quoted(was.value));
        found.forbidden(field(class), message);
    }
}

fn check_broker_unchanged(instance: &Instance, old: &Instance, context: &Context, found: &mut Findings) {
    let progress = &old.status.progress;
    let called = progress.target.is_some() || progress.current_operation.is_some() || old.is_provisioned();
    if !called || instance.spec.broker_name == old.spec.broker_name {
        return;
    }
    let listed = || Some(context.offerings.resolve_class(old, None).ok()?.broker_name());
    let broker = progress.target.as_ref().map(|target| target.broker_name.as_str()).or_else(listed);
    if broker != Some(&instance.spec.broker_name) {
        let broker = quoted(broker.unwrap_or(&old.spec.broker_name));
        found.forbidden(
            "spec.brokerName",
            format!("cannot change once broker {broker} has been called; order a new instance"),
        );
    }
}

fn label_refs(instance: &mut Instance) {
    let wanted = names::instance_labels(instance);
    if let Some(labels) = &mut instance.metadata.labels {
        labels.retain(|key, _| {
            Scope::BOTH.iter().all(|scope| key != names::class_label(*scope) && key != names::plan_label(*scope))
        });
    }
    if !wanted.is_empty() {
        instance.metadata.labels.get_or_insert_default().extend(wanted);
    }
}

fn field(choice: Choice) -> String {
    format!("spec.{}", choice.field)
}
