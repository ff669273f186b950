//! What a model is trained and scored on.

use anyhow::Result;
use serde::Serialize;

use crate::input::Step;
use crate::methods::Method;
use crate::ordering::{Group, Truth};

/// The procedures of one split, indexed from 0 like a map-style PyTorch `Dataset`.
pub trait Examples: Sync {
    fn count(&self) -> usize;
    fn id(&self, procedure: usize) -> String;

    fn group(&self, procedure: usize) -> Group {
        Group::named(&self.id(procedure))
    }

    /// The set of valid orders, in true positions, if there may be more than one.
    fn truth(&self, _procedure: usize) -> Option<Truth> {
        None
    }

    /// Each step's number of tokens, counted to at least one past the limit. It reads no media.
    fn token_counts(&self, procedure: usize) -> Result<Vec<usize>>;

    /// The length of [`Step::title`], which is empty unless the method takes the title separately.
    fn title_tokens(&self, _procedure: usize) -> Result<usize> {
        Ok(0)
    }

    /// Returns the steps in true order.
    fn load(&self, procedure: usize) -> Result<Vec<Step>>;

    /// The steps at two true positions.
    fn load_pair(&self, procedure: usize, positions: [usize; 2]) -> Result<Vec<Step>> {
        self.load(procedure).map(|steps| positions.map(|position| steps[position].clone()).into())
    }
}

/// Counts what truncation hides from a model. No step and no procedure is ever left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Truncations {
    /// The steps that exceed `inputs.max_tokens`.
    pub steps: usize,
    /// The procedures that are shortened further, or split, to fit the text encoder's positions.
    pub procedures: usize,
}

#[derive(Clone, Copy)]
pub(super) struct ExampleSize {
    pub steps: usize,
    pub tokens: usize,
    pub longest_sequence: usize,
}

impl ExampleSize {
    /// A rough measure of the memory that it takes.
    pub fn cost(self) -> usize {
        self.steps + self.tokens
    }
}

/// Examples with their lengths under one method, from which batches are planned without loading any media.
pub struct LengthIndex<'a> {
    pub examples: &'a dyn Examples,
    pub(super) sizes: Vec<ExampleSize>,
    pub cuts: Truncations,
}

impl<'a> LengthIndex<'a> {
    pub fn of(
        method: &dyn Method,
        examples: &'a dyn Examples,
        max_tokens: usize,
        on_procedure: impl Fn(),
    ) -> Result<Self> {
        let mut cuts = Truncations::default();
        let mut sizes = Vec::new();
        for procedure in 0..examples.count() {
            let mut tokens = examples.token_counts(procedure)?;
            cuts.steps += tokens.iter().filter(|&&count| count > max_tokens).count();
            tokens.iter_mut().for_each(|count| *count = max_tokens.min(*count));
            if !method.fits(&tokens, examples.title_tokens(procedure)?) {
                cuts.procedures += 1;
            }
            let longest_sequence = method.longest_sequence(&tokens);
            sizes.push(ExampleSize { steps: tokens.len(), tokens: tokens.iter().sum(), longest_sequence });
            on_procedure();
        }
        Ok(Self { examples, sizes, cuts })
    }
}
