//! The fields with which an instance's owner shares it, and what they mean for a binding from another namespace.

use catalog_api::{Binding, Instance, InstanceSpec, LabelSelector, RawObject};
use kube::core::{Expression, Selector};

use super::plan_checks::exists_already;
use super::{Context, Verdict, fields};
use crate::parameters::{Parameters, Purpose};
use crate::schema::Quote;
use crate::wording::{printable, quoted};
use crate::{Findings, access};

/// The controller keeps these parameters in memory.
const MAX_FIXED_PARAMETERS_BYTES: usize = 4 << 10;
const FIXED_PARAMETERS: &str = "spec.sharedBindingParameters";

pub(super) fn check_instance(instance: &Instance, old: Option<&Instance>, context: &Context, verdict: &mut Verdict) {
    verdict.check_changes(&instance.spec, old.map(|old| &old.spec), |spec| check_fields(spec, context));
    let (spec, was) = (&instance.spec, old.map(|old| &old.spec));
    let offer = || context.offerings.resolve(instance, context.namespace_labels).ok();

    let shared_before = was.and_then(|was| was.shared_with.as_ref());
    if spec.shared_with.as_ref().is_some_and(|new| shared_before.is_none_or(|old| may_select_more(new, old)))
        && let Some(why) = offer().and_then(|offer| access::why_not_shareable(&offer.class))
    {
        match old.is_none() && exists_already(instance) {
            true => verdict.findings.warn("spec.sharedWith", why),
            false => verdict.findings.forbidden("spec.sharedWith", why),
        }
    }
    let fixed = spec.shared_binding_parameters.as_ref();
    if let Some(fixed) = fixed.filter(|_| was.is_none_or(|was| was.shared_binding_parameters.as_ref() != fixed))
        && let Some(offer) = offer().filter(|_| verdict.findings.errors.is_empty())
    {
        let parameters = Parameters::without_sources(&Default::default(), Some(fixed), &[]);
        for mut error in parameters.check(context.schemas, &offer.plan, Purpose::Bind, Quote::Values).errors {
            error.field = error.field.replacen("spec.parameters", FIXED_PARAMETERS, 1);
            verdict.findings.errors.push(error);
        }
        if old.is_some_and(|old| !old.status.shared_bindings.is_empty()) {
            verdict.findings.warn(FIXED_PARAMETERS, "existing bindings keep their credentials until they are rotated");
        }
    }
}

fn check_fields(spec: &InstanceSpec, context: &Context) -> Findings {
    let mut found = Findings::default();
    fields::selector(&mut found, "spec.sharedWith", spec.shared_with.as_ref());
    if spec.shared_with.as_ref().is_some_and(|selector| {
        selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() == 0
    }) {
        found.warn(
            "spec.sharedWith",
            "an empty selector lets every namespace bind; remove the field to share with none",
        );
    }
    // A misspelt namespace shares with nobody today, and with whoever creates that namespace later.
    let named = spec.shared_with.iter().flat_map(access::named_namespaces);
    for name in named.filter(|name| !(context.has_namespace)(name)).take(10) {
        let message = format!("there is no namespace {}; whoever creates it can bind to this instance", quoted(name));
        found.warn("spec.sharedWith", message);
    }
    match &spec.shared_binding_parameters {
        Some(fixed) if fixed.text().len() > MAX_FIXED_PARAMETERS_BYTES => {
            found.invalid(FIXED_PARAMETERS, format!("must be at most {} KiB", MAX_FIXED_PARAMETERS_BYTES >> 10));
        }
        fixed => fields::free_form(&mut found, FIXED_PARAMETERS, fixed.as_ref()),
    }
    found
}

/// False only if each term of `old` follows from a term of `new`, as when a namespace is taken off a list.
fn may_select_more(new: &LabelSelector, old: &LabelSelector) -> bool {
    let terms = |selector: &LabelSelector| {
        let as_set = |term| match term {
            Expression::Equal(key, value) => Expression::In(key, [value].into()),
            other => other,
        };
        Some(Vec::from_iter(Selector::try_from(selector.clone()).ok()?.into_iter().map(as_set)))
    };
    let implies = |new: &Expression, old: &Expression| match (new, old) {
        (Expression::In(key, fewer), Expression::In(same, more)) => key == same && fewer.is_subset(more),
        (Expression::NotIn(key, more), Expression::NotIn(same, fewer)) => key == same && fewer.is_subset(more),
        _ => new == old,
    };
    let is_narrower = |(new, old): (Vec<_>, Vec<_>)| old.iter().all(|old| new.iter().any(|new| implies(new, old)));
    new != old && !terms(new).zip(terms(old)).is_some_and(is_narrower)
}

/// A binding may repeat what the owner has fixed, so that its manifest stays valid when the owner starts to.
pub(super) fn check_binding_parameters(binding: &Binding, fixed: &RawObject) -> Findings {
    let (mut found, values) = (Findings::default(), fixed.parse());
    let message = format!(
        "the instance's owner has fixed the parameters of bindings from other namespaces to {}; leave this field out",
        printable(fixed.text(), 200)
    );
    let own = binding.spec.parameters.as_ref().map(RawObject::parse).unwrap_or_default();
    if own.iter().any(|(key, value)| values.get(key) != Some(value)) {
        found.forbidden("spec.parameters", &message);
    }
    if !binding.spec.parameters_from.is_empty() {
        found.forbidden("spec.parametersFrom", &message);
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_selector_that_is_sure_to_select_less_is_no_new_share() {
        let term = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]});
        let selector = |value: &Value| serde_json::from_value(value.clone()).unwrap();
        for (new, old, is_new_share) in [
            (term("In", &["a"]), term("In", &["a", "b"]), false),
            (json!({"matchLabels": {"k": "a"}}), term("In", &["a", "b"]), false),
            (term("NotIn", &["a", "b"]), term("NotIn", &["a"]), false),
            (json!({"matchLabels": {"k": "a", "l": "b"}}), json!({"matchLabels": {"k": "a"}}), false),
            (term("In", &["a"]), json!({}), false),
            (term("In", &["a", "c"]), term("In", &["a", "b"]), true),
            (term("NotIn", &["a"]), term("NotIn", &["a", "b"]), true),
            (json!({}), term("In", &["a"]), true),
            (term("In", &["a"]), term("Resembles", &["a"]), true),
        ] {
            assert_eq!(may_select_more(&selector(&new), &selector(&old)), is_new_share, "{old} to {new}");
        }
    }
}
