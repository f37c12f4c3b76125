//! Which namespaces may order an offering, and which may bind to an instance.

use std::collections::BTreeMap;

use catalog_api::{Class, Instance, LabelSelector, keys};
use kube::core::{Selector, SelectorExt};

use crate::wording::quoted;

pub type Labels = BTreeMap<String, String>;

/// Whether a `namespaceSelector` lets the namespace order. With no selector, every namespace may.
pub fn allows(selector: Option<&LabelSelector>, namespace: &Labels) -> bool {
    selector.is_none_or(|selector| selects(selector, namespace))
}

/// Whether a binding in `namespace`, which has `labels`, may use the instance.
pub fn is_shared_with(instance: &Instance, namespace: &str, labels: &Labels) -> bool {
    instance.namespace() == Some(namespace) || shares(instance.spec.shared_with.as_ref(), labels)
}

/// Whether a `sharedWith` selects the namespace. With no selector, none is selected.
pub fn shares(shared_with: Option<&LabelSelector>, namespace: &Labels) -> bool {
    shared_with.is_some_and(|selector| selects(selector, namespace))
}

/// Whether instances of the class may be shared: as an admin says, else as the broker says, else yes.
pub fn is_shareable(class: &Class) -> bool {
    let by_broker = || {
        let metadata = class.spec.external_metadata.as_ref().filter(|metadata| metadata.text().contains("shareable"));
        metadata?.parse().get("shareable")?.to_string().trim_matches('"').to_lowercase().parse().ok()
    };
    let by_admin = class.annotation(keys::SHAREABLE).and_then(|value| value.to_lowercase().parse().ok());
    by_admin.or_else(by_broker).unwrap_or(true)
}

pub fn why_not_shareable(class: &Class) -> Option<String> {
    (!is_shareable(class)).then(|| {
        let (class, key) = (quoted(&class.spec.external_name), keys::SHAREABLE);
        format!("class {class} is not shareable; an admin can allow it by annotating the class with {key}=true")
    })
}

/// The namespaces that a selector picks by name.
pub fn named_namespaces(selector: &LabelSelector) -> impl Iterator<Item = &str> {
    const NAME: &str = "kubernetes.io/metadata.name";
    let lists = selector.match_expressions.iter().flatten().filter(|it| it.key == NAME && it.operator == "In");
    let single = selector.match_labels.iter().filter_map(|labels| labels.get(NAME));
    single.chain(lists.flat_map(|list| list.values.iter().flatten())).map(String::as_str)
}

/// An invalid selector matches nothing, so that a typo never grants access.
fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_selector_opens_an_offering_but_shares_no_instance() {
        assert!(allows(None, &Labels::new()));
        assert!(!shares(None, &Labels::new()));
    }

    #[test]
    fn selectors_mean_what_they_do_in_kubernetes() {
        let labels = Labels::from([("tier".into(), "gold".into())]);
        let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {"tier": "gold"}}), true),
            (json!({"matchLabels": {"tier": "gold", "team": "a"}}), false),
            (expression("In", &["gold", "silver"]), true),
            (expression("NotIn", &["gold"]), false),
            (expression("Exists", &[]), true),
            (expression("DoesNotExist", &[]), false),
            (expression("Resembles", &["gold"]), false),
        ] {
            assert_eq!(selects(&serde_json::from_value(selector.clone()).unwrap(), &labels), expected, "{selector}");
        }
    }
}
