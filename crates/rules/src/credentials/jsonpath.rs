//! The `jsonPathExpression` of a transform: text with `{.path}`, `{"text"}` and `{range .path}...{end}` in it.

use serde_json::Value;

use super::{budget::Budget, cursor::Cursor, path::Path, stored_form};

const MAX_NESTING: usize = 8;

pub struct JsonPath(Vec<Part>);

enum Part {
    Text(String),
    Values(Path),
    Range(Path, JsonPath),
}

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_block(&mut Cursor::new(text), 0)
    }

    /// Reads to the end of the text or, inside a range, to its `{end}`.
    fn parse_block(cursor: &mut Cursor, nesting: usize) -> Result<Self, String> {
        if nesting > MAX_NESTING {
            return Err(format!("ranges may nest {MAX_NESTING} deep at most"));
        }
        let mut parts = Vec::new();
        loop {
            parts.push(Part::Text(cursor.take_until("{").into()));
            if !cursor.eat("{") {
                return if nesting == 0 { Ok(Self(parts)) } else { Err(cursor.expected("{end}")) };
            }
            if nesting > 0 && cursor.skip_space().eat("end") {
                return cursor.expect("}").map(|()| Self(parts));
            }
            if cursor.skip_space().eat("range") {
                let path = Path::parse(cursor)?;
                cursor.expect("}")?;
                parts.push(Part::Range(path, Self::parse_block(cursor, nesting + 1)?));
                continue;
            }
            parts.push(match cursor.string()? {
                Some(text) => Part::Text(text),
                None => Part::Values(Path::parse(cursor)?),
            });
            cursor.expect("}")?;
        }
    }

    pub fn render(&self, credentials: &Value, budget: &mut Budget) -> Result<String, String> {
        let mut output = String::new();
        self.write(credentials, &mut output, budget)?;
        Ok(output)
    }

    fn write(&self, current: &Value, output: &mut String, budget: &mut Budget) -> Result<(), String> {
        for part in &self.0 {
            match part {
                Part::Text(text) => budget.append(output, text)?,
                Part::Values(path) => *output += &joined(path, current, go_notation, budget)?,
                Part::Range(path, body) => {
                    path.find(current, budget)?.into_iter().try_for_each(|item| body.write(item, output, budget))?;
                }
            }
        }
        Ok(())
    }
}

/// What `path` matches, with spaces between.
pub fn joined(path: &Path, start: &Value, print: fn(&Value) -> String, budget: &mut Budget) -> Result<String, String> {
    let mut text = String::new();
    for (index, value) in path.find(start, budget)?.into_iter().enumerate() {
        text += if index == 0 { "" } else { " " };
        budget.append(&mut text, &print(value))?;
    }
    Ok(text)
}

/// As the Go release prints a value, so that existing bindings keep their Secrets; but numbers stay exact.
fn go_notation(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::Array(items) => format!("[{}]", items.iter().map(go_notation).collect::<Vec<_>>().join(" ")),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| *key);
            let members: Vec<_> = members.iter().map(|(key, value)| format!("{key}:{}", go_notation(value))).collect();
            format!("map[{}]", members.join(" "))
        }
        plain => stored_form(plain),
    }
}
