//! Costs that have no monthly sum.

use super::*;

#[tokio::test]
async fn a_cost_with_no_monthly_sum_is_shown_and_is_never_free() {
    let desk = Desk::unregistered("costs").await;
    let metered = json!({"amount": {"usd": 0.03}, "unit": "PER GB PER MONTH"});
    let plans = [
        ("metered", json!([metered]), "0.03 USD (PER GB PER MONTH)"),
        ("mixed", json!([{"amount": {"usd": 5}, "unit": "MONTHLY"}, metered]), "0.03 USD (PER GB PER MONTH)"),
        ("worded", json!([{"amount": {"usd": "ask sales"}, "unit": "MONTHLY"}]), "ask sales"),
        ("shapeless", json!("ten dollars"), "ten dollars"),
    ];
    let mut storage = service("storage", &plans.each_ref().map(|(name, ..)| *name));
    for (plan, (_, costs, _)) in storage["plans"].as_array_mut().unwrap().iter_mut().zip(&plans) {
        (plan["free"], plan["metadata"]) = (true.into(), json!({"costs": costs}));
    }
    desk.broker.edit_catalog(|catalog| catalog["services"].as_array_mut().unwrap().push(storage));
    desk.register().await;
    for (name, ..) in &plans {
        let order = format!("provision {name} --class storage --plan {name}");
        catalog_tests::eventually("admission knows the plan", || async { desk.ns.catalog(&*order).await.success() })
            .await;
        desk.ns.wait_ready(&format!("serviceinstance/{name}")).await;
    }

    for command in ["usage", "usage -o csv", "marketplace --search storage -o wide", "describe class storage"] {
        let shown = desk.ns.catalog(command).await.ok();
        for (name, _, cost) in &plans {
            let row = shown.lines().find(|line| line.contains(name)).unwrap_or_default();
            assert!(row.contains(cost) && !row.contains("free"), "{command}, plan {name}:\n{shown}");
        }
    }
    let usage: Value = serde_json::from_str(&desk.ns.catalog("usage -o json").await.ok()).unwrap();
    assert!(usage["items"].as_array().unwrap().iter().all(|group| group["free"] == false), "{usage}");
    assert_eq!(json!([usage["monthlyCost"], usage["unpriced"], usage["partlyPriced"]]), json!([{"USD": 5.0}, 3, 1]));
    assert_eq!(usage["items"][0]["otherCosts"], json!([plans[0].2]));
    let offers = desk.ns.catalog("marketplace --search storage -o json").await.ok();
    assert_eq!(serde_json::from_str::<Value>(&offers).unwrap()[0]["prices"]["metered"], plans[0].2);
}
