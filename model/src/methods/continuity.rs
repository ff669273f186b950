//! Orders clips so that each one's last frame is like the next one's first. It needs no training, encoder or text.

use anyhow::{Result, ensure};
use hvo_core::continuity;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Category, Entry, Method, MethodConfig, Values};
use crate::input::{Batch, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Alarm, Calibration, CalibrationState, Evidence, Prediction, Proportion};
use crate::settings::{Count, Inputs, Size, VisualInput};

pub const ENTRY: Entry = Entry {
    category: Category::Untrained,
    needs_media: true,
    judges_pairs: true,
    ..Entry::of::<Settings>("continuity", "Clips without training: each one ends as the next one starts")
};

/// What `make results RESULTS=continuity` sets on DROID's training and validation episodes.
const ON_DROID: CalibrationState = CalibrationState {
    alarm: Alarm {
        threshold: 1.952,
        by_length: [Some(1.423), Some(2.040), None],
        evidence: Evidence::BestMove,
        n: 351,
        moved: Some(Proportion { value: 0.830, interval: [0.782, 0.868] }),
    },
    calibration: Some(Calibration { scale: 1.237, power: 0.75 }),
};

#[derive(Serialize, Deserialize)]
struct Settings {}

impl MethodConfig for Settings {
    fn at(_: Size) -> Values<Self> {
        let inputs = Inputs { text: false, vision: Some(true), ..Inputs::words() };
        Values { inputs, beam: Some(Count(16)), train: None, own: Self {} }
    }

    fn validate(&self, inputs: &Inputs) -> Result<()> {
        ensure!(!inputs.text, "inputs.text is true, but this method reads only clips and images");
        Ok(())
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Ends)
    }

    fn calibration_state(&self, _: &Inputs) -> CalibrationState {
        ON_DROID
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        Ok(Box::new(Continuity { beam: ctx.beam }))
    }
}

struct Continuity {
    beam: usize,
}

impl Continuity {
    fn order(&self, steps: &[Step]) -> Prediction {
        let clips: Vec<_> = steps.iter().map(|step| step.ends.as_ref().expect("every step has media")).collect();
        continuity::order(&clips, self.beam)
    }
}

impl Method for Continuity {
    fn learns(&self) -> bool {
        false
    }

    fn loss(&self, _: &TrainBatch, _: &Pass) -> Tensor {
        unreachable!("it learns nothing")
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        Ok(batch.procedures.iter().map(|steps| self.order(steps)).collect())
    }
}
