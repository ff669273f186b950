//! A finished run at work: scoring, ordering and checking.

mod assessment;
mod ensemble;
mod predict;
mod reordered;
mod sheet;

pub use self::assessment::{Assessment, Assessor, MANY_STEPS, Mistake};
pub use self::ensemble::{Ensemble, Members};
pub use self::predict::{Answer, Predictor};
pub use self::reordered::Target;
