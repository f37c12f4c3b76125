//! "Did you mean", under a budget: each guess compares a word with every candidate, letter by letter.

use std::cell::Cell;

use crate::wording::{misspelling_of, nearest};

/// Pairs of letters in one check. A slip among fifty ordinary keys takes ten thousand.
const MOST_COMPARISONS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Hints {
    spent: Cell<usize>,
}

impl Hints {
    pub fn nearest<'a>(&self, given: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        nearest(given, self.affordable(given, candidates))
    }

    pub fn misspelling_of<'a>(&self, given: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        misspelling_of(given, self.affordable(given, candidates))
    }

    fn affordable<'a>(&self, given: &str, candidates: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
        // Even the shortest words cost something to set up.
        let cost = |word: &str| word.len() + 8;
        candidates.take_while(move |candidate| {
            self.spent.set(self.spent.get().saturating_add(cost(given) * cost(candidate)));
            self.spent.get() <= MOST_COMPARISONS
        })
    }
}
