//! The annotations with which a user asks for something to be done to an instance: to approve or deny its request, to
//! undelete it, or to end its deletion delay. Each needs a permission of its own.

use catalog_api::{Decision, Instance, SignedDecision, SigningKey, keys, whole_seconds};

use super::external_id::set_annotation;
use super::{Access, Context, Verdict};

pub(super) fn on_admission(
    instance: &mut Instance,
    old: Option<&Instance>,
    context: &Context,
    key: &SigningKey,
    verdict: &mut Verdict,
) {
    if context.is_controller() {
        return;
    }
    // A manifest can neither set these nor, by leaving them out, remove them.
    let [decide, _, delete_now] = [keys::DECIDE, keys::DECISION, keys::DELETE_NOW].map(|name| {
        let stored = old.and_then(|old| old.annotation(name)).filter(|_| name != keys::DECIDE);
        let asked = instance.annotation(name).filter(|asked| Some(*asked) != stored).map(String::from);
        set_annotation(instance, name, stored);
        asked
    });
    let Some(old) = old else { return set_annotation(instance, keys::UNDELETE, None) };

    if let Some(text) = decide.filter(|_| require_approver(old, keys::DECIDE, context, verdict)) {
        match serde_json::from_str::<Decision>(&text) {
            Ok(decision) if decision.reason.chars().count() <= Decision::MAX_REASON_CHARS => {
                let signed =
                    SignedDecision::new(decision, &context.user.username, whole_seconds(context.now), old, key);
                set_annotation(instance, keys::DECISION, serde_json::to_string(&signed).ok().as_deref());
            }
            _ => {
                let message =
                    format!("must be a decision with a reason of at most {} characters", Decision::MAX_REASON_CHARS);
                verdict.findings.invalid(field(keys::DECIDE), message);
            }
        }
    }
    if delete_now.is_some()
        && require_deletion(old, keys::DELETE_NOW, verdict)
        && require_approver(old, keys::DELETE_NOW, context, verdict)
    {
        set_annotation(instance, keys::DELETE_NOW, Some(&old.delete_now_signature(key)));
    }
    if old.is_annotated(keys::UNDELETE) && old.is_deleting() {
        // The controller may have saved the instance already, and would bring it back after its service was deleted.
        set_annotation(instance, keys::UNDELETE, Some("true"));
    } else if instance.is_annotated(keys::UNDELETE) && require_deletion(old, keys::UNDELETE, verdict) {
        let message = "undeleting creates the instance again, and you lack the verb \"create\" on serviceinstances";
        verdict.require_access(Access::to_instance("create", old), field(keys::UNDELETE), message.into());
    }
}

/// A GitOps tool often has every verb, so whoever can commit a manifest could otherwise approve their own order.
fn require_approver(instance: &Instance, annotation: &str, context: &Context, verdict: &mut Verdict) -> bool {
    let verb = keys::APPROVE_VERB;
    let message = format!("you lack the verb \"{verb}\" on serviceinstances; ask the platform team who has it");
    verdict.require_access(Access::to_instance(verb, instance), field(annotation), message);
    let is_from_plugin = context.field_manager == keys::PLUGIN_FIELD_MANAGER;
    if !is_from_plugin {
        verdict.findings.forbidden(field(annotation), "only kubectl catalog sets this; remove it from the manifest");
    }
    is_from_plugin
}

fn require_deletion(instance: &Instance, annotation: &str, verdict: &mut Verdict) -> bool {
    if !instance.is_deleting() {
        verdict.findings.forbidden(field(annotation), "the instance is not being deleted; remove this annotation");
    }
    instance.is_deleting()
}

fn field(annotation: &str) -> String {
    format!("metadata.annotations[{annotation}]")
}
