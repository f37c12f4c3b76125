//! A path in a template, such as `.hosts[?(@.role=="primary")].name`. It is more lenient than kubectl's JSONPath.

use std::cmp::Ordering;

use serde_json::Value;

use super::{budget::Budget, cursor::Cursor};
use crate::wording::{quoted, quoted_list};

pub struct Path(Vec<Step>);

enum Step {
    /// `.a`, `['a']`, `[0]`, `[1:3]`, `.*`, or several with commas between them.
    Select(Vec<Selector>),
    /// `..`: the value and all within it.
    Descend,
    Filter {
        path: Path,
        comparison: Option<(&'static [Ordering], Value)>,
    },
}

enum Selector {
    Key(String),
    Index(i64),
    Slice { start: Option<i64>, end: Option<i64>, stride: usize },
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Checks {
    /// Within a filter, where a missing key only fails the condition.
    Nothing,
    Keys,
    /// A step that fits the type of none of its inputs is an error too.
    KeysAndTypes,
}

pub const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
];

impl Path {
    pub fn parse(cursor: &mut Cursor) -> Result<Self, String> {
        Self::parse_with(cursor, true)
    }

    /// A filter may not hold another, which bounds the nesting.
    fn parse_with(cursor: &mut Cursor, filters: bool) -> Result<Self, String> {
        if !(cursor.skip_space().eat("$") || cursor.eat("@") || matches!(cursor.peek(), Some('.' | '['))) {
            return Err(cursor.expected("a path that starts with a dot, such as .host,"));
        }
        let mut steps = Vec::new();
        loop {
            if filters && cursor.eat("[?(") {
                steps.push(filter(cursor)?);
            } else if cursor.eat("[") {
                steps.push(Step::Select(selectors(cursor)?));
            } else if cursor.eat(".") {
                steps.extend(cursor.eat(".").then_some(Step::Descend));
                steps.extend(member(cursor).map(|selector| Step::Select(vec![selector])));
            } else {
                return Ok(Self(steps));
            }
        }
    }

    /// A key or index that nothing has is an error. A wildcard, slice or filter may match nothing.
    pub fn find<'a>(&self, start: &'a Value, budget: &mut Budget, checks: Checks) -> Result<Vec<&'a Value>, String> {
        let mut current = vec![start];
        for step in &self.0 {
            budget.steps(1)?;
            let next = step.apply(&current, budget)?;
            if let ([], [first, ..], Step::Select(selectors)) = (&next[..], &current[..], step)
                && checks != Checks::Nothing
            {
                selectors.iter().try_for_each(|selector| selector.missing_from(first))?;
            }
            if checks == Checks::KeysAndTypes {
                step.check_types(&current, budget)?;
            }
            current = next;
        }
        Ok(current)
    }
}

impl Step {
    fn apply<'a>(&self, inputs: &[&'a Value], budget: &mut Budget) -> Result<Vec<&'a Value>, String> {
        budget.steps(inputs.len())?;
        let mut found = Vec::new();
        match self {
            // As in kubectl, all that one selector matches comes before what the next one matches.
            Self::Select(selectors) if !inputs.is_empty() => {
                for selector in selectors {
                    for value in inputs {
                        let selected = selector.select(value);
                        budget.steps(1 + selected.len())?;
                        found.extend(selected);
                    }
                }
            }
            Self::Select(_) => {}
            Self::Descend => {
                for value in inputs {
                    found.push(*value);
                    found.extend(self.apply(&Vec::from_iter(children(value)), budget)?);
                }
            }
            Self::Filter { path, comparison } => {
                for child in inputs.iter().flat_map(|value| children(value)) {
                    budget.steps(1)?;
                    let passes =
                        |left: &&Value| comparison.as_ref().is_none_or(|(wanted, right)| holds(left, wanted, right));
                    found.extend(path.find(child, budget, Checks::Nothing)?.iter().any(passes).then_some(child));
                }
            }
        }
        Ok(found)
    }

    /// Null counts as absent, and so as no wrong type.
    fn check_types(&self, inputs: &[&Value], budget: &mut Budget) -> Result<(), String> {
        let fits = |value: &Value| match self {
            Self::Descend => true,
            Self::Select(selectors) if matches!(selectors[..], [Selector::Slice { .. }]) => value.is_array(),
            Self::Select(_) | Self::Filter { .. } => value.is_array() || value.is_object(),
        };
        let mut present = inputs.iter().filter(|value| !value.is_null()).peekable();
        if present.peek().is_some() && !present.any(|value| fits(value)) {
            return Err("a wildcard, a slice or a filter is applied to something that is not a list".into());
        }
        let Self::Filter { path, comparison: Some((_, right)) } = self else { return Ok(()) };
        let mut mismatched = false;
        for child in inputs.iter().flat_map(|value| children(value)) {
            for left in path.find(child, budget, Checks::Nothing)? {
                if right.is_null() || compare(left, right).is_some() {
                    return Ok(());
                }
                mismatched |= !left.is_null();
            }
        }
        if mismatched {
            return Err("a filter compares values of different types; quote a string, but not a number".into());
        }
        Ok(())
    }
}

