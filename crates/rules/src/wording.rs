//! Pieces of messages: quoting what others wrote, bounded lists, and "did you mean".

use std::fmt::Display;

use serde_json::Value;

const MAX_QUOTE_CHARS: usize = 80;
const MAX_LIST_ITEMS: usize = 25;

/// `text` cut to `limit` characters, with nothing in it that a terminal would act on.
pub fn printable(text: &str, limit: usize) -> String {
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == limit => return shown + "...",
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// `text` in double quotes, printable and of bounded length.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text, MAX_QUOTE_CHARS))
}

/// The items with commas between them; a long list ends in "and N more".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    some_of(items, MAX_LIST_ITEMS)
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(limit).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// [`list`] of [`quoted`] names.
pub fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(names.into_iter().map(|name| quoted(name.as_ref())))
}

/// As JSON Schema names it; an integer is a `number`.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The candidate that `given` is most likely a typo of.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = folded(given)?;
    closest(&given, candidates, |candidate, edits| {
        let (short, long) = if given.len() < candidate.len() { (&*given, candidate) } else { (candidate, &*given) };
        (edits <= long.len().div_ceil(3) && edits < short.len()) || (short.len() >= 3 && long.contains(short))
    })
}

/// Like [`nearest`], but only for a near miss: `given` may well be meant as it is.
pub fn misspelling_of<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = folded(given)?;
    closest(&given, candidates, |candidate, edits| edits <= (given.len().max(candidate.len()) / 4).min(2))
}

/// ` (did you mean "x"?)`, or nothing.
pub fn did_you_mean(suggestion: Option<&str>) -> String {
    suggestion.map(|name| format!(" (did you mean {}?)", quoted(name))).unwrap_or_default()
}

fn closest<'a>(
    given: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    close_enough: impl Fn(&str, usize) -> bool,
) -> Option<&'a str> {
    let scored = candidates.into_iter().filter_map(|candidate| {
        let plain = folded(candidate)?;
        let edits = strsim::osa_distance(given, &plain);
        close_enough(&plain, edits).then_some((edits, candidate))
    });
    scored.min().map(|(_, candidate)| candidate)
}

/// Removes letter case and word separators. Returns `None` for long text, which would be slow to compare.
fn folded(name: &str) -> Option<String> {
    (name.len() <= 128).then(|| name.replace(['-', '_', ' '], "").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let names = ["small", "large", "allkeys-lru", "WestEurope", "xl"];
        for (given, expected) in [
            ("smal", Some("small")),
            ("lrage", Some("large")),
            ("westeurope", Some("WestEurope")),
            ("lru", Some("allkeys-lru")),
            ("enterprise", None),
            ("", None),
        ] {
            assert_eq!(nearest(given, names), expected, "{given}");
        }
    }

    #[test]
    fn a_different_word_is_no_misspelling() {
        let names = ["billing-account", "size", "id"];
        assert_eq!(misspelling_of("billing_account", names), Some("billing-account"));
        assert_eq!(misspelling_of("siez", names), Some("size"));
        assert_eq!(misspelling_of("ip", names), None);
        assert_eq!(misspelling_of("billing", names), None);
    }

    #[test]
    fn quotes_are_bounded_and_harmless() {
        assert_eq!(quoted("a\u{1b}[2J\nb é"), r#""a\u{1b}[2J\nb é""#);
        assert_eq!(quoted(&"x".repeat(500)).len(), MAX_QUOTE_CHARS + 5);
        assert!(list(0..100).ends_with("24 and 75 more"));
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(some_of(["a", "b", "c"], 2), "a, b and 1 more");
        assert_eq!(some_of(["a", "b"], 2), "a, b");
    }
}
