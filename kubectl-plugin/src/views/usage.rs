use anyhow::Result;

use super::table;
use crate::{
    terminal::{
        Page, Tone,
        text::{counted, one_line, some_of},
    },
    usage::{Group, Usage},
};

pub fn page(usage: &Usage) -> Page {
    let cost = |group: &Group| match &group.monthly_cost {
        Some(cost) => cost.to_string(),
        None => if group.free { "free" } else { "unknown" }.into(),
    };
    let several_brokers = usage.items.windows(2).any(|pair| pair[0].broker != pair[1].broker);
    let mut page = table(
        &usage.items,
        &[
            ("NAMESPACE", true, &|group| (&group.namespace).into()),
            ("CLASS", true, &|group| (&group.class).into()),
            ("PLAN", true, &|group| (&group.plan).into()),
            ("BROKER", several_brokers, &|group| (&group.broker).into()),
            ("INSTANCES", true, &|group| group.instances.to_string().into()),
            ("MONTHLY COST", true, &|group| cost(group).into()),
            ("WITH NO BINDING", true, &|group| Tone::Busy.of(some_of(&group.unbound, 5))),
        ],
    );
    let mut total = format!("Total: {}", counted(usage.instances, "instance"));
    if !usage.monthly_cost.0.is_empty() {
        total += &format!(", {} a month", usage.monthly_cost);
    }
    if usage.unpriced > 0 {
        total += &format!("; the catalog gives no monthly cost for {} of them", usage.unpriced);
    }
    page.gap();
    page.line(Tone::Strong.of(total));
    page
}

/// A row for each group, with a column for each currency so that no instance is counted twice.
pub fn csv(usage: &Usage) -> Result<String> {
    let currencies = || usage.monthly_cost.0.keys();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let titles =
        ["namespace", "class", "plan", "broker", "instances", "unbound", "unbound_instances"].map(str::to_owned);
    let cost_titles =
        currencies().map(|currency| format!("monthly_cost_{}", currency.replace(|c: char| !c.is_alphanumeric(), "_")));
    writer.write_record(titles.into_iter().chain(cost_titles))?;
    for group in &usage.items {
        let texts = [&group.namespace, &group.class, &group.plan, &group.broker].map(|text| inert(text));
        let counts = [group.instances.to_string(), group.unbound.len().to_string(), inert(&group.unbound.join(" "))];
        let amount = |currency| Some(group.monthly_cost.as_ref()?.0.get(currency)?.to_string());
        writer.write_record(
            texts.into_iter().chain(counts).chain(currencies().map(|each| amount(each).unwrap_or_default())),
        )?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Puts an apostrophe before what a spreadsheet would run: at the start, and after `;`, where some begin a new cell.
fn inert(text: &str) -> String {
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
            assert_eq!(super::inert(text), expected);
        }
    }
}
