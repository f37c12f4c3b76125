//! "Did you mean", under a budget: each guess compares a word with every candidate, letter by letter.

use std::cell::Cell;

/// The limit counts character comparisons in one validation. One typo among fifty typical keys takes ten thousand.
const MAX_COMPARISONS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Suggestions {
    spent: Cell<usize>,
}

impl Suggestions {
    /// The candidates that `given` can still be compared with.
    pub fn within_budget<'a>(
        &self,
        given: &str,
        candidates: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = &'a str> {
        // Even the shortest words cost something to set up.
        let cost = |word: &str| word.len() + 8;
        candidates.take_while(move |candidate| {
            self.spent.set(self.spent.get().saturating_add(cost(given) * cost(candidate)));
            self.spent.get() <= MAX_COMPARISONS
        })
    }
}
