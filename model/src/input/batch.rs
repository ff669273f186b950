//! Batches, and the collators that make them.

use tch::{Device, Tensor};

use super::distances::{DISTANCES, centred_embeddings, distances};
use super::{
    ChoiceScope, ChoiceTargets, DropoutSeed, Example, Packed, Packing, PairTargets, Pairing, Step, TextBatch,
    TextCollator,
};
use crate::compute::send;
use crate::ordering::Order;

/// A method's `collate_fn`, described as data. It holds no weights, so that loader threads can share it.
#[derive(Default)]
pub struct Collator {
    pub text: Option<TextCollator>,
    pub media: Option<Media>,
    /// The two kinds of target that a loss can ask for: the next step of a decoder, and the order of a pair.
    pub choices: Option<ChoiceScope>,
    pub pairs: Option<Pairing>,
}

#[derive(Clone, Copy)]
pub enum Media {
    /// [`Step::features`], as rows of this width.
    Features { width: usize },
    /// The mean of those rows, or zeros for a step that has none.
    Means { width: usize },
    /// The mean of the first and last rows and their difference, both centred within the procedure. The batch also
    /// gets its `distances`.
    Ends { width: usize },
    /// [`Step::pixels`], as one row of bytes.
    Pixels,
}

/// Shuffled procedures, each of at least 2 steps.
pub struct Batch {
    pub procedures: Vec<Vec<Step>>,
    /// A sequence for each procedure, and a row for each step.
    pub steps: Packing,
    text: Option<TextBatch>,
    media: Option<Packed>,
    /// Each procedure's `[steps * steps, DISTANCES]`, one below the other.
    pub distances: Option<Tensor>,
}

/// A batch with its targets.
pub struct TrainBatch {
    pub batch: Batch,
    pub truths: Vec<Order>,
    choices: Option<ChoiceTargets>,
    pairs: Option<PairTargets>,
}

const NOT_COLLATED: &str = "a method reads only what its collator asks for";

impl Collator {
    pub fn batch(&self, procedures: Vec<Vec<Step>>, device: Device) -> Batch {
        let seed_of = |steps: &Vec<Step>| DropoutSeed::of(steps.iter().map(|step| step.seed));
        let step_seeds = procedures.iter().flatten().map(|step| step.seed);
        Batch {
            steps: Packing::new(procedures.iter().map(Vec::len), device).with_seeds(procedures.iter().map(seed_of)),
            text: self.text.as_ref().map(|arrange| arrange(&procedures, device)),
            media: self.media.map(|media| media.pack(&procedures, device).with_seeds(step_seeds)),
            distances: self.media.and_then(|media| media.distances(&procedures, device)),
            procedures,
        }
    }

    pub fn train_batch(&self, examples: Vec<Example>, device: Device) -> TrainBatch {
        let (procedures, truths): (_, Vec<_>) = examples.into_iter().map(|one| (one.steps, one.truth)).unzip();
        let batch = self.batch(procedures, device);
        TrainBatch {
            choices: self.choices.map(|choice_scope| ChoiceTargets::new(&batch.steps, &truths, choice_scope)),
            pairs: self.pairs.map(|pairing| PairTargets::new(&batch, &truths, pairing)),
            batch,
            truths,
        }
    }
}

impl Media {
    fn distances(self, procedures: &[Vec<Step>], device: Device) -> Option<Tensor> {
        let Self::Ends { width } = self else { return None };
        let values: Vec<f32> = procedures.iter().flat_map(|steps| distances(steps, width)).collect();
        Some(send(&values, device).view([-1, DISTANCES as i64]))
    }

    fn pack(self, procedures: &[Vec<Step>], device: Device) -> Packed {
        let steps = || procedures.iter().flatten();
        match self {
            Self::Features { width } => {
                let features: Vec<&[f32]> = steps().map(|step| &step.features[..]).collect();
                let rows = send(&features.concat(), device).view([-1, width as i64]);
                Packed::new(rows, features.iter().map(|own| own.len() / width))
            }
            Self::Means { width } => {
                let means: Vec<Vec<f32>> = steps().map(|step| mean_row(&step.features, width)).collect();
                Packed::new(send(&means.concat(), device).view([-1, width as i64]), vec![1; means.len()])
            }
            Self::Ends { width } => {
                let mut rows = Vec::new();
                for [start, end] in procedures.iter().flat_map(|steps| centred_embeddings(steps.iter(), width)) {
                    rows.extend(start.iter().zip(&end).map(|(start, end)| (start + end) / 2.0));
                    rows.extend(start.iter().zip(&end).map(|(start, end)| end - start));
                }
                Packed::new(send(&rows, device).view([-1, 2 * width as i64]), vec![1; steps().count()])
            }
            Self::Pixels => {
                let images: Vec<&[u8]> = steps().map(|step| &step.pixels[..]).collect();
                let rows = send(&images.concat(), device).view([images.len() as i64, -1]);
                Packed::new(rows, vec![1; images.len()])
            }
        }
    }
}

fn mean_row(rows: &[f32], width: usize) -> Vec<f32> {
    let count = (rows.len() / width) as f32;
    let mut mean = vec![0.0; width];
    for row in rows.chunks(width) {
        mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += value / count);
    }
    mean
}

impl Batch {
    pub fn device(&self) -> Device {
        self.steps.device()
    }

    /// Returns the steps of all procedures, in row order.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.procedures.iter().flatten()
    }

    /// Returns each procedure's number of steps.
    pub fn lengths(&self) -> Vec<usize> {
        self.steps.lengths().collect()
    }

    pub fn text(&self) -> &TextBatch {
        self.text.as_ref().expect(NOT_COLLATED)
    }

    /// A sequence for each step.
    pub fn media(&self) -> &Packed {
        self.media.as_ref().expect(NOT_COLLATED)
    }
}

impl TrainBatch {
    pub fn choices(&self) -> &ChoiceTargets {
        self.choices.as_ref().expect(NOT_COLLATED)
    }

    pub fn pairs(&self) -> &PairTargets {
        self.pairs.as_ref().expect(NOT_COLLATED)
    }
}