impl Selector {
    fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let length = items.len() as i64;
        let from_start = |index: i64| if index < 0 { index + length } else { index };
        match *self {
            Self::Key(ref key) => value.get(key).into_iter().collect(),
            Self::Index(index) => {
                usize::try_from(from_start(index)).ok().and_then(|at| items.get(at)).into_iter().collect()
            }
            Self::Slice { start, end, stride } => {
                let [start, end] =
                    [start.unwrap_or(0), end.unwrap_or(length)].map(|at| from_start(at).clamp(0, length));
                items[start as usize..end.max(start) as usize].iter().step_by(stride).collect()
            }
            Self::All => children(value).collect(),
        }
    }

    fn missing_from(&self, value: &Value) -> Result<(), String> {
        match self {
            Self::Key(key) => Err(no_such_key(key, value)),
            Self::Index(index) => Err(format!("the credentials have no item [{index}] there")),
            _ => Ok(()),
        }
    }
}

pub fn no_such_key(key: &str, value: &Value) -> String {
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => format!("the credentials have no key {}, only {}", quoted(key), quoted_list(members.keys())),
        None => format!("the credentials have no key {}", quoted(key)),
    }
}

pub fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|members| members.values()))
}

/// `None` for values of different types, and for lists and objects.
pub fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Number(left), Value::Number(right)) => match (left.as_i64(), right.as_i64()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => left.as_f64().partial_cmp(&right.as_f64()),
        },
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (Value::Null, Value::Null) => Some(Ordering::Equal),
        _ => None,
    }
}

/// Between values that have no order, only `!=` holds.
fn holds(left: &Value, wanted: &[Ordering], right: &Value) -> bool {
    compare(left, right).map_or(wanted == [Ordering::Less, Ordering::Greater], |ordering| wanted.contains(&ordering))
}

/// What follows a dot. A backslash makes the next character part of the key.
fn member(cursor: &mut Cursor) -> Option<Selector> {
    if cursor.eat("*") {
        return Some(Selector::All);
    }
    let mut key = String::new();
    loop {
        key += cursor.take_while(|character| !character.is_whitespace() && !r"\.,[]{}()|=!<>".contains(character));
        if !cursor.eat("\\") {
            return (!key.is_empty()).then_some(Selector::Key(key));
        }
        key.extend(cursor.take());
    }
}

/// What follows `[`.
fn selectors(cursor: &mut Cursor) -> Result<Vec<Selector>, String> {
    let mut selectors = vec![selector(cursor)?];
    while cursor.skip_space().eat(",") {
        selectors.push(selector(cursor)?);
    }
    cursor.expect("]")?;
    Ok(selectors)
}

fn selector(cursor: &mut Cursor) -> Result<Selector, String> {
    if cursor.skip_space().eat("*") {
        return Ok(Selector::All);
    }
    if let Some(key) = cursor.string()? {
        return Ok(Selector::Key(key));
    }
    let start = integer(cursor)?;
    if !cursor.eat(":") {
        return start.map(Selector::Index).ok_or_else(|| cursor.expected("an index, a slice, * or a quoted key"));
    }
    let end = integer(cursor)?;
    let stride = if cursor.eat(":") { integer(cursor)?.unwrap_or(1) } else { 1 };
    let stride = usize::try_from(stride).ok().filter(|stride| *stride > 0);
    Ok(Selector::Slice { start, end, stride: stride.ok_or_else(|| cursor.expected("a step above 0"))? })
}

fn integer(cursor: &mut Cursor) -> Result<Option<i64>, String> {
    match cursor.take_while(|character| character.is_ascii_digit() || character == '-') {
        "" => Ok(None),
        digits => digits.parse().map(Some).map_err(|_| cursor.expected("a whole number")),
    }
}

/// What follows `[?(`.
fn filter(cursor: &mut Cursor) -> Result<Step, String> {
    let path = Path::parse_with(cursor, false)?;
    let wanted = COMPARISONS.into_iter().find(|(operator, _)| cursor.skip_space().eat(operator));
    let comparison = wanted.map(|(_, wanted)| literal(cursor).map(|value| (wanted, value))).transpose()?;
    cursor.expect(")]")?;
    Ok(Step::Filter { path, comparison })
}

fn literal(cursor: &mut Cursor) -> Result<Value, String> {
    if let Some(string) = cursor.skip_space().string()? {
        return Ok(string.into());
    }
    let word = cursor.take_while(|character| character.is_ascii_alphanumeric() || matches!(character, '-' | '.'));
    word.parse().map_err(|_| cursor.expected("a quoted string, a number, true or false"))
}
