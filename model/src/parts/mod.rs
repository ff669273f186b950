//! Modules that several methods share, which are built from layers.

mod choice;
mod frames;
mod next_sentence;
mod pointer;
mod probe;
mod regions;
mod set_encoder;
mod views;

pub use choice::Scorer;
pub use frames::FeatureShape;
pub use next_sentence::PairClassifier;
pub use pointer::{Pointer, PointerShape, StepVectors};
pub use probe::{Columns, Intercept, LinearProbe, place};
pub use regions::{GridTokens, RegionReader};
pub use set_encoder::SetEncoder;
pub use views::ViewPooling;
