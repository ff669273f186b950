//! The two ways in which a pair of events meets (section 3.3).

use anyhow::Result;
use tch::Tensor;

use super::settings::{HeadSettings, PairHead};
use crate::compute::indices;
use crate::input::{DropoutSeed, Packed, Pairs};
use crate::layers::{
    Activation, BlockConfig, BlockNames, Encoder, LayerNorm, Linear, NormPosition, Pass, embedding_table,
};
use crate::weights::{Init, Scope};

/// About the spread of the projected tokens. At BERT's 0.02 the two events start out all but indistinguishable.
const SEGMENT_DEVIATION: f64 = 0.3;

pub struct Head {
    /// `None` for plain concatenation.
    interaction: Option<Interaction>,
    /// One log-odds, which is the paper's two-class softmax with the redundant half removed.
    classifier: Linear,
}

impl Head {
    pub fn new(scope: &Scope, settings: &HeadSettings, modalities: usize) -> Result<Self> {
        let width = settings.width.dim();
        let interaction =
            (settings.head == PairHead::Transformer).then(|| Interaction::new(scope, settings)).transpose()?;
        let inputs = if interaction.is_some() { width } else { 2 * modalities as i64 * width };
        Ok(Self { interaction, classifier: Linear::new(&scope.at("classifier"), inputs, 1)? })
    }

    /// `[pairs]`: the log-odds that each pair's first event comes first. `events` has an entry for each modality.
    pub fn forward(&self, events: &[Packed], pairs: &Pairs, pass: &Pass) -> Tensor {
        let summaries = match &self.interaction {
            Some(interaction) => interaction.forward(events, pairs, pass),
            None => {
                let means = Tensor::cat(&events.iter().map(Packed::mean).collect::<Vec<_>>(), 1);
                means.index_select(0, &pairs.rows).view([pairs.members.len() as i64, -1])
            }
        };
        self.classifier.forward(&summaries).squeeze_dim(1)
    }
}

/// A Transformer over `[CLS] e1 [SEP] e2 [SEP]`.
struct Interaction {
    /// `[CLS]` and `[SEP]`.
    markers: Tensor,
    /// Added to the tokens of the first event and of the second.
    segments: Tensor,
    /// These scale the tokens before `segments` are added. With sums alone, a pair and its reverse have the same mean
    /// token, and training can sit at chance for hundreds of updates.
    gains: Tensor,
    layers: Encoder,
    norm: LayerNorm,
}

impl Interaction {
    fn new(scope: &Scope, settings: &HeadSettings) -> Result<Self> {
        let width = settings.width.dim();
        let shape = BlockConfig {
            heads: settings.heads.dim(),
            head_size: settings.head_size.dim(),
            activation: Activation::Gelu,
            norm: NormPosition::Pre,
            ..BlockConfig::torch_default(width, 1, settings.hidden.dim(), settings.dropout.rate())?
        };
        Ok(Self {
            markers: embedding_table(&scope.at("markers"), 2, width)?,
            segments: scope.tensor("segments.weight", &[2, width], Init::Normal(SEGMENT_DEVIATION))?,
            gains: scope.tensor("gains.weight", &[2, width], Init::Normal(1.0))?,
            layers: Encoder::new(&scope.at("layers"), &BlockNames::OWN, &shape, settings.layers.get())?,
            norm: LayerNorm::new(&scope.at("norm"), width, shape.epsilon)?,
        })
    }

    /// `[pairs, width]`: the final state of `[CLS]`.
    fn forward(&self, events: &[Packed], pairs: &Pairs, pass: &Pass) -> Tensor {
        const CLS: usize = 0;
        const SEP: usize = 1;
        let parts: Vec<&Tensor> = std::iter::once(&self.markers).chain(events.iter().map(|m| &m.rows)).collect();
        // An event's rows among `parts` laid end to end, and then its [SEP].
        let rows_of = |event: usize| {
            let mut rows = Vec::new();
            let mut offset = 2;
            for modality in events {
                rows.extend(modality.packing.spans()[event].clone().map(|row| offset + row));
                offset += modality.rows.size()[0] as usize;
            }
            rows.push(SEP);
            rows
        };
        let mut sequences = Vec::new();
        let mut segments = Vec::new();
        for &(a, b) in &pairs.members {
            let first = rows_of(a);
            let second = rows_of(b);
            segments.extend(std::iter::repeat_n(0, 1 + first.len()).chain(std::iter::repeat_n(1, second.len())));
            sequences.push([vec![CLS], first, second].concat());
        }
        let name_of = |event: usize| DropoutSeed::of(events.iter().map(|modality| modality.packing.seeds()[event]));
        let names = pairs.members.iter().map(|&(a, b)| DropoutSeed::of([name_of(a), name_of(b)]));
        let x = Packed::gather(&Tensor::cat(&parts, 0), sequences).with_seeds(names);
        let segments = indices(segments, x.rows.device());
        let x = x.with_rows(&x.rows * self.gains.index_select(0, &segments) + self.segments.index_select(0, &segments));
        self.norm.forward(&self.layers.forward(x, pass).firsts())
    }
}
