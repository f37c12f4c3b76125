//! A path in kubectl's dialect of JSONPath, such as `.hosts[?(@.role=="primary")].name`.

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

const COMPARISONS: [(&str, &[Ordering]); 6] = [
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
    pub fn find<'a>(&self, start: &'a Value, budget: &mut Budget) -> Result<Vec<&'a Value>, String> {
        self.walk(start, budget, true)
    }

    fn walk<'a>(&self, start: &'a Value, budget: &mut Budget, strict: bool) -> Result<Vec<&'a Value>, String> {
        let mut current = vec![start];
        for step in &self.0 {
            budget.step()?;
            let mut next = Vec::new();
            for value in &current {
                step.apply(value, &mut next, budget)?;
            }
            if let (true, [], [first, ..], Step::Select(selectors)) = (strict, &next[..], &current[..], step) {
                selectors.iter().try_for_each(|selector| selector.missing_from(first))?;
            }
            current = next;
        }
        Ok(current)
    }
}

impl Step {
    fn apply<'a>(&self, value: &'a Value, found: &mut Vec<&'a Value>, budget: &mut Budget) -> Result<(), String> {
        budget.step()?;
        match self {
            Self::Select(selectors) => {
                for selector in selectors {
                    budget.step()?;
                    for selected in selector.select(value) {
                        budget.step()?;
                        found.push(selected);
                    }
                }
            }
            Self::Descend => {
                found.push(value);
                children(value).try_for_each(|child| self.apply(child, found, budget))?;
            }
            Self::Filter { path, comparison } => {
                for child in children(value) {
                    budget.step()?;
                    let passes = |left: &&Value| {
                        comparison.as_ref().is_none_or(|(wanted, right)| wanted.contains(&compare(left, right)))
                    };
                    found.extend(path.walk(child, budget, false)?.iter().any(passes).then_some(child));
                }
            }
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
        match (self, value) {
            (Self::Key(key), Value::Object(members)) if !members.is_empty() => {
                Err(format!("the credentials have no key {}, only {}", quoted(key), quoted_list(members.keys())))
            }
            (Self::Key(key), _) => Err(format!("the credentials have no key {}", quoted(key))),
            (Self::Index(index), _) => Err(format!("the credentials have no item [{index}] there")),
            _ => Ok(()),
        }
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|members| members.values()))
}

/// Values of different types are unequal, in no useful order.
fn compare(left: &Value, right: &Value) -> Ordering {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Number(left), Value::Number(right)) => left.as_f64().partial_cmp(&right.as_f64()),
        _ => (left == right).then_some(Ordering::Equal),
    }
    .unwrap_or(Ordering::Less)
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
