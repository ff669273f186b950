//! What several methods are composed of, above the level of layers.

mod choice;
mod frames;
mod next_sentence;
mod pointer;
mod regions;
mod set_encoder;
mod views;

pub use choice::{
    Scorer, after_start, among_unplaced, as_slices, losses_of_choices, mean_of, placed_mask, true_prefixes,
};
pub use frames::{FeatureShape, Frames};
pub use next_sentence::PairClassifier;
pub use pointer::{Pointer, PointerShape, StepVectors};
pub use regions::{GridTokens, RegionReader};
pub use set_encoder::SetEncoder;
pub use views::ViewPooling;
