use catalog_api::{BrokerSpec, ClassSpec, Instance, LabelSelector, PlanSpec, Target, keys, names};
use serde_json::{Value, json};

use super::*;
use crate::access::Labels;

/// Lists class "db" (id "DB") of a broker with these plans, whose ids are their names in upper case.
pub(crate) fn list(offerings: &mut Offerings, namespace: Option<&str>, broker: &str, plans: &[&str]) {
    let taken = offerings.class(namespace, &names::object_name("DB")).is_some();
    let name = |id: &str| if taken { names::broker_qualified(id, broker) } else { names::object_name(id) };
    offerings.insert_broker(Broker::new(broker, namespace, BrokerSpec::default()));
    let spec = ClassSpec {
        external_name: "db".into(),
        external_id: "DB".into(),
        bindable: true,
        plan_updatable: true,
        plan_count: Some(plans.len() as i64),
        ..ClassSpec::default()
    };
    let mut class = Class::new(&name("DB"), namespace, spec);
    class.set_broker_name(broker);
    for plan in plans {
        let spec =
            PlanSpec { external_name: plan.to_string(), external_id: plan.to_uppercase(), ..PlanSpec::default() };
        let mut plan = Plan::new(&name(&spec.external_id), namespace, spec);
        plan.set_broker_name(broker);
        plan.set_class_name(class.name());
        offerings.insert_plan(plan);
    }
    offerings.insert_class(class);
}

pub(crate) fn listed(plans: &[&str]) -> Offerings {
    let mut offerings = Offerings::default();
    list(&mut offerings, None, "east", plans);
    offerings
}

pub(crate) fn edit_plan(offerings: &mut Offerings, name: &str, edit: impl FnOnce(&mut Plan)) {
    let mut plan = Plan::clone(offerings.plan(None, &names::object_name(&name.to_uppercase())).unwrap());
    edit(&mut plan);
    offerings.insert_plan(plan);
}

fn only_gold() -> Option<LabelSelector> {
    Some(LabelSelector { match_labels: Some(Labels::from([("tier".into(), "gold".into())])), ..Default::default() })
}

fn instance(spec: Value) -> Instance {
    Instance::new("orders", Some("shop"), serde_json::from_value(spec).unwrap())
}

fn by_name(plan: &str) -> Instance {
    instance(json!({"clusterServiceClassExternalName": "db", "clusterServicePlanExternalName": plan}))
}

/// `broker/plan`, or the refusal.
fn order(offerings: &Offerings, instance: &Instance) -> String {
    let labels = Some(&Labels::new());
    let offer = offerings
        .resolve(instance, labels)
        .and_then(|offer| offerings.check_order(instance, &offer, labels).map(|()| offer));
    offer.map_or_else(
        |why| why.to_string(),
        |offer| format!("{}/{}", offer.plan.broker_name(), offer.plan.spec.external_name),
    )
}

#[test]
fn every_style_and_scope_resolves_and_gets_its_default_plan_in_kind() {
    let mut offerings = listed(&["small"]);
    list(&mut offerings, Some("shop"), "own", &["small"]);
    list(&mut offerings, Some("elsewhere"), "other", &["small"]);
    for (prefix, broker) in [("clusterService", "east"), ("service", "own")] {
        for (style, class, plan) in [
            ("ExternalName", "db".into(), "small".into()),
            ("ExternalID", "DB".into(), "SMALL".into()),
            ("Name", names::object_name("DB"), names::object_name("SMALL")),
        ] {
            let mut instance = instance(json!({ format!("{prefix}Class{style}"): class }));
            offerings.resolve(&instance, None).unwrap().write_into(&mut instance);
            assert_eq!(json!(instance.spec)[format!("{prefix}Plan{style}")], plan);
            assert_eq!((instance.spec.broker_name.as_str(), instance.metadata.labels.unwrap().len()), (broker, 2));
        }
    }
}

