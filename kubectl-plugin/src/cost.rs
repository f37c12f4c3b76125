//! What a plan costs, by the broker specification's convention for `metadata.costs`.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::Value;

/// Amounts by currency. Currencies are never converted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Money(pub BTreeMap<String, f64>);

impl Money {
    pub fn add(&mut self, other: &Self, times: f64) {
        for (currency, amount) in &other.0 {
            let sum = self.0.entry(currency.clone()).or_default();
            // Rounded to a millionth, so that 0.1 + 0.2 is written as 0.3.
            *sum = ((*sum + amount * times) * 1e6).round() / 1e6;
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

pub struct Cost {
    amount: Money,
    unit: String,
}

impl Cost {
    /// A plan's `metadata.costs`. Entries of another form are left out.
    pub fn all(costs: &Value) -> Vec<Self> {
        let read = |cost: &Value| {
            let amounts = cost["amount"].as_object()?.iter().filter_map(|(currency, amount)| {
                let amount = amount.as_f64().or_else(|| amount.as_str()?.parse().ok())?;
                amount.is_finite().then(|| (currency.to_uppercase(), amount))
            });
            let amount = Money(amounts.collect());
            (!amount.0.is_empty()).then(|| Self { amount, unit: cost["unit"].as_str().unwrap_or_default().to_owned() })
        };
        costs.as_array().into_iter().flatten().filter_map(read).collect()
    }

    /// The period that it recurs in, and how many of those make a month of 730 hours.
    fn period(&self) -> Option<(&'static str, f64)> {
        match self.unit.trim().to_lowercase().trim_start_matches("per ") {
            "hourly" | "hour" => Some(("hour", 730.0)),
            "daily" | "day" => Some(("day", 730.0 / 24.0)),
            "weekly" | "week" => Some(("week", 730.0 / 168.0)),
            "monthly" | "month" => Some(("month", 1.0)),
            "yearly" | "year" | "annual" | "annually" => Some(("year", 1.0 / 12.0)),
            _ => None,
        }
    }

    /// What recurs, as a month's worth. One-off and metered costs are not in it.
    pub fn monthly(costs: &[Self]) -> Option<Money> {
        let mut total = None::<Money>;
        for (cost, (_, times)) in costs.iter().filter_map(|cost| Some((cost, cost.period()?))) {
            total.get_or_insert_default().add(&cost.amount, times);
        }
        total
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.period() {
            Some((period, _)) => write!(f, "{}/{period}", self.amount),
            None if self.unit.is_empty() => write!(f, "{}", self.amount),
            None => write!(f, "{} ({})", self.amount, self.unit),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_month_holds_what_recurs_and_nothing_else() {
        let costs = Cost::all(&json!([
            {"amount": {"usd": 99}, "unit": "MONTHLY"},
            {"amount": {"USD": 0.015}, "unit": "Hourly"},
            {"amount": {"usd": 100}, "unit": "SETUP FEE"},
            {"amount": "a lot"},
        ]));
        let shown: Vec<_> = costs.iter().map(Cost::to_string).collect();
        assert_eq!(shown, ["99.00 USD/month", "0.015 USD/hour", "100.00 USD (SETUP FEE)"]);
        assert_eq!(Cost::monthly(&costs).unwrap().to_string(), "109.95 USD");
        assert_eq!(Cost::monthly(&costs[2..]), None);
    }
}
