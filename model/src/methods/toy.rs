//! A minimal method to copy: a pointer over the mean of each step's token states.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, Values, pretrained};
use crate::encoders::TextEncoder;
use crate::input::{Batch, ChoiceScope, Collator, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{Pointer, StepVectors};
use crate::settings::{Count, Dropout, Inputs, Size, TrainSettings};

pub const ENTRY: Entry = Entry::of::<Settings>("toy", "Text: the mean of each step's states, and a pointer");

#[derive(Serialize, Deserialize)]
struct Settings {
    /// The dropout on each step's mean state.
    mean_dropout: Dropout,
    #[serde(flatten)]
    pointer: PointerSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        Values {
            inputs: Inputs::text(pretrained::bert(size)),
            beam: Some(Count(16)),
            train: Some(TrainSettings::usual(size)),
            own: Self { mean_dropout: Dropout(size.pick(0.1, 0.1, 0.0)), pointer: PointerSettings::at(size) },
        }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let text = ctx.text_encoder()?;
        let pointer = self.pointer.pointer(ctx, text.width(), false)?;
        Ok(Box::new(Toy { text, pointer, mean_dropout: self.mean_dropout, beam: ctx.beam }))
    }
}

struct Toy {
    text: TextEncoder,
    pointer: Pointer,
    mean_dropout: Dropout,
    beam: usize,
}

impl Toy {
    fn encode(&self, batch: &Batch, pass: &Pass) -> StepVectors {
        let means = self.text.encode(batch.text(), pass).mean();
        let dropped = pass.dropout(means, &batch.steps, self.mean_dropout.rate());
        StepVectors { vectors: batch.steps.of(dropped), tokens: None }
    }
}

impl Method for Toy {
    fn collator(&self) -> Collator {
        let text = Some(self.text.format.by_procedure());
        Collator { text, choices: Some(ChoiceScope::AllButLast), ..Collator::default() }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        self.pointer.loss(&self.encode(&train_batch.batch, pass), train_batch.choices(), pass)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let steps = self.encode(batch, &Pass::eval());
        Ok(pointer_search(&batch.lengths(), self.beam, self.pointer.next_steps(steps)))
    }
}
