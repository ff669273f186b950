//! Permutations, the scores of one against another, and searches for the best one.
//!
//! Everything here numbers steps by the position in which they were *shown*. The true position never reaches a search,
//! so no tie-break can favour it.

mod alarm;
mod beam;
mod bootstrap;
mod calibration;
mod comparison;
mod ensemble;
mod metrics;
mod moves;
mod order;
mod order_score;
mod pairs;
mod partial;
mod prediction;
mod retrieval;
mod scores;
mod sign_flips;
mod suspect;
mod truth;

pub use alarm::{Alarm, Detection, Proportion};
pub use beam::{NextSteps, Prefix, ScoredOrder, pointer_search, summing_search};
pub use bootstrap::{Estimate, GroupSums, PROPORTION};
pub use calibration::{Bin, Calibration, CalibrationState, Reliability};
pub use comparison::{Figure, Figures, Measure, Subset, figures};
pub use ensemble::{Agreement, Combination};
pub use metrics::Metrics;
pub use order::{Order, Shuffle};
pub use order_score::{Neighbour, OrderScore};
pub(crate) use pairs::PAIR_BEAM;
pub use pairs::{PairOdds, PairSearch};
pub use partial::{PartialOrder, StepSet};
pub use prediction::{Abstention, Prediction, Replies, StepEmbeddings};
pub(crate) use retrieval::Retrieval;
pub(crate) use scores::{BeamMisses, PairScores};
pub use scores::{Group, Outcome, Scores, SubsetScores};
pub use sign_flips::Contrast;
pub use suspect::{Evidence, Suspect};
pub use truth::Truth;
pub(crate) use truth::Validity;

#[cfg(test)]
mod coverage;
#[cfg(test)]
mod tests;
