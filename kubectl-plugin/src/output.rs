//! `-o`: objects as JSON, YAML, names or a JSONPath template.

use std::{ffi::OsStr, sync::Arc};

use anyhow::{Result, anyhow};
use catalog_api::GROUP;
use catalog_rules::credentials::OutputTemplate;
use clap::{
    Arg, Command,
    builder::{PossibleValue, TypedValueParser},
};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cluster::{CatalogKind, Detail},
    terminal::{self, Page, text::is_control_or_bidi},
    unreadable,
};

/// The output of a command that checks manifests.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone)]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
    JsonPath(Arc<OutputTemplate>),
}

/// clap's parser of enums cannot read a value that carries a template.
#[derive(Clone)]
struct FormatParser;

impl FormatParser {
    const VALUES: [&str; 6] = ["table", "wide", "json", "yaml", "name", "jsonpath=TEMPLATE"];

    fn parse(text: &str) -> Result<Format, String> {
        Ok(match (text.to_lowercase().as_str(), text.strip_prefix("jsonpath=")) {
            (_, Some(template)) => Format::JsonPath(OutputTemplate::parse(template)?.into()),
            ("table", _) => Format::Table,
            ("wide", _) => Format::Wide,
            ("json", _) => Format::Json,
            ("yaml", _) => Format::Yaml,
            ("name", _) => Format::Name,
            _ => return Err(format!("expected one of {}", Self::VALUES.join(", "))),
        })
    }
}

impl TypedValueParser for FormatParser {
    type Value = Format;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<Format, clap::Error> {
        Self::parse.parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(Self::VALUES.into_iter().map(PossibleValue::new)))
    }
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "table", value_parser = FormatParser)]
    pub format: Format,
}

impl Output {
    pub fn is_table(&self) -> bool {
        matches!(self.format, Format::Table | Format::Wide)
    }

    pub fn is_wide(&self) -> bool {
        matches!(self.format, Format::Wide)
    }

    /// Neither a table nor a name shows a plan's schemas.
    pub fn detail(&self) -> Detail {
        if self.is_table() || matches!(self.format, Format::Name) { Detail::Brief } else { Detail::Full }
    }

    /// Prints the object, or the page that `view` makes of it.
    pub fn one<K: CatalogKind>(&self, object: &K, view: impl FnOnce() -> Page) -> Result<()> {
        self.print(|| manifest(object), [qualified_name(object)], view)
    }

    pub fn list<K: CatalogKind>(&self, objects: &[K], view: impl FnOnce() -> Page) -> Result<()> {
        let list =
            || json!({"apiVersion": "v1", "kind": "List", "items": objects.iter().map(manifest).collect::<Value>()});
        self.print(list, objects.iter().map(qualified_name), view)
    }

    pub fn print<T: Serialize>(
        &self,
        data: impl FnOnce() -> T,
        names: impl IntoIterator<Item = String>,
        view: impl FnOnce() -> Page,
    ) -> Result<()> {
        match &self.format {
            Format::Table | Format::Wide => terminal::print(&view()),
            Format::Name => terminal::print(&Page::of_lines(names)),
            Format::Json => terminal::print_raw(&to_json(&data())?),
            Format::Yaml => terminal::print_raw(&to_yaml(&data())?),
            Format::JsonPath(template) => terminal::print_unescaped(
                &template.render(&json!(data())).map_err(|why| anyhow!("-o jsonpath: {why}"))?,
            ),
        }
    }
}

/// As `kubectl get -o name` has it.
pub fn qualified_name<K: CatalogKind>(object: &K) -> String {
    format!("{}.{GROUP}/{}", K::kind_in(object.own_scope()).to_lowercase(), object.name_any())
}

/// The object as it is stored, apart from `managedFields`, which kubectl hides too.
pub fn manifest(object: &(impl Resource + Serialize)) -> Value {
    let (manifest, missing) = unreadable::restore(object);
    if let Some(fields) = missing {
        terminal::warn(format!("{} is printed without {fields}, which kubectl get can show", object.name_any()));
    }
    manifest
}

pub fn to_json(data: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    // serde_json escapes only ASCII control characters. The others occur only in strings, so they can be escaped here.
    for c in serde_json::to_string_pretty(data)?.chars() {
        match c {
            '\u{7f}'.. if is_control_or_bidi(c) => text.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => text.push(c),
        }
    }
    Ok(text + "\n")
}

pub fn to_yaml(data: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(data, options)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use catalog_input::{Budget, Source};

    #[test]
    fn output_round_trips_and_has_no_control_characters() {
        let words = [
            "a\x1b[2J",
            "\u{9b}2J",
            "\u{7f}",
            "a\u{202e}b",
            "a\u{2028}b",
            "'\u{202e}\\",
            "two\nlines\n",
            "\r",
            "y",
            "on",
            "0755",
            "1_000",
            "1e3",
            "0x1F",
            "0b1",
            "1.",
            "+.5",
            "~",
            "",
            " a",
            "a: b",
            "# c",
            "<<",
            "---",
            "é",
        ];
        let value: Value = words.iter().map(|word| (*word, json!([word]))).collect();
        for text in [to_json(&value).unwrap(), to_yaml(&value).unwrap()] {
            assert!(!text.contains(|c| c != '\n' && char::is_control(c)), "{text:?}");
            assert_eq!(
                Source::from_bytes("f".into(), text.as_bytes()).single_value(&Budget::default()).unwrap().0,
                value,
                "{text}"
            );
        }
    }
}
