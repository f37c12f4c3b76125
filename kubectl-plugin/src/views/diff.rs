//! The text of `diff`. Changed values begin with `-` and `+`, so a code block of the type `diff` colors them.

use std::collections::BTreeMap;

use catalog_rules::cost::Money;

use super::difference;
use crate::{
    diff::{Action, Item, Report},
    terminal::{Color, Page},
};

pub fn page(report: &Report) -> Page {
    let mut page = Page::default();
    for item in report.items.iter().filter(|item| item.action != Action::None || !item.warnings.is_empty()) {
        page.gap();
        page.append(item_page(item));
    }
    let mut counts = BTreeMap::<_, usize>::new();
    report.items.iter().for_each(|item| *counts.entry(item.action).or_default() += 1);
    let count = |(action, count): (&Action, &usize)| match action {
        Action::None => format!("{count} with no call"),
        Action::Blocked | Action::Refused | Action::Unknown => format!("{count} {action}"),
        _ => format!("{count} to {action}"),
    };
    let summary = match counts.keys().all(|action| *action == Action::None) {
        true => "No broker would be called.".into(),
        false => format!("{}.", Vec::from_iter(counts.iter().map(count)).join(", ")),
    };
    let cost = cost_change(&report.monthly_cost_change).map(|change| format!(" Monthly cost: {change}."));
    page.gap();
    page.line(Color::Bold.of(summary + &cost.unwrap_or_default()));
    page
}

fn item_page(item: &Item) -> Page {
    let calls = || item.calls.iter().chain(&item.calls_after_approval);
    let mut what = Vec::from_iter(calls().map(|call| call.operation.to_string())).join(", then ");
    let upgrades = |call: &&crate::diff::BrokerCall| call.changes.iter().any(|change| change.field == "version");
    if calls().filter(upgrades).any(|call| call.operation == Action::Update) {
        what += ", with an upgrade";
    }
    if !item.approval_required_by.is_empty() {
        what += &format!(", once it is approved (policy {})", item.approval_required_by.join(", "));
    }
    let what = match item.action {
        Action::None => "no call".into(),
        Action::Blocked | Action::Refused | Action::Unknown => Color::Red.of(item.action.to_string()),
        _ => what.into(),
    };
    let mut page = Page::of_lines([Color::Bold.of(format!("{} {}/{}: ", item.kind, item.namespace, item.name)) + what]);
    for call in calls() {
        for change in &call.changes {
            page.append(difference::of_field(&change.field, change.from.as_ref(), change.to.as_ref()));
        }
        if call.operation == Action::Update && call.changes.is_empty() {
            page.line("  the request is sent again as it is");
        }
    }
    cost_change(&item.monthly_cost_change)
        .into_iter()
        .for_each(|change| page.line(format!("  monthly cost: {change}")));
    item.reasons.iter().for_each(|reason| page.line(Color::Red.of(format!("! {reason}"))));
    item.warnings.iter().for_each(|warning| page.line(Color::Yellow.of(format!("  warning: {warning}"))));
    page
}

fn cost_change(change: &Money) -> Option<String> {
    let changed = change.0.iter().filter(|(_, amount)| **amount != 0.0);
    let signed = changed
        .map(|(currency, amount)| format!("{}{}", if *amount > 0.0 { "+" } else { "" }, Money::of(currency, *amount)));
    Some(Vec::from_iter(signed).join(" / ")).filter(|text| !text.is_empty())
}
