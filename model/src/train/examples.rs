//! What a model is trained and scored on.

use anyhow::Result;
use serde::Serialize;

use crate::input::Step;
use crate::methods::Method;
use crate::ordering::{Group, Truth};

/// The procedures of one split, numbered from 0.
pub trait Examples: Sync {
    fn count(&self) -> usize;
    fn id(&self, procedure: usize) -> String;

    fn group(&self, procedure: usize) -> Group {
        Group::named(&self.id(procedure))
    }

    /// In true positions, if other orders than that of its steps may be valid.
    fn truth(&self, _procedure: usize) -> Option<Truth> {
        None
    }

    /// Each step's number of tokens, counted to at least one past the limit. It reads no media.
    fn token_counts(&self, procedure: usize) -> Result<Vec<usize>>;

    /// The length of [`Step::title`], which is empty unless the method takes the title separately.
    fn title_tokens(&self, _procedure: usize) -> Result<usize> {
        Ok(0)
    }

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
pub(super) struct Footprint {
    pub steps: usize,
    pub tokens: usize,
    pub longest_sequence: usize,
}

impl Footprint {
    /// A rough measure of the memory that it takes.
    pub fn bulk(self) -> usize {
        self.steps + self.tokens
    }
}

/// Examples with their footprints, as one method meets them.
pub struct Survey<'a> {
    pub examples: &'a dyn Examples,
    pub(super) footprints: Vec<Footprint>,
    pub cuts: Cuts,
}

impl<'a> Survey<'a> {
    pub fn of(
        method: &dyn Method,
        examples: &'a dyn Examples,
        max_tokens: usize,
        on_procedure: impl Fn(),
    ) -> Result<Self> {
        let mut cuts = Cuts::default();
        let mut footprints = Vec::new();
        for procedure in 0..examples.count() {
            let mut tokens = examples.token_counts(procedure)?;
            cuts.steps += tokens.iter().filter(|&&count| count > max_tokens).count();
            tokens.iter_mut().for_each(|count| *count = max_tokens.min(*count));
            if !method.fits(&tokens, examples.title_tokens(procedure)?) {
                cuts.procedures += 1;
            }
            let longest_sequence = method.longest_sequence(&tokens);
            footprints.push(Footprint { steps: tokens.len(), tokens: tokens.iter().sum(), longest_sequence });
            on_procedure();
        }
        Ok(Self { examples, footprints, cuts })
    }
}
