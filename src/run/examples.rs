//! A dataset's split as a model reads it. Steps are read from the shards when asked for, so memory does not grow
//! with the dataset's media.

use std::path::Path;

use anyhow::{Result, ensure};
use hvo_model::device::Device;
use hvo_model::encoders::{Framing, Tokenizer};
use hvo_model::methods::{Encoders, Step, VisualInput};
use hvo_model::ordering::Order;
use hvo_model::settings::{Inputs, StepText};
use hvo_model::train::Examples;

use super::features::{Features, framed};
use super::folder::Definition;
use crate::console::{Progress, note};
use crate::dataset::{Contents, Dataset, IndexEntry, StepContent};
use crate::procedure::{Split, full_text, tidy};

/// Procedures whose text is tried on the tokenizer.
const LANGUAGE_SAMPLE: usize = 50;

/// Turns a stored step into a model's input.
pub struct Preparer {
    inputs: Inputs,
    reads: Contents,
    tokenizer: Option<Tokenizer>,
    vision: Option<Vision>,
}

enum Vision {
    Frozen(Box<Features>),
    Tuned(Framing),
}

impl Preparer {
    pub fn new(definition: &Definition, encoders: Encoders, device: Device, cache: &Path) -> Result<Self> {
        let vision = |folder| match definition.method.visual_input() {
            VisualInput::Pixels(framing) => Ok(Vision::Tuned(framing)),
            VisualInput::Frames(readout) | VisualInput::Picture(readout) => {
                Features::open(folder, readout, device, cache).map(|features| Vision::Frozen(features.into()))
            }
        };
        Ok(Self {
            inputs: definition.method.inputs().clone(),
            reads: definition.reads,
            tokenizer: encoders.text.map(Tokenizer::open).transpose()?,
            vision: encoders.vision.map(vision).transpose()?,
        })
    }

    fn text_of(&self, step: &StepContent) -> String {
        match self.inputs.step_text {
            StepText::Headline => tidy(step.headline_or_text()),
            StepText::Full => tidy(&full_text(&step.headline, &step.text)),
        }
    }

    fn prepare(&self, content: StepContent) -> Result<Step> {
        let mut step = Step::default();
        if let Some(tokenizer) = &self.tokenizer {
            step.tokens = tokenizer.encode(&self.text_of(&content), self.inputs.max_tokens.get())?;
        }
        let jpegs = if self.reads.frames { content.images.frames } else { vec![content.images.picture] };
        match &self.vision {
            Some(Vision::Frozen(features)) => step.features = features.of(&jpegs)?,
            Some(Vision::Tuned(framing)) => step.pixels = framed(&jpegs[0], *framing)?,
            None => {}
        }
        Ok(step)
    }
}

pub struct SplitExamples<'a> {
    dataset: &'a Dataset,
    pub entries: Vec<&'a IndexEntry>,
    preparer: &'a Preparer,
}

impl<'a> SplitExamples<'a> {
    /// `max_steps` is the model's limit. A procedure past it is an error, never left out of a score.
    pub fn new(dataset: &'a Dataset, split: Split, preparer: &'a Preparer, max_steps: usize) -> Result<Self> {
        let (has, reads) = (dataset.manifest.recipe.contents, preparer.reads);
        ensure!(
            reads.without(has) == Contents::NOTHING,
            "this run reads {reads}, but the dataset {} has only {has}",
            dataset.manifest.name
        );
        let entries: Vec<&IndexEntry> =
            dataset.entries.iter().filter(|entry| entry.record.split == Some(split)).collect();
        for IndexEntry { record, samples, .. } in &entries {
            let steps = samples.len();
            ensure!(
                steps <= max_steps,
                "{} has {steps} steps, and this text encoder has room for {max_steps}",
                record.id
            );
        }
        Ok(Self { dataset, entries, preparer })
    }

    pub fn warn_of_an_unknown_language(&self) -> Result<()> {
        let Some(tokenizer) = &self.preparer.tokenizer else { return Ok(()) };
        let mut texts = Vec::new();
        for entry in self.entries.iter().take(LANGUAGE_SAMPLE) {
            let steps = self.dataset.read(entry, Contents::NOTHING)?;
            texts.extend(steps.iter().map(|step| self.preparer.text_of(step)));
        }
        if !tokenizer.knows_the_language_of(&texts.join(" "))? {
            let encoder = &self.preparer.inputs.text_encoder;
            note!(
                "warning: the tokenizer of {encoder} does not know the language of these steps. Train with a multilingual inputs.text_encoder."
            );
        }
        Ok(())
    }

    /// Computes the features that the cache lacks, so that the cost shows before training and not within it.
    pub fn fill_feature_cache(&self, label: &str, should_stop: impl Fn() -> bool) -> Result<()> {
        if let Some(Vision::Frozen(_)) = self.preparer.vision {
            let progress = Progress::new(label, self.count());
            for procedure in (0..self.count()).take_while(|_| !should_stop()) {
                self.load(procedure)?;
                progress.advance(1);
            }
        }
        Ok(())
    }
}

impl Examples for SplitExamples<'_> {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn id(&self, procedure: usize) -> &str {
        &self.entries[procedure].record.id
    }

    fn step_count(&self, procedure: usize) -> usize {
        self.entries[procedure].samples.len()
    }

    fn alternatives(&self, procedure: usize) -> Vec<Order> {
        self.entries[procedure].record.alternatives.iter().cloned().filter_map(Order::new).collect()
    }

    fn load(&self, procedure: usize) -> Result<Vec<Step>> {
        let steps = self.dataset.read(self.entries[procedure], self.preparer.reads)?;
        steps.into_iter().map(|step| self.preparer.prepare(step)).collect()
    }
}
