//! Permutations, the scores of one against another, and searches for the best one.
//!
//! Everything here numbers steps by the position in which they were *shown*. The true position never reaches a search,
//! so no tie-break can favour it.

mod beam;
mod bootstrap;
mod metrics;
mod order;
mod pairs;
mod scores;

pub use beam::{Scored, beam_search};
pub use metrics::Metrics;
pub use order::{Order, Shuffle, Truth};
pub use pairs::{EXACT_SEARCH_LIMIT, PairOdds};
pub use scores::{Outcome, PairScores, PairSubsets, Prediction, Scores, SubsetScores};

#[cfg(test)]
mod tests;
