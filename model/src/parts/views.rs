//! BERSON's two levels of pooling. A step is read once in each pair that it is in, and each reading is a view of it.

use anyhow::Result;
use tch::Tensor;

use crate::input::Packed;
use crate::layers::{AttentionPooling, Linear};
use crate::weights::Scope;

pub struct ViewPooling {
    /// Makes a view's tokens one vector.
    pub tokens: AttentionPooling,
    weight: Linear,
}

impl ViewPooling {
    pub fn new(scope: &Scope, width: i64) -> Result<Self> {
        let tokens = AttentionPooling::new(&scope.at("tokens"), width)?;
        Ok(Self { tokens, weight: Linear::without_bias(&scope.at("views"), width, 1)? })
    }

    /// `[steps, width]`, from the rows of `views` that each step has.
    pub fn steps(&self, views: &Tensor, of_step: Vec<Vec<usize>>) -> Tensor {
        let views = Packed::gather(views, of_step);
        views.softmax_mean(&self.weight.forward(&views.rows))
    }
}
