//! The difference between two JSON objects.

use serde_json::Value;

use crate::{
    fields,
    terminal::{Color, Page},
};

/// A `-` line for each old value and a `+` line for each new one, by dotted path.
pub fn between(before: &Value, after: &Value) -> Page {
    let mut page = Page::default();
    fields::changed(before, after).into_iter().for_each(|(path, old, new)| page.append(of_field(&path, old, new)));
    page
}

pub fn of_field(path: &str, old: Option<&Value>, new: Option<&Value>) -> Page {
    let sides = [('-', Color::Red, old), ('+', Color::Green, new)].into_iter();
    Page::of_lines(sides.filter_map(|(sign, color, value)| Some(color.of(format!("{sign} {path}: {}", value?)))))
}
