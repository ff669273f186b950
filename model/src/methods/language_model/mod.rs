//! A language model that was never trained to order steps. A small one runs here, and says how likely they are in each
//! place. A large one runs on a server, and is asked.

mod asking;
mod likelihood;

use anyhow::Result;
use hvo_core::question::RawStep;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use self::asking::ChatOrderer;
use super::common::{BuildContext, Category, Entry, Method, MethodConfig, StepForm, Values};
use crate::encoders::Llama;
use crate::input::{Batch, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Alarm, Calibration, CalibrationState, Evidence, Order, Prediction, Proportion};
use crate::random::Rng;
use crate::settings::{Count, Inputs, MAX_FRAMES, Size, StepText, VisualInput};

pub const ENTRY: Entry = Entry {
    category: Category::Untrained,
    allows_missing_media: true,
    step_form: StepForm::Raw,
    judges_pairs: true,
    ..Entry::of::<Settings>("language-model", "A pretrained language model as it is, here or on a server")
};

const SMOLLM: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// What `make results RESULTS=language_model` sets on validation, for the usual inputs.
const OF_SMOLLM: CalibrationState = CalibrationState {
    alarm: Alarm {
        threshold: 1.585,
        by_length: [None, Some(1.585), Some(2.186)],
        evidence: Evidence::BestMove,
        n: 100,
        moved: Some(Proportion { value: 0.217, interval: [0.162, 0.284] }),
    },
    calibration: Some(Calibration { scale: 0.567, power: 1.25 }),
};

#[derive(Serialize, Deserialize)]
struct Settings {
    /// The number of shuffles that a server is asked about. Each is also sent reversed.
    shuffles: Count<32>,
    /// The number of frames from each clip that a server is sent.
    frames: Count<MAX_FRAMES>,
}

fn usual_inputs() -> Inputs {
    Inputs {
        title: Some(true),
        vision: Some(true),
        server: Some(String::new()),
        step_text: StepText::Headline,
        ..Inputs::text(SMOLLM)
    }
}

impl MethodConfig for Settings {
    fn at(_: Size) -> Values<Self> {
        let own = Self { shuffles: Count(2), frames: Count(3) };
        Values { inputs: usual_inputs(), beam: Some(Count(16)), train: None, own }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Jpegs)
    }

    fn calibration_state(&self, inputs: &Inputs) -> CalibrationState {
        if *inputs == usual_inputs() { OF_SMOLLM } else { CalibrationState::default() }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let judge = match ctx.encoders.server.cloned() {
            Some(server) => {
                Backend::Asked(ChatOrderer { server, shuffles: self.shuffles.get(), frames: self.frames.get() })
            }
            None => Backend::Local(Llama::open(&ctx.scope.at("text"), ctx.text_folder()?)?.into()),
        };
        Ok(Box::new(LanguageModel { judge, beam: ctx.beam }))
    }
}

struct LanguageModel {
    judge: Backend,
    beam: usize,
}

enum Backend {
    Local(Box<Llama>),
    Asked(ChatOrderer),
}

impl LanguageModel {
    /// The model meets the steps in an order that follows from their content. So neither its answer nor a tie can
    /// depend on how they were given.
    fn order(&self, steps: &[Step]) -> Result<Prediction> {
        let mut shown: Vec<usize> = (0..steps.len()).collect();
        shown.sort_by_cached_key(|&step| (Rng::keyed(0, &steps[step].raw.text).next_u64(), &steps[step].raw));
        let raw: Vec<&RawStep> = shown.iter().map(|&step| &steps[step].raw).collect();
        let prediction = match &self.judge {
            Backend::Local(model) => likelihood::odds(|texts| model.likelihoods(texts), &raw)?.best(self.beam),
            Backend::Asked(asker) => asker.order(&raw, self.beam)?,
        };
        Ok(prediction.renumbered(&Order::new(shown).expect("sorting keeps each step")))
    }
}

impl Method for LanguageModel {
    fn learns(&self) -> bool {
        false
    }

    fn loss(&self, _: &TrainBatch, _: &Pass) -> Tensor {
        unreachable!("it learns nothing")
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        batch.procedures.iter().map(|steps| self.order(steps)).collect()
    }
}
