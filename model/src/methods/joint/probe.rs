//! The network learns the text of a few hundred procedures by heart, and then neglects their media. A linear probe
//! cannot do that, so its verdict is added to the network's, with a weight that falls as the training set grows.

use anyhow::Result;

use super::Settings;
use crate::input::{Batch, Step};
use crate::methods::common::BuildContext;
use crate::ordering::PairOdds;
use crate::parts::{Columns, Intercept, LinearProbe};

/// Enough for the vocabularies of BERT and RoBERTa. The tokens of a larger one share columns.
const WORD_COLUMNS: usize = 1 << 16;
/// The weight is halved at this many training steps.
const HALVING_STEPS: f64 = 1_500.0;
/// With more training steps the probe adds too little for its memory, and is left out.
const MAX_STEPS: usize = 20_000;

pub struct Probe {
    linear: LinearProbe,
    weight: f64,
}

impl Probe {
    pub fn new(ctx: &BuildContext, settings: &Settings, has_media: bool) -> Result<Self> {
        let media = if has_media { ctx.frames()?.width as usize } else { 0 };
        let for_word_order = if settings.probe_word_order { WORD_COLUMNS } else { 0 };
        let columns = Columns { words: WORD_COLUMNS, bigrams: 2 * for_word_order, first_words: for_word_order, media };
        // It is always fitted anew, and an earlier run may have read other media.
        let scope = ctx.scope.at("probe").starting_from(None);
        Ok(Self { linear: LinearProbe::new(&scope, "table", columns)?, weight: settings.probe_weight })
    }

    pub fn fit(&self, procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        let mut all = Vec::new();
        let mut steps = 0;
        for procedure in procedures {
            steps += all.push_mut(procedure?).len();
            if steps > MAX_STEPS {
                return self.linear.fit(&[], Intercept::PerProcedure, 0.0);
            }
        }
        self.linear.fit(&all, Intercept::PerProcedure, self.weight / (1.0 + steps as f64 / HALVING_STEPS))
    }

    /// Adds to the log-odds of all pairs of the batch.
    pub fn add_to(&self, log_odds: &mut [f64], batch: &Batch) {
        let places = self.linear.places(batch);
        let of_procedures = batch.steps.spans().iter().map(|span| &places[span.clone()]);
        let leads = of_procedures.flat_map(|own| PairOdds::pairs(own.len()).map(|(a, b)| own[b] - own[a]));
        log_odds.iter_mut().zip(leads).for_each(|(log_odds, lead)| *log_odds += lead);
    }
}
