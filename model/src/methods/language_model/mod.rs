//! A language model that was never trained to order steps. A small one runs here, and says how likely they are in each
//! place. A large one runs on a server, and is asked.

mod asking;
mod likelihood;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use self::asking::Asker;
use super::common::{Design, Entry, Kit, Method, Rank, StepForm, Values};
use crate::encoders::Llama;
use crate::input::{Batch, Collator, Lesson, Plain, Step};
use crate::layers::Pass;
use crate::ordering::{Alarm, Calibration, CalibrationState, Order, Prediction, Proportion};
use crate::random::Rng;
use crate::settings::{Count, Inputs, MAX_FRAMES, Size, StepText, VisualInput};

pub const ENTRY: Entry = Entry {
    rank: Rank::Untrained,
    takes_gaps: true,
    step_form: StepForm::Plain,
    judges_pairs: true,
    readings: |_| 0.0,
    ..Entry::of::<Settings>("language-model", "A pretrained language model as it is, here or on a server")
};

const SMOLLM: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// What `make results RESULTS=language_model` sets on validation, for the usual inputs.
const OF_SMOLLM: CalibrationState = CalibrationState {
    alarm: Alarm { threshold: 0.296, n: 100, moved: Some(Proportion { value: 0.243, interval: [0.179, 0.327] }) },
    calibration: Some(Calibration { scale: 0.566, power: 1.25 }),
};

#[derive(Serialize, Deserialize)]
struct Settings {
    /// Shuffles in which a server is asked. Each is also asked reversed.
    shuffles: Count<32>,
    /// Of each clip, that a server is sent.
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

impl Design for Settings {
    fn at(_: Size) -> Values<Self> {
        let own = Self { shuffles: Count(2), frames: Count(3) };
        Values { inputs: usual_inputs(), beam: Some(Count(16)), train: None, own }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Jpegs)
    }

    /// Any other model gets the same threshold, and nothing that would vouch for it.
    fn gauge(&self, inputs: &Inputs) -> CalibrationState {
        if *inputs == usual_inputs() {
            return OF_SMOLLM;
        }
        CalibrationState {
            alarm: Alarm { threshold: OF_SMOLLM.alarm.threshold, ..Alarm::default() },
            calibration: None,
        }
    }

    fn build(&self, kit: &Kit) -> Result<Box<dyn Method>> {
        let judge = match kit.encoders.server.cloned() {
            Some(server) => Judge::Asked(Asker { server, shuffles: self.shuffles.get(), frames: self.frames.get() }),
            None => Judge::Local(Llama::open(&kit.scope.at("text"), kit.text_folder()?)?.into()),
        };
        Ok(Box::new(LanguageModel { judge, beam: kit.beam }))
    }
}

struct LanguageModel {
    judge: Judge,
    beam: usize,
}

enum Judge {
    Local(Box<Llama>),
    Asked(Asker),
}

impl LanguageModel {
    /// The model meets the steps in an order that follows from their content. So neither its answer nor a tie can
    /// depend on how they were given.
    fn order(&self, steps: &[Step]) -> Result<Prediction> {
        let mut shown: Vec<usize> = (0..steps.len()).collect();
        shown.sort_by_cached_key(|&step| (Rng::keyed(0, &steps[step].plain.text).next_u64(), &steps[step].plain));
        let plain: Vec<&Plain> = shown.iter().map(|&step| &steps[step].plain).collect();
        let prediction = match &self.judge {
            Judge::Local(model) => likelihood::odds(|texts| model.likelihoods(texts), &plain)?.best(self.beam),
            Judge::Asked(asker) => asker.order(&plain, self.beam)?,
        };
        Ok(prediction.renumbered(&Order::new(shown).expect("sorting keeps each step")))
    }
}

impl Method for LanguageModel {
    fn collator(&self) -> Collator {
        Collator::default()
    }

    fn learns(&self) -> bool {
        false
    }

    fn loss(&self, _: &Lesson, _: &Pass) -> Tensor {
        unreachable!("it learns nothing")
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        batch.procedures.iter().map(|steps| self.order(steps)).collect()
    }
}
