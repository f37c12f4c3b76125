use anyhow::Result;

use super::table;
use crate::{
    terminal::{
        Color, Page,
        text::{counted, one_line, some_of},
    },
    usage::{Group, Usage},
};

pub fn page(usage: &Usage) -> Page {
    let several_brokers = usage.items.windows(2).any(|pair| pair[0].broker != pair[1].broker);
    let has_other_costs = usage.items.iter().any(|group| !group.other_costs.is_empty());
    let mut page = table(
        &usage.items,
        &[
            (&usage.label.as_deref().unwrap_or("namespace").to_uppercase(), true, &|group| group.owner.name().into()),
            ("CLASS", true, &|group| (&group.class).into()),
            ("PLAN", true, &|group| (&group.plan).into()),
            ("BROKER", several_brokers, &|group| (&group.broker).into()),
            ("INSTANCES", true, &|group| group.instances.to_string().into()),
            ("MONTHLY COST", true, &|group| monthly_cost(group).into()),
            ("OTHER COSTS, EACH", has_other_costs, &|group| group.other_costs.join(" + ").into()),
            ("WITH NO BINDING", true, &|group| Color::Yellow.of(some_of(&group.unbound, 5))),
        ],
    );
    let mut total = format!("Total: {}", counted(usage.instances, "instance"));
    if !usage.monthly_cost.0.is_empty() {
        total += &format!(", {} a month", usage.monthly_cost);
    }
    if usage.unpriced > 0 {
        total += &format!("; the catalog gives no monthly cost for {} of them", usage.unpriced);
    }
    if usage.partly_priced > 0 {
        total += &format!("; the sum leaves out other costs for {} of them", usage.partly_priced);
    }
    page.gap();
    for (value, cost) in &usage.monthly_cost_by_label {
        let label = usage.label.as_deref().unwrap_or_default();
        page.field(
            &if value.is_empty() { format!("no {label}") } else { format!("{label}={value}") },
            format!("{cost} a month"),
        );
    }
    page.line(Color::Bold.of(total));
    page
}

fn monthly_cost(group: &Group) -> String {
    match &group.monthly_cost {
        Some(cost) => cost.to_string(),
        None => if group.free { "free" } else { "unknown" }.into(),
    }
}

/// What the amounts in a row leave out. A spreadsheet would add up an empty cell as zero.
fn other_costs(group: &Group) -> String {
    let is_unknown = group.monthly_cost.is_none() && !group.free && group.other_costs.is_empty();
    if is_unknown { "unknown".into() } else { group.other_costs.join(" + ") }
}

/// A row for each group, with a column for each currency so that no instance is counted twice.
pub fn csv(usage: &Usage) -> Result<String> {
    let currencies = || usage.monthly_cost.0.keys();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let titles = [
        usage.label.as_deref().unwrap_or("namespace"),
        "class",
        "plan",
        "broker",
        "instances",
        "unbound",
        "unbound_instances",
    ]
    .map(str::to_owned);
    let cost_titles =
        currencies().map(|currency| format!("monthly_cost_{}", currency.replace(|c: char| !c.is_alphanumeric(), "_")));
    writer.write_record(titles.into_iter().chain(cost_titles).chain(["other_costs".into()]))?;
    for group in &usage.items {
        let texts = [group.owner.name(), &group.class, &group.plan, &group.broker].map(|text| escape_formula(text));
        let counts =
            [group.instances.to_string(), group.unbound.len().to_string(), escape_formula(&group.unbound.join(" "))];
        let amount = |currency| Some(group.monthly_cost.as_ref()?.0.get(currency)?.to_string());
        let amounts = currencies().map(|each| amount(each).unwrap_or_default());
        writer.write_record(
            texts.into_iter().chain(counts).chain(amounts).chain([escape_formula(&other_costs(group))]),
        )?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Puts an apostrophe before what a spreadsheet would run: at the start, and after `;`, where some begin a new cell.
fn escape_formula(text: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let text = one_line(text);
    Vec::from_iter(text.split(';').map(|part| format!("{}{part}", if is_formula(part) { "'" } else { "" }))).join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_becomes_a_formula() {
        for (text, expected) in
            [("=1+1", "'=1+1"), ("\t@a", "' @a"), ("a;-b", "a;'-b"), ("+", "'+"), ("a-b=c", "a-b=c")]
        {
            assert_eq!(super::escape_formula(text), expected);
        }
    }
}
