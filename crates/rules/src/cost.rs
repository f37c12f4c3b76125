//! What a plan costs, by the broker specification's convention for `metadata.costs`.

use std::{collections::BTreeMap, fmt};

use catalog_api::{JsonObject, Plan, RawObject};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::wording::printable;

/// Amounts by currency. Currencies are never converted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Money(pub BTreeMap<String, f64>);

impl Money {
    pub fn of(currency: &str, amount: f64) -> Self {
        let mut rounded = Self::default();
        rounded.add(&Self([(currency.to_uppercase(), amount)].into()), 1.0);
        rounded
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        for (currency, amount) in &other.0 {
            let sum = self.0.entry(currency.clone()).or_default();
            // Rounded to a millionth, so that 0.1 + 0.2 is written as 0.3. Adding zero turns -0 into 0.
            *sum = ((*sum + amount * times) * 1e6).round() / 1e6 + 0.0;
        }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let amounts = self.0.iter().map(|(currency, amount)| {
            let cents = format!("{amount:.2}");
            if cents.parse() == Ok(*amount) { format!("{cents} {currency}") } else { format!("{amount} {currency}") }
        });
        f.write_str(&amounts.collect::<Vec<_>>().join(" / "))
    }
}

/// Where brokers put prices in a plan's metadata. Only the first is the specification's. The rest of the metadata can be
/// large, and is skipped without being parsed.
#[derive(Default, Deserialize)]
struct Stated<'a> {
    #[serde(borrow)]
    costs: Option<&'a RawValue>,
    cost: Option<&'a RawValue>,
    prices: Option<&'a RawValue>,
    price: Option<&'a RawValue>,
    pricing: Option<&'a RawValue>,
}

/// A longer list of costs is not read. Real ones take about a hundred bytes.
const MAX_STATED_BYTES: usize = 4 << 10;
/// A larger amount is no real price, and sums of such amounts could overflow.
const MAX_AMOUNT: f64 = 1e15;
const MAX_TEXT_LENGTH: usize = 80;

pub enum Cost {
    Priced {
        amount: Money,
        unit: String,
    },
    /// An entry that does not follow the convention, as the broker wrote it.
    Unreadable(String),
}

impl Cost {
    /// Every cost that a plan's metadata states, in whatever form.
    fn all(metadata: &RawObject) -> Vec<Self> {
        let Stated { costs, cost, prices, price, pricing } = serde_json::from_str(metadata.text()).unwrap_or_default();
        [costs, cost, prices, price, pricing].into_iter().flatten().flat_map(|it| Self::read_list(it.get())).collect()
    }

    /// `text` is a list of entries, or one entry.
    fn read_list(text: &str) -> Vec<Self> {
        if text.len() > MAX_STATED_BYTES {
            return vec![Self::Unreadable(format!("the prices take more than {} KiB", MAX_STATED_BYTES >> 10))];
        }
        let stated: Value = serde_json::from_str(text).unwrap_or_default();
        let entries = stated.as_array().map_or(std::slice::from_ref(&stated), Vec::as_slice).iter();
        let is_blank = |entry: &Value| {
            entry.is_null() || entry.as_str() == Some("") || entry.as_object().is_some_and(|entry| entry.is_empty())
        };
        entries.filter(|entry| !is_blank(entry)).flat_map(Self::read).collect()
    }

    /// An entry with some amounts that cannot be read gives both a price and its own text.
    fn read(entry: &Value) -> Vec<Self> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let stated = entry["amount"].as_object();
        let amounts = stated.into_iter().flatten().filter_map(|(currency, amount)| {
            let amount = amount.as_f64().or_else(|| amount.as_str()?.trim().parse().ok())?;
            (0.0..=MAX_AMOUNT).contains(&amount).then(|| (currency.to_uppercase(), amount))
        });
        let amount = Money(amounts.collect());
        let is_complete = stated.is_some_and(|stated| !stated.is_empty() && stated.len() == amount.0.len());
        let unit = if entry["unit"].is_null() { String::new() } else { text(&entry["unit"]) };
        let priced = (!amount.0.is_empty()).then_some(Self::Priced { amount, unit });
        let unreadable = (!is_complete).then(|| Self::Unreadable(printable(&text(entry), MAX_TEXT_LENGTH)));
        priced.into_iter().chain(unreadable).collect()
    }

    /// The billing period, and how many such periods make a month of 730 hours.
    fn period(&self) -> Option<(&'static str, f64)> {
        let Self::Priced { unit, .. } = self else { return None };
        match unit.trim().to_lowercase().trim_start_matches("per ") {
            "hourly" | "hour" => Some(("hour", 730.0)),
            "daily" | "day" => Some(("day", 730.0 / 24.0)),
            "weekly" | "week" => Some(("week", 730.0 / 168.0)),
            "monthly" | "month" => Some(("month", 1.0)),
            "yearly" | "year" | "annual" | "annually" => Some(("year", 1.0 / 12.0)),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Priced { amount, .. } if amount.0.values().all(|amount| *amount == 0.0))
    }

    /// The sum of the recurring costs for one month. [`Self::not_monthly`] returns the other costs.
    pub fn monthly(costs: &[Self]) -> Option<Money> {
        let mut total = None::<Money>;
        for cost in costs {
            if let (Self::Priced { amount, .. }, Some((_, times))) = (cost, cost.period()) {
                total.get_or_insert_default().add(amount, times);
            }
        }
        total
    }

    /// The one-off, metered and unreadable costs, other than those of zero.
    pub fn not_monthly(costs: &[Self]) -> impl Iterator<Item = &Self> {
        costs.iter().filter(|cost| cost.period().is_none() && !cost.is_zero())
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.period()) {
            (Self::Unreadable(text), _) => write!(f, "unknown ({text})"),
            (Self::Priced { amount, .. }, Some((period, _))) => write!(f, "{amount}/{period}"),
            (Self::Priced { amount, unit }, None) if unit.is_empty() => write!(f, "{amount}"),
            (Self::Priced { amount, unit }, None) => write!(f, "{amount} ({unit})"),
        }
    }
}

