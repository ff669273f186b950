//! Steps as a model takes them: whole batches, laid out on the host and sent ahead to the device.
//!
//! Sequences of different lengths travel packed, as one `[rows, width]` tensor and where each lies. Only attention
//! pads them, so no matrix product is spent on padding, and no procedure's result depends on its batch.

mod ahead;
mod batch;
mod choices;
mod packed;
mod packing;
mod pairs;
mod prefix_tree;
mod step;
mod text;

pub use self::ahead::load_ahead;
pub use self::batch::{Batch, Collator, Lesson, Media};
pub use self::choices::{Choices, Choosing, TrueChoices};
pub use self::packed::{Packed, Selection};
pub use self::packing::{Name, Packing};
pub use self::pairs::{PairDraw, Pairing, Pairs, TruePairs};
pub use self::prefix_tree::PrefixTree;
pub use self::step::{Example, Plain, Step};
pub use self::text::{Arrangement, Layout, TextFormat};
