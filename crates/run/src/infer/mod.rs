//! Inference: scoring, ordering and checking.

mod assessment;
mod dependencies;
mod doubts;
mod ensemble;
mod folds;
mod orderer;
mod orderers;
mod predict;
mod reordered;
mod sheet;

pub use self::assessment::{Assessment, Assessor, MANY_STEPS, Mistake, best_run};
pub use self::dependencies::Finding;
pub use self::ensemble::{Ensemble, Members, order_together};
pub use self::folds::{FoldResult, cross_validate, folder_of_fold, pooled_scores, score_folds};
pub use self::orderer::Orderer;
pub use self::orderers::{Orderers, untrained_methods_for};
pub(crate) use self::predict::Predictor;
pub use self::predict::ScoredProcedure;
pub use self::reordered::{OrderFile, read_from};
