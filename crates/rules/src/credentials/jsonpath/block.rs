//! The text, paths and ranges of an expression, whichever syntax its paths have.

use serde_json::Value;

use super::print::print;
use crate::credentials::budget::Budget;

pub const MAX_NESTING: usize = 8;

pub trait Query {
    fn matches<'a>(&'a self, start: &'a Value, budget: &mut Budget) -> Result<Vec<&'a Value>, String>;
}

pub struct Block<Q>(pub Vec<Part<Q>>);

pub enum Part<Q> {
    /// Bytes, because an escape such as `\xff` gives one that is not UTF-8.
    Text(Vec<u8>),
    Values(Q),
    Range(Q, Block<Q>),
}

impl<Q: Query> Block<Q> {
    pub fn render(&self, credentials: &Value, budget: &mut Budget) -> Result<Vec<u8>, String> {
        let mut output = Vec::new();
        self.write(credentials, &mut output, budget)?;
        Ok(output)
    }

    fn write(&self, current: &Value, output: &mut Vec<u8>, budget: &mut Budget) -> Result<(), String> {
        for part in &self.0 {
            match part {
                Part::Text(text) => output.extend(budget.output(text)?),
                Part::Values(query) => {
                    for (index, value) in query.matches(current, budget)?.into_iter().enumerate() {
                        output.extend((index > 0).then_some(b' '));
                        output.extend(budget.output(print(value).as_bytes())?);
                    }
                }
                Part::Range(query, body) => {
                    query
                        .matches(current, budget)?
                        .into_iter()
                        .try_for_each(|item| body.write(item, output, budget))?;
                }
            }
        }
        Ok(())
    }
}
