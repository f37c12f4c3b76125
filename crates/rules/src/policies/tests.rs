use serde_json::{Value, json};

use super::*;

fn policies(specs: &[Value]) -> NamespacePolicies {
    let policy =
        |(spec, n): (&Value, u8)| Policy::new(&format!("p{n}"), None, serde_json::from_value(spec.clone()).unwrap());
    let all: Policies = specs.iter().zip(1..).map(policy).collect();
    all.of_namespace(Some(&Labels::from([("env".into(), "dev".into())])))
}

fn plan(name: &str) -> PricedPlan {
    let usd = [("small", 0.1), ("medium", 100.0), ("large", 400.0)].into_iter().find(|(plan, _)| *plan == name);
    let costs = Vec::from_iter(usd.map(|(_, amount)| json!({"amount": {"usd": amount}, "unit": "MONTHLY"})));
    let spec = serde_json::from_value(json!({"free": name == "free", "externalMetadata": {"costs": costs}})).unwrap();
    PricedPlan { name: PlanName::new("db", name), listed: Some(Arc::new(catalog_api::Plan::new(name, None, spec))) }
}

/// Each word is an instance, and `a>b` is one that moves from plan a to plan b.
fn holdings(text: &str) -> Vec<Holding> {
    let holding = |(word, n): (&str, u8)| Holding {
        instance: format!("i{n}"),
        plans: word.split('>').map(plan).collect(),
        is_deleting: false,
    };
    text.split_whitespace().zip(1..).map(holding).collect()
}

#[test]
fn a_limit_refuses_only_what_adds_to_it() {
    let two_large = json!({"plans": [{"class": "db", "plan": "large"}], "maxInstances": 2});
    let cost = |usd: f64| json!({"maxMonthlyCost": {"USD": usd}});
    for (spec, others, own, wanted, fits) in [
        (&two_large, "large small", "", "large", true),
        (&two_large, "large large", "", "large", false),
        (&two_large, "large large", "", "small", true),
        (&two_large, "large large", "small", "large", false),
        (&two_large, "large small>large", "", "large", false),
        (&two_large, "large large>small", "", "large", false),
        (&two_large, "large large large", "large", "large", true),
        (&json!({"maxInstances": 0}), "", "", "free", false),
        (&json!({"maxInstances": 1}), "small small", "small", "large", true),
        (&json!({"plans": [{"class": "queue"}], "maxInstances": 0}), "", "", "large", true),
        (&json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}, "maxInstances": 0}), "", "", "large", true),
        (&cost(500.0), "medium", "", "large", true),
        (&cost(500.0), "large", "", "large", false),
        (&cost(500.0), "large", "medium", "large", false),
        (&cost(500.0), "medium>large", "", "medium", true),
        (&cost(500.0), "large large", "large", "medium", true),
        (&cost(500.0), "large large", "", "free", true),
        (&cost(0.3), "small small", "", "small", true),
        (&json!({"maxMonthlyCost": {"eur": 1}}), "", "", "large", true),
    ] {
        let own: Vec<_> = own.split_whitespace().map(plan).collect();
        let checked = policies(std::slice::from_ref(spec)).check_limits(&plan(wanted), &own, &holdings(others));
        assert_eq!(checked.is_ok(), fits, "{spec}: {others} | {own:?} -> {wanted}: {checked:?}");
    }
}

#[test]
fn no_sequence_of_admitted_orders_and_plan_changes_passes_a_limit() {
    let rules = policies(&[
        json!({"maxMonthlyCost": {"usd": 900}}),
        json!({"plans": [{"class": "db", "plan": "medium"}], "maxInstances": 2}),
    ]);
    let (mut dice, mut refused) = (fastrand::Rng::with_seed(20), 0);
    let mut slots: Vec<Vec<PricedPlan>> = vec![Vec::new(); 8];
    for _ in 0..20_000 {
        let mut own = slots.swap_remove(dice.usize(..slots.len()));
        let others =
            slots.iter().map(|plans| Holding { instance: "i".into(), plans: plans[..].into(), is_deleting: false });
        let wanted = plan(["free", "medium", "large"][dice.usize(..3)]);
        if own.len() == 2 || dice.u8(..4) == 0 {
            // A change ends either way, or the instance is deleted.
            own.truncate(own.len().saturating_sub(usize::from(dice.bool())));
            own.drain(..own.len().saturating_sub(1));
        } else if rules.check_limits(&wanted, &own, &Vec::from_iter(others)).is_ok() {
            own.push(wanted);
        } else {
            refused += 1;
        }
        slots.push(own);
        let has = |plans: &[PricedPlan], name: &str| plans.iter().any(|plan| plan.name.plan == name);
        let worst = |plans: &Vec<_>| if has(plans, "large") { 400 } else { 100 * usize::from(has(plans, "medium")) };
        assert!(slots.iter().map(worst).sum::<usize>() <= 900);
        assert!(slots.iter().filter(|plans| has(plans, "medium")).count() <= 2);
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn of_several_policies_the_strictest_counts() {
    let rules = policies(&[
        json!({"deletionDelay": "1h", "deprecated": {"message": "no deadline"}}),
        json!({"deletionDelay": "72h", "requireApproval": true, "deprecated": {"deadline": "2027-06-01"}}),
        json!({"plans": [{"class": "db", "plan": "large"}], "deletionDelay": "99h", "requireApproval": true}),
    ]);
    let small = PlanName::new("db", "small");
    assert_eq!(rules.deletion_delay(&small), Some(GoDuration("72h".into())));
    assert_eq!(rules.requiring_approval(&PlanName::new("db", "large")), ["p2", "p3"]);
    let deprecated = rules.deprecation(&small).unwrap();
    assert!(!deprecated.is_past_deadline("2027-06-01T23:59:59Z".parse().unwrap()));
    assert!(deprecated.is_past_deadline("2027-06-02T00:00:00Z".parse().unwrap()));

    let unlisted = PlanName { class: None, plan: "large".into() };
    assert_eq!(rules.deletion_delay(&unlisted), Some(GoDuration("99h".into())));
}

#[test]
fn a_paid_plan_with_no_price_is_warned_of() {
    let rules = policies(&[json!({"maxMonthlyCost": {"usd": 1}})]);
    assert_eq!(["free", "large", "unlisted"].map(|name| rules.unpriced(&plan(name)).len()), [0, 0, 1]);
}