pub fn costs(plan: &Plan) -> Vec<Cost> {
    plan.spec.external_metadata.as_ref().map(Cost::all).unwrap_or_default()
}

/// A plan's metadata with nothing but its monthly cost.
pub fn monthly_cost_as_metadata(plan: &Plan) -> JsonObject {
    let entry = |amount: Money| ("costs".to_owned(), json!([{"amount": amount, "unit": "MONTHLY"}]));
    Cost::monthly(&costs(plan)).map(entry).into_iter().collect()
}

/// `spec.free` is true when a broker does not set it, so a stated cost overrules it.
pub fn is_free(plan: &Plan) -> bool {
    plan.spec.free && costs(plan).iter().all(Cost::is_zero)
}

/// The plan's costs as text, or `free` or `paid` if it lists none. A paid plan that lists only zeros is marked as paid.
pub fn price(plan: &Plan) -> String {
    let costs = costs(plan);
    let listed = Vec::from_iter(costs.iter().map(Cost::to_string)).join(" + ");
    match (&costs[..], plan.spec.free) {
        ([], true) => "free".into(),
        ([], false) => "paid".into(),
        (_, false) if costs.iter().all(Cost::is_zero) => format!("paid (listed as {listed})"),
        _ => listed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(metadata: Value) -> Vec<Cost> {
        Cost::all(&serde_json::from_value(metadata).unwrap())
    }

    #[test]
    fn a_month_holds_what_recurs_and_nothing_else() {
        let costs = costs(json!({"costs": [
            {"amount": {"usd": 99}, "unit": "MONTHLY"},
            {"amount": {"USD": 0.015}, "unit": "Hourly"},
            {"amount": {"usd": 100}, "unit": "SETUP FEE"},
        ]}));
        let shown: Vec<_> = costs.iter().map(Cost::to_string).collect();
        assert_eq!(shown, ["99.00 USD/month", "0.015 USD/hour", "100.00 USD (SETUP FEE)"]);
        assert_eq!(Cost::monthly(&costs).unwrap().to_string(), "109.95 USD");
        assert_eq!(Cost::monthly(&costs[2..]), None);
    }

    #[test]
    fn no_cost_outside_the_monthly_sum_is_dropped() {
        let monthly = |amount| json!({"costs": [{"amount": amount, "unit": "MONTHLY"}]});
        for (metadata, words) in [
            (json!({"costs": {"amount": {"usd": 1}, "unit": 30}}), "1.00 USD (30)"),
            (json!({"costs": [5]}), "unknown (5)"),
            (json!({"price": "$5"}), "unknown ($5)"),
            (monthly(json!(5)), r#""amount":5"#),
            (monthly(json!({})), r#""amount":{}"#),
            (monthly(json!({"usd": 1, "eur": "1,50"})), "1,50"),
            (monthly(json!({"usd": 1, "USD": 2})), r#""USD":2"#),
            (monthly(json!({"usd": -1})), "-1"),
            (monthly(json!({"usd": "NaN"})), "NaN"),
            (monthly(json!({"usd": 1e308})), "308"),
            (monthly((0..90_000).map(|number| (format!("c{number}"), 1)).collect()), "more than 4 KiB"),
        ] {
            let rest = Vec::from_iter(Cost::not_monthly(&costs(metadata.clone())).map(Cost::to_string));
            assert!(rest.len() == 1 && rest[0].contains(words), "{metadata}: {rest:?}");
        }
        assert!(costs(json!({"costs": [null, {}], "cost": ""})).is_empty());
    }
}
