//! BERSON (Cui et al., 2020): BERT reads every ordered pair. Its states give each step a vector, and its verdicts guide
//! an LSTM pointer.

use anyhow::Result;
use tch::{Kind, Reduction, Tensor};

use super::kit::{Entry, Kit};
use crate::layers::{Linear, Lstm, Packed, Pass, indices};
use crate::methods::pairwise::PAIRS_AT_ONCE;
use crate::methods::{Example, Method, Step, to_f64s};
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{
    PairClassifier, Scorer, SetEncoder, ViewPooling, after_start, among_unplaced, as_slices, losses_of_choices,
    mean_of, placed_mask, true_prefixes,
};

pub const ENTRY: Entry = Entry {
    readings: |steps| 2.0 * (steps - 1.0),
    ..Entry::new("Text: BERT on every ordered pair, and an LSTM pointer", build)
};

/// The weight of the pairs' loss, as in Wu et al. (2022).
const PAIR_WEIGHT: f64 = 0.6;

/// Gives further tokens for each pair of steps, which the encoder reads after their text.
pub(super) type PairTokens = Box<dyn Fn(&[Step], &[(usize, usize)], &Pass) -> Packed>;

pub(super) struct Berson {
    pub classifier: PairClassifier,
    pub pictures: Option<PairTokens>,
    pooling: ViewPooling,
    context: SetEncoder,
    decoder: Lstm,
    scorer: Scorer,
    /// Projects a pair for each of its four uses in [`Encoded::relations`].
    relations: Linear,
    beam: usize,
}

/// One procedure, ready for the pointer.
struct Encoded {
    /// `[steps, width]`
    vectors: Tensor,
    keys: Tensor,
    /// `[1, width]`: the LSTM's first state.
    summary: Tensor,
    /// `[4 * steps, steps * width]`: what a row's step adds to each candidate when it was placed last, when it was
    /// placed before that, and, while it is unplaced, as the candidate's successor and as its predecessor.
    relations: Tensor,
    /// For each of [`ordered_pairs`].
    log_odds: Tensor,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    Ok(Box::new(Berson::new(kit)?))
}

fn ordered_pairs(steps: usize) -> Vec<(usize, usize)> {
    (0..steps).flat_map(|a| (0..steps).filter(move |&b| b != a).map(move |b| (a, b))).collect()
}

impl Berson {
    pub fn new(kit: &Kit) -> Result<Self> {
        let classifier = PairClassifier::new(kit.scope, kit.text_folder()?)?;
        let width = classifier.encoder.width();
        Ok(Self {
            classifier,
            pictures: None,
            pooling: ViewPooling::new(&kit.fusing("pooling"), width)?,
            context: kit.set_encoder("sequence", width)?,
            decoder: Lstm::new(&kit.scope.at("decoder"), width, width)?,
            scorer: Scorer::new(&kit.scope.at("pointer"), width, true)?,
            relations: Linear::without_bias(&kit.scope.at("pointer.relations"), width + 2, 4 * width)?,
            beam: kit.settings.beam.get(),
        })
    }

    /// The state of each pair's `[CLS]`, and a view of each of its two steps.
    fn read(&self, steps: &[Step], pairs: &[(usize, usize)], pass: &Pass) -> (Tensor, Tensor) {
        let text = &self.classifier.encoder;
        let layout = text.pairs(pairs.iter().map(|&(a, b)| [&steps[a].tokens[..], &steps[b].tokens[..]]));
        let words = text.embed(&layout, pass);
        let states = match &self.pictures {
            Some(pictures) => {
                text.run(words.join(&pictures(steps, pairs, pass)), pass).truncate(words.packing.lengths())
            }
            None => text.run(words, pass),
        };
        (states.firsts(), self.pooling.tokens.forward(&layout.steps_of(&states)))
    }