#[test]
fn the_default_plan_is_among_those_that_the_namespace_may_order() {
    let mut offerings = listed(&["large", "medium", "small"]);
    assert!(order(&offerings, &by_name("")).contains(r#"choose from "large", "medium", "small""#));
    edit_plan(&mut offerings, "large", |plan| {
        plan.metadata.annotations = Some([(keys::DEFAULT_PLAN.into(), "true".into())].into())
    });
    assert_eq!(order(&offerings, &by_name("")), "east/large");
    edit_plan(&mut offerings, "large", |plan| plan.spec.namespace_selector = only_gold());
    assert_eq!(
        order(&offerings, &by_name("large")),
        r#"this namespace may not order plan "large"; choose from "medium", "small""#
    );
    edit_plan(&mut offerings, "medium", |plan| plan.spec.namespace_selector = only_gold());
    assert_eq!(order(&offerings, &by_name("")), "east/small");
}

#[test]
fn a_plan_is_unknown_only_once_all_have_arrived() {
    let mut offerings = listed(&["large", "small"]);
    let expected = r#"class "db" has no plan "smal" (did you mean "small"?); choose from "large", "small""#;
    assert_eq!(order(&offerings, &by_name("smal")), expected);
    offerings.remove_plan(None, &names::object_name("SMALL"));
    for plan in ["small", ""] {
        assert!(offerings.resolve(&by_name(plan), None).unwrap_err().is_pending());
    }
}

#[test]
fn two_brokers_need_a_name_unless_only_one_is_open() {
    let mut offerings = listed(&["small"]);
    list(&mut offerings, None, "west", &["small"]);
    let mut instance = by_name("small");
    assert_eq!(
        order(&offerings, &instance),
        r#"several brokers offer class "db"; set spec.brokerName to one of "east", "west""#
    );
    instance.spec.broker_name = "west".into();
    assert_eq!(order(&offerings, &instance), "west/small");
    offerings.insert_broker(Broker::new(
        "east",
        None,
        BrokerSpec { namespace_selector: only_gold(), ..Default::default() },
    ));
    assert_eq!(order(&offerings, &by_name("small")), "west/small");
}

#[test]
fn an_instance_keeps_its_broker_whoever_holds_the_object_names() {
    let cluster = |brokers: &[&str]| {
        let mut offerings = Offerings::default();
        brokers.iter().for_each(|broker| list(&mut offerings, None, broker, &["small"]));
        offerings
    };
    for broker in ["east", "west"] {
        let mut stored = instance(json!({"clusterServiceClassName": names::object_name("DB"), "brokerName": broker}));
        cluster(&["east", "west"]).resolve(&stored, None).unwrap().write_into(&mut stored);
        assert_eq!(order(&cluster(&["west", "east"]), &stored), format!("{broker}/small"));
        assert!(cluster(&["north"]).resolve(&stored, None).unwrap_err().is_pending());
    }
}

#[test]
fn a_ref_outlives_a_rename_and_a_namesake_is_not_the_service_that_was_called() {
    let mut offerings = listed(&["small"]);
    let mut stored = by_name("small");
    offerings.resolve(&stored, None).unwrap().write_into(&mut stored);
    edit_plan(&mut offerings, "small", |plan| plan.spec.external_name = "tiny".into());
    assert_eq!(order(&offerings, &stored), "east/tiny");
    assert!(order(&offerings, &by_name("small")).contains("has no plan"));

    let mut called = by_name("tiny");
    called.status.progress.target =
        Some(Target { broker_name: "east".into(), service_id: "OLD".into(), ..Default::default() });
    assert!(offerings.resolve(&called, None).is_err());
}

#[test]
fn a_move_needs_an_updatable_origin_and_a_live_destination() {
    let mut offerings = listed(&["fixed", "old", "small"]);
    edit_plan(&mut offerings, "fixed", |plan| plan.spec.plan_updatable = Some(false));
    edit_plan(&mut offerings, "old", |plan| plan.status.removed_from_broker_catalog = true);
    for (from, to, allowed) in [
        ("SMALL", "fixed", true),
        ("FIXED", "small", false),
        ("FIXED", "fixed", true),
        ("SMALL", "old", false),
        ("OLD", "old", true),
        ("OLD", "small", true),
    ] {
        let offer = offerings.resolve(&by_name(to), None).unwrap();
        assert_eq!(offerings.check_plan_change(&by_name(to), from, &offer, None).is_ok(), allowed, "{from} to {to}");
    }
}
