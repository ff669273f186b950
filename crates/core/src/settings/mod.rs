//! The settings that all methods share, and the types from which each builds its own.

mod device;
mod inputs;
mod ranges;
mod size;
pub mod table;
mod training;

pub use self::device::{DeviceChoice, Precision};
pub use self::inputs::{
    DatasetKind, ImageTransform, Inputs, MAX_FRAMES, MAX_TITLE_TOKENS, MAX_TOKENS, PairScope, Readout, StepText,
    TextInput, VisualInput,
};
pub use self::ranges::{Beam, Count, Dropout, HeadCount, Hidden, LayerCount, Width, ensure_within};
pub use self::size::Size;
pub use self::training::{Schedule, TrainSettings};
