//! What a model is trained and scored on.

use anyhow::Result;
use serde::Serialize;

use crate::methods::{Method, Step};
use crate::ordering::{Order, Outcome, Prediction, Shuffle};

/// The procedures of one split, numbered from 0.
pub trait Examples: Sync {
    fn count(&self) -> usize;
    fn id(&self, procedure: usize) -> String;

    /// Other valid orders, as true positions.
    fn alternatives(&self, _procedure: usize) -> Vec<Order> {
        Vec::new()
    }

    /// Each step's number of tokens, counted to at least one past the limit. It reads no media.
    fn token_counts(&self, procedure: usize) -> Result<Vec<usize>>;

    /// In true order.
    fn load(&self, procedure: usize) -> Result<Vec<Step>>;

    /// The steps at two true positions.
    fn load_pair(&self, procedure: usize, positions: [usize; 2]) -> Result<Vec<Step>> {
        self.load(procedure).map(|steps| positions.map(|position| steps[position].clone()).into())
    }
}

/// How much of the text a model does not see. No step and no procedure is ever left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cuts {
    /// Those over `inputs.max_tokens`.
    pub steps: usize,
    /// Those that are shortened further, or parted, to fit the text encoder's positions.
    pub procedures: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub steps: usize,
    pub longest_sequence: usize,
}

/// The sizes of some examples, as one method meets them.
pub struct Survey {
    pub(super) sizes: Vec<Size>,
    pub cuts: Cuts,
}

impl Survey {
    pub fn of(
        method: &dyn Method,
        examples: &dyn Examples,
        max_tokens: usize,
        on_procedure: impl Fn(),
    ) -> Result<Self> {
        let mut cuts = Cuts::default();
        let size = |procedure| {
            let mut tokens = examples.token_counts(procedure)?;
            cuts.steps += tokens.iter().filter(|&&count| count > max_tokens).count();
            tokens.iter_mut().for_each(|count| *count = max_tokens.min(*count));
            cuts.procedures += usize::from(!method.fits(&tokens));
            on_procedure();
            Ok(Size { steps: tokens.len(), longest_sequence: method.longest_sequence(&tokens) })
        };
        Ok(Self { sizes: (0..examples.count()).map(size).collect::<Result<_>>()?, cuts })
    }
}

/// Predicts every procedure under its scoring shuffle.
pub fn evaluate(examples: &dyn Examples, predict: impl Fn(&[Step]) -> Prediction) -> Result<Vec<Outcome>> {
    let outcome = |procedure| {
        let steps = examples.load(procedure)?;
        let shuffle = Shuffle::for_scoring(&examples.id(procedure), steps.len());
        let prediction = predict(&shuffle.apply(steps));
        Ok(Outcome { prediction, truth: shuffle.truth(&examples.alternatives(procedure)) })
    };
    (0..examples.count()).map(outcome).collect()
}
