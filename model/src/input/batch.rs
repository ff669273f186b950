//! A batch, and how a method wants one made.

use tch::Device;

use super::{Arrangement, Choosing, Example, Layout, Name, Packed, Packing, Pairing, Step, TrueChoices, TruePairs};
use crate::compute::send;
use crate::ordering::Order;

/// What a method takes of a batch. It holds no weights, so that loader threads can share it.
#[derive(Default)]
pub struct Collator {
    pub text: Option<Arrangement>,
    pub media: Option<Media>,
    /// The two forms in which a loss can take the truth.
    pub choices: Option<Choosing>,
    pub pairs: Option<Pairing>,
}

#[derive(Clone, Copy)]
pub enum Media {
    /// [`Step::features`], as rows of this width.
    Features { width: usize },
    /// The mean of those rows, or zeros for a step that has none.
    Means { width: usize },
    /// [`Step::pixels`], as one row of bytes.
    Pixels,
}

/// Procedures as they are shown, each of at least 2 steps.
pub struct Batch {
    /// On the host.
    pub procedures: Vec<Vec<Step>>,
    /// A sequence for each procedure, and a row for each step.
    pub steps: Packing,
    text: Option<Layout>,
    media: Option<Packed>,
}

/// A batch to learn from.
pub struct Lesson {
    pub batch: Batch,
    pub truths: Vec<Order>,
    choices: Option<TrueChoices>,
    pairs: Option<TruePairs>,
}

const UNASKED: &str = "a method reads only what its collator asks for";

impl Collator {
    pub fn batch(&self, procedures: Vec<Vec<Step>>, device: Device) -> Batch {
        let name_of = |steps: &Vec<Step>| Name::of(steps.iter().map(|step| step.name));
        let names_of_steps = procedures.iter().flatten().map(|step| step.name);
        Batch {
            steps: Packing::new(procedures.iter().map(Vec::len), device).named(procedures.iter().map(name_of)),
            text: self.text.as_ref().map(|arrange| arrange(&procedures, device)),
            media: self.media.map(|media| media.pack(&procedures, device).named(names_of_steps)),
            procedures,
        }
    }

    pub fn lesson(&self, examples: Vec<Example>, device: Device) -> Lesson {
        let (procedures, truths): (_, Vec<_>) = examples.into_iter().map(|one| (one.steps, one.truth)).unzip();
        let batch = self.batch(procedures, device);
        Lesson {
            choices: self.choices.map(|choosing| TrueChoices::new(&batch.steps, &truths, choosing)),
            pairs: self.pairs.map(|pairing| TruePairs::new(&batch, &truths, pairing)),
            batch,
            truths,
        }
    }
}

impl Media {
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
            Self::Pixels => {
                let pictures: Vec<&[u8]> = steps().map(|step| &step.pixels[..]).collect();
                let rows = send(&pictures.concat(), device).view([pictures.len() as i64, -1]);
                Packed::new(rows, vec![1; pictures.len()])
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

    /// Those of all procedures, in the order of their rows.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.procedures.iter().flatten()
    }

    /// For each procedure, its steps.
    pub fn lengths(&self) -> Vec<usize> {
        self.steps.lengths().collect()
    }

    pub fn text(&self) -> &Layout {
        self.text.as_ref().expect(UNASKED)
    }

    /// A sequence for each step.
    pub fn media(&self) -> &Packed {
        self.media.as_ref().expect(UNASKED)
    }
}

impl Lesson {
    pub fn choices(&self) -> &TrueChoices {
        self.choices.as_ref().expect(UNASKED)
    }

    pub fn pairs(&self) -> &TruePairs {
        self.pairs.as_ref().expect(UNASKED)
    }
}
