//! B-TSort (Prabhumoye et al., 2020): BERT judges each pair once, and a topological sort orders the verdicts.
//!
//! The released code numbers steps by their true position, so that its cycles break towards the truth. Here the sort
//! knows only where a step was shown.

use anyhow::Result;
use tch::Tensor;

use super::kit::{Entry, Kit};
use crate::input::{Batch, Collator, Lesson, Pairs};
use crate::layers::Pass;
use crate::methods::Method;
use crate::methods::pairwise::Pairwise;
use crate::ordering::{PairOdds, Prediction};
use crate::parts::PairClassifier;

pub const ENTRY: Entry = Entry {
    judges_pairs: true,
    readings: |steps| steps - 1.0,
    ..Entry::new("Text: BERT on pairs, then a topological sort", build)
};

struct BTSort(Pairwise);

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let classifier = PairClassifier::new(kit.scope, kit.text_folder()?)?;
    Ok(Box::new(BTSort(Pairwise::of_classifier(classifier, &kit.as_pairwise(), kit.pairs))))
}

impl Method for BTSort {
    fn collator(&self) -> Collator {
        self.0.collator()
    }

    fn loss(&self, lesson: &Lesson, pass: &Pass) -> Tensor {
        self.0.loss(lesson, pass)
    }

    fn predict(&self, batch: &Batch) -> Vec<Prediction> {
        let mut log_odds = self.0.judge(batch, &Pairs::within(batch, PairOdds::pairs)).into_iter();
        let sort = |steps| {
            let odds = PairOdds::new(steps, &mut log_odds);
            let sorted = odds.topological().into();
            Prediction { pairs: Some(odds), ..sorted }
        };
        batch.steps.lengths().map(sort).collect()
    }

    fn batch_share(&self, steps: usize) -> usize {
        self.0.batch_share(steps)
    }

    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        self.0.longest_sequence(tokens)
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        self.0.fits(tokens)
    }
}
