//! Puts load on a cluster and counts what it costs, for the benchmark and for the tests that pin those counts.
//!
//! The counts are the whole cluster's, so they need a cluster that nothing else uses.

mod exposition;
mod fleet;
mod usage;
mod writes;

pub use exposition::{Series, series};
pub use fleet::Fleet;
pub use usage::Usage;
pub use writes::Writes;
