//! joint's two questions about a pair of steps: which comes before the other, and whether it comes directly before.

use anyhow::Result;
use tch::Tensor;

use super::media::Distances;
use crate::input::{DISTANCES, Packed, Pairs};
use crate::layers::Linear;
use crate::weights::Scope;

/// The encoded steps of a batch.
pub struct Encoded<'a> {
    pub steps: Packed,
    pub distances: Option<Distances<'a>>,
}

#[derive(Clone, Copy)]
pub struct HeadShape {
    pub width: i64,
    pub hidden: i64,
    pub reads_distances: bool,
}

/// An MLP with one hidden layer, `g(a, b)`, on two steps and the distances between them.
struct PairMlp {
    as_first: Linear,
    as_second: Linear,
    distances: Option<Linear>,
    output: Linear,
}

impl PairMlp {
    fn new(scope: &Scope, HeadShape { width, hidden, reads_distances }: HeadShape) -> Result<Self> {
        let distances = || Linear::without_bias(&scope.at("distances"), 2 * DISTANCES as i64, hidden);
        Ok(Self {
            as_first: Linear::new(&scope.at("as_first"), width, hidden)?,
            as_second: Linear::without_bias(&scope.at("as_second"), width, hidden)?,
            distances: reads_distances.then(distances).transpose()?,
            output: Linear::without_bias(&scope.at("fit"), hidden, 1)?,
        })
    }

    /// Projects the steps once, and returns a function from pairs to `[pairs, 2]`, which is `g(a, b)` and `g(b, a)`.
    fn prepare(&self, Encoded { steps, distances }: &Encoded) -> impl Fn(&Pairs) -> Tensor {
        let as_first = self.as_first.forward(&steps.rows);
        let as_second = self.as_second.forward(&steps.rows);
        move |pairs| {
            let mut hidden = pairs.of(&as_first) + pairs.of(&as_second).flip(1);
            if let Some((layer, distances)) = self.distances.as_ref().zip(distances.as_ref()) {
                let forwards = distances.of(pairs);
                hidden += layer.forward(&Tensor::cat(&[&forwards, &forwards.flip(1)], 2));
            }
            self.output.forward(&hidden.gelu("none")).squeeze_dim(2)
        }
    }
}

/// The log-odds of `a` before `b` are `g(a, b) - g(b, a)`, so a pair and its reverse cannot disagree.
pub struct BeforeHead {
    pairs: PairMlp,
    /// The part of `g` that follows from `a` alone.
    earliness: Linear,
}

impl BeforeHead {
    pub fn new(scope: &Scope, shape: HeadShape) -> Result<Self> {
        let earliness = Linear::without_bias(&scope.at("earliness"), shape.width, 1)?;
        Ok(Self { pairs: PairMlp::new(scope, shape)?, earliness })
    }

    /// Returns a function from pairs to `[pairs]`, their log-odds.
    pub fn prepare(&self, encoded: &Encoded) -> impl Fn(&Pairs) -> Tensor {
        let of_pairs = self.pairs.prepare(encoded);
        let earliness = self.earliness.forward(&encoded.steps.rows).squeeze_dim(1);
        move |pairs| {
            let both_ways = of_pairs(pairs) + pairs.of(&earliness);
            both_ways.select(1, 0) - both_ways.select(1, 1)
        }
    }
}

/// Scores `b` as the step that directly follows `a`. Before training, that is the similarity of their text plus the
/// continuity of their clips.
pub struct NextHead {
    pairs: PairMlp,
    /// It is added to the identity, and turns a step into the one that is expected after it.
    expectation: Linear,
    first_and_last: Linear,
}

impl NextHead {
    /// The inverse temperature of the cosine between two steps.
    const SIMILARITY_SCALE: f64 = 3.0;

    pub fn new(scope: &Scope, shape: HeadShape) -> Result<Self> {
        Ok(Self {
            pairs: PairMlp::new(scope, shape)?,
            expectation: Linear::zeros(&scope.at("expectation"), shape.width, shape.width)?,
            first_and_last: Linear::new(&scope.at("ends"), shape.width, 2)?,
        })
    }

    /// `[steps, 2]`: the logit of each step being the first, and of its being the last.
    pub fn of_first_and_last(&self, encoded: &Encoded) -> Tensor {
        self.first_and_last.forward(&encoded.steps.rows)
    }

    /// Returns a function from pairs to `[pairs, 2]`: the logit of the second following the first, and the reverse.
    pub fn prepare(&self, encoded: &Encoded) -> impl Fn(&Pairs) -> Tensor {
        let of_pairs = self.pairs.prepare(encoded);
        // The steps of a procedure share a subject, which would otherwise make them all similar. The 1 under the
        // root keeps a vector near zero from being scaled up to unit length.
        let centred = encoded.steps.centred();
        let directions = &centred / (centred.square().sum_dim_intlist(1, true, None) + 1.0).sqrt();
        let expected = (&directions + self.expectation.forward(&directions)) * Self::SIMILARITY_SCALE;
        move |pairs| {
            let similarity = (pairs.of(&expected) * pairs.of(&directions).flip(1)).sum_dim_intlist(2, false, None);
            let continuity = encoded.distances.as_ref().map(|distances| distances.of(pairs).select(2, 0));
            continuity.into_iter().fold(of_pairs(pairs) + similarity, |sum, term| sum + term)
        }
    }
}
