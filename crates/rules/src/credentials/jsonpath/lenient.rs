//! Parses an expression whose paths have the syntax of a template's. All syntax error messages come from this parser.

use serde_json::Value;

use super::block::{Block, MAX_NESTING, Part, Query};
use crate::credentials::{budget::Budget, cursor::Cursor, path::Checks, path::Path};

pub fn parse(text: &str) -> Result<Block<Path>, String> {
    block(&mut Cursor::new(text), 0)
}

/// Reads to the end of the text or, inside a range, to its `{end}`.
fn block(cursor: &mut Cursor, nesting: usize) -> Result<Block<Path>, String> {
    if nesting > MAX_NESTING {
        return Err(format!("ranges may nest {MAX_NESTING} deep at most"));
    }
    let mut parts = Vec::new();
    loop {
        parts.push(Part::Text(cursor.take_until("{").into()));
        if !cursor.eat("{") {
            return if nesting == 0 { Ok(Block(parts)) } else { Err(cursor.expected("{end}")) };
        }
        if nesting > 0 && cursor.skip_space().eat("end") {
            return cursor.expect("}").map(|()| Block(parts));
        }
        if cursor.skip_space().eat("range") {
            let path = Path::parse(cursor)?;
            cursor.expect("}")?;
            parts.push(Part::Range(path, block(cursor, nesting + 1)?));
            continue;
        }
        parts.push(match cursor.bytes()? {
            Some(text) => Part::Text(text),
            None => Part::Values(Path::parse(cursor)?),
        });
        cursor.expect("}")?;
    }
}

impl Query for Path {
    fn matches<'a>(&'a self, start: &'a Value, budget: &mut Budget) -> Result<Vec<&'a Value>, String> {
        self.find(start, budget, Checks::KeysAndTypes)
    }
}
