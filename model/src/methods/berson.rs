//! BERSON (Cui et al., 2020): BERT reads every ordered pair. Its states give each step a vector, and its verdicts guide
//! an LSTM pointer.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::common::{BuildContext, ContextSettings, Entry, Method, MethodConfig, Values, pretrained};
use crate::compute::indices;
use crate::input::{Batch, ChoiceScope, Choices, Collator, Media, Packed, PairSampling, Pairing, Pairs, TrainBatch};
use crate::layers::{Linear, Lstm, Pass};
use crate::ordering::{PairOdds, Prediction, pointer_search};
use crate::parts::{PairClassifier, Scorer, SetEncoder, ViewPooling};
use crate::settings::{Count, Inputs, Size, TrainSettings};

pub const ENTRY: Entry = Entry::of::<Settings>("berson", "Text: BERT on every ordered pair, and an LSTM pointer");

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    #[serde(flatten)]
    pub context: ContextSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        // It reads every ordered pair, so a long procedure is learned from through a window.
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(1), batch: Count(4), window: Some(Count(5)), ..usual },
            _ => TrainSettings { epochs: Count(4), batch: Count(1), window: Some(Count(10)), ..usual.at_rate(2e-5) },
        };
        let own = Self { context: ContextSettings::with_hidden(size.pick(3072, 3072, 768)) };
        Values { inputs: Inputs::text(pretrained::bert(size)), beam: Some(Count(16)), train: Some(train), own }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        Ok(Box::new(Berson::new(self, ctx)?))
    }
}

/// The weight of the pairs' loss, as in Wu et al. (2022).
const PAIR_WEIGHT: f64 = 0.6;

/// Further tokens for each pair of steps, which the encoder reads after their text.
pub(super) trait PairTokens {
    fn media(&self) -> Media;
    fn forward(&self, batch: &Batch, pairs: &Pairs, pass: &Pass) -> Packed;
}

pub(super) struct Berson {
    pub classifier: PairClassifier,
    pub images: Option<Box<dyn PairTokens>>,
    pooling: ViewPooling,
    context: SetEncoder,
    decoder: Lstm,
    scorer: Scorer,
    /// Projects a pair for each of its four uses in [`Encoded::relations`].
    relations: Linear,
    beam: usize,
}

/// What the encoder makes of some pairs.
struct PairEncoding {
    /// `[pairs, width]`: the states of `[CLS]`.
    firsts: Tensor,
    /// `[2 * pairs, width]`: a view of each pair's two steps.
    views: Tensor,
}

/// A batch, ready for the pointer.
struct Encoded {
    /// `[steps of the batch, width]`
    vectors: Tensor,
    keys: Tensor,
    /// `[procedures, width]`: the LSTM's first state.
    summaries: Tensor,
    /// `[procedures, 4 * steps, steps * width]`: what a row's step adds to each candidate when it was placed last, when
    /// it was placed before that, and, while it is unplaced, as the candidate's successor and as its predecessor.
    relations: Tensor,
    /// One for each ordered pair.
    log_odds: Tensor,
}

impl Berson {
    pub fn new(settings: &Settings, ctx: &BuildContext) -> Result<Self> {
        let classifier = PairClassifier::new(ctx.scope, ctx.text_folder()?)?;
        let width = classifier.encoder.width();
        Ok(Self {
            classifier,
            images: None,
            pooling: ViewPooling::new(&ctx.fusion_scope("pooling"), width)?,
            context: settings.context.set_encoder(ctx, "sequence", width)?,
            decoder: Lstm::new(&ctx.scope.at("decoder"), width, width)?,
            scorer: Scorer::new(&ctx.scope.at("pointer"), width, true)?,
            relations: Linear::without_bias(&ctx.scope.at("pointer.relations"), width + 2, 4 * width)?,
            beam: ctx.beam,
        })
    }

    fn read(&self, batch: &Batch, pairs: &Pairs, pass: &Pass) -> PairEncoding {
        let text = &self.classifier.encoder;
        let words = text.embed(pairs.text(), pass);
        let states = match &self.images {
            Some(images) => {
                let both = words.join(&images.forward(batch, pairs, pass));
                text.run(both, pass).truncate(words.packing.lengths())
            }
            None => text.run(words, pass),
        };
        PairEncoding { firsts: states.firsts(), views: self.pooling.tokens.forward(&pairs.text().steps_of(&states)) }
    }

