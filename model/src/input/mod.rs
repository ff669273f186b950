//! Model inputs: batches that are collated on the host and prefetched to the device.
//!
//! Sequences of different lengths are packed into one `[rows, width]` tensor with offsets. Only attention pads them, so
//! no matrix product is spent on padding, and no procedure's result depends on its batch.

mod batch;
mod choices;
mod distances;
mod packed;
mod packing;
mod pairs;
mod prefetch;
mod prefix_tree;
mod step;
mod successors;
mod text;

pub use self::batch::{Batch, Collator, Media, TrainBatch};
pub use self::choices::{ChoiceScope, ChoiceTargets, Choices};
pub use self::distances::{DISTANCES, centred_embeddings};
pub use self::packed::{Packed, Selection};
pub use self::packing::{DropoutSeed, Packing};
pub use self::pairs::{PairSampling, PairTargets, Pairing, Pairs};
pub use self::prefetch::prefetch;
pub use self::prefix_tree::PrefixTree;
pub use self::step::{Example, Step};
pub use self::successors::{SuccessorIndex, successor_loss};
pub use self::text::{TextBatch, TextCollator, TextFormat};
