//! What the trainer and the searches ask of a model.
//!
//! A method sees steps only as they are shown. The truth comes beside them in training, and not at all in prediction.

use anyhow::Result;
use tch::Tensor;

use crate::input::{Batch, Collator, Lesson, Step};
use crate::layers::Pass;
use crate::ordering::Prediction;
use crate::settings::PairScope;

pub trait Method {
    /// How loader threads are to make its batches.
    fn collator(&self) -> Collator;

    /// A scalar to minimize: a mean, in which each procedure weighs by its [`Self::batch_share`].
    fn loss(&self, lesson: &Lesson, pass: &Pass) -> Tensor;

    /// False if it learns nothing from procedures. It is then never asked for a loss.
    fn learns(&self) -> bool {
        true
    }

    /// Given if the procedures of a batch meet in its loss, so that a batch that is cut needs previews.
    fn previewer(&self) -> Option<&dyn Previewer> {
        None
    }

    /// Finds the weights of a method that learns none by gradients, from procedures in true order.
    fn solve(&self, _procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        Ok(())
    }

    /// Called before each attempt at an update, and after the one that succeeds, for state that follows the weights.
    fn before_update(&self) {}
    fn after_update(&self) {}

    /// Orders each procedure's steps as they are shown.
    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>>;

    /// Whether its predictions have odds for each pair, by which a given order is checked.
    fn gives_odds(&self) -> bool {
        true
    }

    /// How much of `train.batch` a procedure of this many steps fills.
    fn batch_share(&self, _steps: usize) -> usize {
        1
    }

    /// The pairs that training shuffles one by one, in place of whole procedures.
    fn lone_pairs(&self) -> Option<PairScope> {
        None
    }

    /// The longest sequence that attention meets in steps of so many tokens. Batches are grouped by it.
    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        tokens.len() + tokens.iter().sum::<usize>()
    }

    /// Whether steps of so many tokens fit the text encoder's positions, with nothing cut.
    fn fits(&self, _tokens: &[usize], _title_tokens: usize) -> bool {
        true
    }
}

/// What lets a batch be learned in pieces, or by several processes, though its procedures meet in the loss.
pub trait Previewer {
    /// Of a row of [`Self::preview`].
    fn width(&self) -> i64;

    /// What the other pieces need of this one, with a row for each step. Each piece's [`Pass::whole`] has those of all.
    /// The rows carry no gradient.
    fn preview(&self, piece: &Batch, pass: &mut Pass) -> Tensor;

    /// Is given the previews of a whole batch, once in each attempt at an update.
    fn remember(&self, previews: &Tensor);
}
