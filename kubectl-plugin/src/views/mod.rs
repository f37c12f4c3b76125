//! Turns objects into pages. Nothing here talks to a cluster.

pub mod approval;
pub mod binding;
pub mod broker;
pub mod dependencies;
pub mod diff;
pub mod difference;
pub mod directory;
pub mod instance;
pub mod marketplace;
pub mod offering;
pub mod schema;
mod status;
pub mod tree;
pub mod usage;

use catalog_api::{LabelSelector, Object, ParametersFrom};
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;

use crate::{
    output::to_yaml,
    terminal::{Page, Text},
};

/// Which columns a table has.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub wide: bool,
    pub namespaces: bool,
    /// Also those that are empty in these rows, because more rows will follow.
    pub all_columns: bool,
}

/// A title, whether the column is shown, and its cell for a row.
type Column<'a, T> = (&'a str, bool, &'a dyn Fn(&T) -> Text);

fn table<'r, T: 'r>(rows: impl IntoIterator<Item = &'r T>, columns: &[Column<T>]) -> Page {
    let shown: Vec<_> = columns.iter().filter(|(_, shown, _)| *shown).collect();
    let titles: Vec<_> = shown.iter().map(|(title, ..)| *title).collect();
    // An empty cell would shift the columns for a script that splits at spaces.
    let or_dash = |cell: Text| if cell.is_empty() { "-".into() } else { cell };
    Page::table(&titles, rows.into_iter().map(|row| shown.iter().map(move |(.., cell)| or_dash(cell(row)))))
}

/// The fields that a page about one object begins with.
fn identity(name: impl Into<Text>, namespace: Option<&str>) -> Page {
    let mut page = Page::default();
    page.field("Name", name);
    page.field_if("Namespace", namespace);
    page
}

fn namespace_cell<Spec, Status>(object: &Object<Spec, Status>) -> Text {
    object.namespace().unwrap_or_default().into()
}

fn age_cell<Spec, Status>(object: &Object<Spec, Status>) -> Text {
    object.metadata.creation_timestamp.as_ref().map(|time| age(time.0)).unwrap_or_default().into()
}

fn yes_or_no(yes: bool) -> &'static str {
    if yes { "yes" } else { "no" }
}

pub fn age(since: Timestamp) -> String {
    span(Timestamp::now().duration_since(since).as_secs().max(0))
}

/// `5m ago` or `in 30s`.
pub fn relative(time: Timestamp) -> String {
    match time.duration_since(Timestamp::now()).as_secs_f64().ceil() as i64 {
        ahead @ 1.. => format!("in {}", span(ahead)),
        behind => format!("{} ago", span(-behind)),
    }
}

/// Formats seconds in the largest unit that gives a number of at least 2.
fn span(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// The namespaces that a selector picks, in kubectl's notation or by name.
pub fn namespaces(selector: &LabelSelector) -> String {
    match (crate::namespaces::named_in(selector), Selector::try_from(selector.clone())) {
        (Some(names), _) => Vec::from_iter(names).join(", "),
        _ if *selector == crate::namespaces::nobody() => "no namespace".into(),
        (None, Ok(selector)) if selector.selects_all() => "every namespace".into(),
        (None, Ok(selector)) => format!("namespaces with {selector}"),
        (None, Err(error)) => format!("no namespace ({error})"),
    }
}

fn yaml_page(object: Option<&impl serde::Serialize>) -> Page {
    let object = object.map(|object| serde_json::json!(object)).filter(|object| *object != serde_json::json!({}));
    let text = object.and_then(|object| to_yaml(&object).ok());
    Page::of_lines(text.unwrap_or_default().lines())
}

fn sources_page(sources: &[ParametersFrom]) -> Page {
    Page::of_lines(sources.iter().map(source_line))
}

pub fn source_line(source: &ParametersFrom) -> String {
    let keys = [("Secret", &source.secret_key_ref), ("ConfigMap", &source.config_map_key_ref)];
    let from =
        keys.into_iter().find_map(|(kind, key)| key.as_ref().map(|key| format!("{kind} {}[{}]", key.name, key.key)));
    let place = if source.path.is_empty() { String::new() } else { format!(" as {}", source.path) };
    format!("{}{place}", from.unwrap_or_default())
}
