//! What a model says of one procedure.

use super::{Order, PairOdds, Scored};

#[derive(Clone, Debug)]
pub struct Prediction {
    pub order: Order,
    /// The summed log-probabilities that the search maximized.
    pub score: f64,
    /// Given by the models that judge pairs.
    pub pairs: Option<PairOdds>,
    /// Whether the beam misses the best order, where the exact search can tell.
    pub beam_missed: Option<bool>,
    /// Given by the models that embed both modalities in one space.
    pub summaries: Option<Summaries>,
}

/// For each shown step, a unit vector of its media and one of its text.
#[derive(Clone, Debug)]
pub struct Summaries {
    pub video: Vec<Vec<f32>>,
    pub text: Vec<Vec<f32>>,
}

impl From<Scored> for Prediction {
    fn from(Scored { order, score }: Scored) -> Self {
        Self { order, score, pairs: None, beam_missed: None, summaries: None }
    }
}

impl From<Order> for Prediction {
    fn from(order: Order) -> Self {
        Scored { order, score: 0.0 }.into()
    }
}
