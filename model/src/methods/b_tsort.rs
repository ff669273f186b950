//! B-TSort (Prabhumoye et al., 2020): BERT judges each pair once, and a topological sort orders the verdicts.
//!
//! The released code numbers steps by their true position, so that its cycles break towards the truth. Here the sort
//! knows only where a step was shown.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, Values, pretrained};
use super::pairwise::{PairOptions, PairSettings, Pairwise};
use crate::input::{Batch, Collator, Pairs, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{PairOdds, Prediction};
use crate::parts::PairClassifier;
use crate::settings::{Count, Inputs, Size, TrainSettings};

pub const ENTRY: Entry =
    Entry { judges_pairs: true, ..Entry::of::<Settings>("b-tsort", "Text: BERT on pairs, then a topological sort") };

#[derive(Serialize, Deserialize)]
struct Settings {
    /// The most that one procedure gives in one epoch.
    max_pairs: Count,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings { batch: Count(32), ..TrainSettings::usual(size) };
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(2), ..usual },
            _ => TrainSettings { epochs: Count(3), encoder_rate: 5e-5, ..usual },
        };
        let own = Self { max_pairs: Count(size.pick(64, 64, 8)) };
        Values { inputs: Inputs::text(pretrained::bert(size)), beam: None, train: Some(train), own }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let classifier = PairClassifier::new(ctx.scope, ctx.text_folder()?)?;
        let options = PairOptions::new(ctx, PairSettings::usual(self.max_pairs));
        Ok(Box::new(BTSort(Pairwise::of_classifier(classifier, options))))
    }
}

struct BTSort(Pairwise);

impl Method for BTSort {
    fn collator(&self) -> Collator {
        self.0.collator()
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        self.0.loss(train_batch, pass)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let mut log_odds = self.0.judge(batch, &Pairs::within(batch, PairOdds::pairs)).into_iter();
        let sort = |steps| {
            let odds = PairOdds::new(steps, &mut log_odds);
            let sorted = odds.topological().into();
            Prediction { pairs: Some(odds), ..sorted }
        };
        Ok(batch.steps.lengths().map(sort).collect())
    }

    fn batch_weight(&self, steps: usize) -> usize {
        self.0.batch_weight(steps)
    }

    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        self.0.longest_sequence(tokens)
    }

    fn fits(&self, tokens: &[usize], title_tokens: usize) -> bool {
        self.0.fits(tokens, title_tokens)
    }
}