    /// `encodings` are of all ordered pairs of the batch, in their order.
    fn encode(&self, batch: &Batch, encodings: Vec<PairEncoding>, pass: &Pass) -> Encoded {
        let (firsts, views): (Vec<_>, Vec<_>) = encodings.into_iter().map(|one| (one.firsts, one.views)).unzip();
        let mut views_of = vec![Vec::new(); batch.all_steps().count()];
        for (pair, (a, b)) in Pairs::within(batch, PairOdds::ordered_pairs).into_iter().enumerate() {
            views_of[a].push(2 * pair);
            views_of[b].push(2 * pair + 1);
        }
        let vectors = self.pooling.steps(&Tensor::cat(&views, 0), views_of);
        let context = self.context.forward(&batch.steps.of(vectors.shallow_clone()), pass);

        let (pooled, log_odds) = self.classifier.classify(&Tensor::cat(&firsts, 0));
        let verdicts = Tensor::stack(&[log_odds.sigmoid(), (-&log_odds).sigmoid()], 1);
        let terms = self.relations.forward(&Tensor::cat(&[pooled, verdicts], 1));
        let keys = self.scorer.keys(&vectors, &context);
        Encoded { vectors, keys, summaries: context.mean(), relations: relations(batch, &terms), log_odds }
    }

    /// `procedures` has that of each sequence that the decoder reads.
    fn decode(&self, steps: &Encoded, choices: &Choices, procedures: impl Iterator<Item = usize>) -> Packed {
        let inputs = choices.written(&steps.vectors.narrow(0, 0, 1).zeros_like(), &steps.vectors);
        let starts = steps.summaries.index_select(0, &indices(procedures, steps.summaries.device()));
        self.decoder.forward(&inputs, Some(&starts))
    }

    /// The log-probability of each step, for each choice. `states` has a row for each.
    fn point(&self, steps: &Encoded, states: Tensor, choices: &Choices) -> Tensor {
        let open = choices.open_steps();
        let uses = Tensor::cat(&[&choices.placed_earlier(0), &choices.placed_earlier(1), &open, &open], 1);
        let relations = choices.packing.pad(&uses).bmm(&choices.own_entries(&steps.relations));
        let keys = choices.own_entries(&steps.keys);
        choices.among_open(&self.scorer.logits(&choices.packing.of(states), &keys, Some(relations)))
    }
}

/// [`Encoded::relations`], from the four terms of each ordered pair.
fn relations(batch: &Batch, terms: &Tensor) -> Tensor {
    let side = batch.steps.longest();
    let cells_of =
        |(procedure, steps)| PairOdds::ordered_pairs(steps).map(move |(a, b)| (procedure * side + a) * side + b);
    let cells = indices(batch.steps.lengths().enumerate().flat_map(cells_of), terms.device());
    let procedures = batch.steps.count() as i64;
    let side = side as i64;
    let squares = Tensor::zeros([procedures * side * side, terms.size()[1]], (terms.kind(), terms.device()));
    // Each of the four is `[procedures, steps, steps, width]`, with zeros on the diagonal and in the padding.
    let uses = squares.index_copy(0, &cells, terms).view([procedures, side, side, 4, -1]).unbind(3);
    let steps = batch.steps.sizes().view([-1, 1, 1, 1]);
    let as_successor = uses[2].transpose(1, 2) / &steps;
    let as_predecessor = &uses[3] / &steps;
    Tensor::cat(&[&uses[0], &uses[1], &as_successor, &as_predecessor], 1).flatten(2, 3)
}

impl Method for Berson {
    fn collator(&self) -> Collator {
        Collator {
            text: None,
            media: self.images.as_ref().map(|images| images.media()),
            choices: Some(ChoiceScope::AllButLast),
            pairs: Some(Pairing { draw: PairSampling::BothWays, text: Some(self.classifier.encoder.format) }),
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let batch = &train_batch.batch;
        let encoded = self.encode(batch, vec![self.read(batch, &train_batch.pairs().pairs, pass)], pass);
        let choices = &train_batch.choices().choices;
        let states = self.decode(&encoded, choices, 0..batch.steps.count());
        let ordering = train_batch.choices().loss_per_choice(&self.point(&encoded, states.rows, choices));
        let pairs = (train_batch.pairs().losses(&encoded.log_odds) * &train_batch.pairs().shares).sum(Kind::Float);
        ordering + pairs * PAIR_WEIGHT
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let pass = &Pass::eval();
        let members = Pairs::within(batch, PairOdds::ordered_pairs);
        let pairs = Pairs::in_chunks(batch, &members, Some(self.classifier.encoder.format));
        let encoded = self.encode(batch, pairs.map(|some| self.read(batch, &some, pass)).collect(), pass);
        Ok(pointer_search(&batch.lengths(), self.beam, |prefixes| {
            let choices = Choices::after(&batch.steps, prefixes);
            let states = self.decode(&encoded, &choices, prefixes.iter().map(|prefix| prefix.procedure));
            choices.answer(&self.point(&encoded, states.lasts(), &choices))
        }))
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        self.classifier.encoder.format.fits_any(2, tokens)
    }
}
