//! What the trainer and the searches ask of a model.
//!
//! A method sees only shuffled steps. The true order comes beside them in training, and not at all in prediction.

use anyhow::Result;
use tch::Tensor;

use crate::input::{Batch, Collator, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::Prediction;
use crate::settings::PairScope;

pub trait Method {
    /// Tells the loader threads how to collate its batches. By default it gets the steps alone, and no tensors.
    fn collator(&self) -> Collator {
        Collator::default()
    }

    /// The scalar loss, which is a mean over procedures weighted by [`Self::batch_weight`].
    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor;

    /// False if it learns nothing from procedures. It is then never asked for a loss.
    fn learns(&self) -> bool {
        true
    }

    /// Set if the loss has in-batch negatives, so that a batch that is split must first gather its keys.
    fn contrastive(&self) -> Option<&dyn ContrastiveKeys> {
        None
    }

    /// Fits the part of it that has a closed form, before any update, from procedures in true order.
    fn solve(&self, _procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        Ok(())
    }

    /// These run before each attempt at an update and after the successful one, for state such as momentum encoders.
    fn before_update(&self) {}
    fn after_update(&self) {}

    /// Predicts the order of each procedure's shuffled steps.
    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>>;

    /// Whether its predictions have odds for each pair, by which a given order is checked.
    fn gives_odds(&self) -> bool {
        true
    }

    /// How much of `train.batch` a procedure of this many steps fills.
    fn batch_weight(&self, _steps: usize) -> usize {
        1
    }

    /// Set if training samples single pairs instead of whole procedures.
    fn shuffled_pairs(&self) -> Option<PairScope> {
        None
    }

    /// The longest attention sequence for steps of these token counts. Batches are bucketed by it.
    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        tokens.len() + tokens.iter().sum::<usize>()
    }

    /// Whether steps of these token counts fit the text encoder's positions without truncation.
    fn fits(&self, _tokens: &[usize], _title_tokens: usize) -> bool {
        true
    }
}

/// Lets a contrastive loss keep all its in-batch negatives when the batch is split into micro-batches or among ranks.
pub trait ContrastiveKeys {
    /// The width of a row of [`Self::compute_keys`].
    fn width(&self) -> i64;

    /// Returns this micro-batch's keys, with a row for each step and no gradient. The trainer gathers those of the
    /// whole batch into [`Pass::global`].
    fn compute_keys(&self, micro_batch: &Batch, pass: &mut Pass) -> Tensor;

    /// Receives the keys of a whole batch, once in each attempt at an update, to enqueue if the update succeeds.
    fn stage_keys(&self, global_keys: &Tensor);
}