    fn encode(&self, steps: &[Step], pass: &Pass) -> Encoded {
        let (count, pairs) = (steps.len(), ordered_pairs(steps.len()));
        let (firsts, views): (Vec<_>, Vec<_>) =
            pairs.chunks(PAIRS_AT_ONCE).map(|some| self.read(steps, some, pass)).unzip();
        let mut views_of = vec![Vec::new(); count];
        pairs.iter().flat_map(|&(a, b)| [a, b]).enumerate().for_each(|(view, step)| views_of[step].push(view));
        let vectors = self.pooling.steps(&Tensor::cat(&views, 0), &views_of);
        let context = self.context.forward(&Packed::new(vectors.shallow_clone(), [count]), pass);

        let (pooled, log_odds) = self.classifier.classify(&Tensor::cat(&firsts, 0));
        let verdicts = Tensor::stack(&[log_odds.sigmoid(), (-&log_odds).sigmoid()], 1);
        let terms = self.relations.forward(&Tensor::cat(&[pooled, verdicts], 1));
        let (cells, side) = (indices(pairs.iter().map(|&(a, b)| a * count + b), terms.device()), count as i64);
        let square = terms.new_zeros([side * side, terms.size()[1]], (terms.kind(), terms.device()));
        let uses = square.index_copy(0, &cells, &terms).view([side, side, 4, -1]).unbind(2);
        let relations = Tensor::cat(&[&uses[0], &uses[1], &(uses[2].transpose(0, 1) / side), &(&uses[3] / side)], 0);
        let keys = self.scorer.keys(&vectors, &context.rows);
        Encoded { vectors, keys, summary: context.mean(), relations: relations.flatten(1, 2), log_odds }
    }

    fn decode(&self, steps: &Encoded, prefixes: &[&[usize]]) -> Packed {
        let inputs = after_start(&steps.summary.zeros_like(), &steps.vectors, prefixes);
        self.decoder.forward(&inputs, Some(&steps.summary.repeat([prefixes.len() as i64, 1])))
    }

    fn point(&self, steps: &Encoded, states: &Tensor, prefixes: &[&[usize]]) -> Tensor {
        let mask = |chosen: &[&[usize]]| placed_mask(chosen, steps.keys.size()[0], states.device());
        let from_the_end = |back: usize| {
            let step = |prefix: &&[usize]| prefix.iter().rev().skip(back).take(1).copied().collect();
            mask(&as_slices(&prefixes.iter().map(step).collect::<Vec<_>>()))
        };
        let unplaced = mask(prefixes).logical_not();
        let shares = Tensor::cat(&[&from_the_end(0), &from_the_end(1), &unplaced, &unplaced], 1).to_kind(Kind::Float);
        let queries = self.scorer.state.forward(states);
        among_unplaced(&self.scorer.logits(&queries, &steps.keys, Some(shares.matmul(&steps.relations))), prefixes)
    }
}

impl Method for Berson {
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        mean_of(batch.iter().map(|Example { steps, truth }| {
            let (encoded, prefixes, ranks) = (self.encode(steps, pass), true_prefixes(truth), truth.ranks());
            let states = self.decode(&encoded, &prefixes[prefixes.len() - 1..]).rows;
            let ordering = losses_of_choices(&self.point(&encoded, &states, &prefixes), truth.positions());
            let labels: Vec<f32> =
                ordered_pairs(steps.len()).iter().map(|&(a, b)| f32::from(ranks[a] < ranks[b])).collect();
            let labels = Tensor::from_slice(&labels).to(states.device());
            let pairs =
                encoded.log_odds.binary_cross_entropy_with_logits::<&Tensor>(&labels, None, None, Reduction::Mean);
            ordering.mean(Kind::Float) + pairs * PAIR_WEIGHT
        }))
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        let encoded = self.encode(steps, &Pass::eval());
        pointer_search(steps.len(), self.beam, |prefixes| {
            let prefixes = as_slices(prefixes);
            to_f64s(&self.point(&encoded, &self.decode(&encoded, &prefixes).lasts(), &prefixes))
        })
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        self.classifier.encoder.fits_any(2, tokens)
    }
}
