//! NACON (Bin et al., 2023): a decoder without a causal mask scores every step for every place at once.
//!
//! Adapted: the text encoder's word table stands in for GloVe. The original orders one modality with the other as a
//! guide; here the two vectors of a step are added.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::kit::{Entry, Kit};
use crate::encoders::{Readout, WordTable};
use crate::layers::{BlockNames, CrossAttention, Decoder, Linear, Lstm, Packed, Pass, Projection, indices, sinusoids};
use crate::methods::{Example, Method, Step, VisualInput, dim, to_f64s, unzip};
use crate::ordering::{Order, Prediction, pointer_search};
use crate::parts::{Frames, Scorer, SetEncoder, among_unplaced, as_slices, losses_of_choices, mean_of, true_prefixes};

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    visual: Some(VisualInput::Picture(Readout::Embedding)),
    ..Entry::new("Text and picture: scores all places at once, without autoregression", build)
};

struct Nacon {
    words: WordTable,
    /// Forwards and backwards.
    readers: [Lstm; 2],
    pictures: Frames,
    /// Text, then picture.
    towers: [Tower; 2],
    places: Linear,
    decoder: Decoder,
    scorer: Scorer,
    width: i64,
    beam: usize,
}

/// One modality, by itself and then with the other.
struct Tower {
    projection: Projection,
    context: SetEncoder,
    other: CrossAttention,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (settings, width) = (kit.settings, dim(kit.settings.width));
    let (words, pictures) = (WordTable::open(&kit.scope.at("text"), kit.text_folder()?)?, kit.frames()?);
    let reader = |name| Lstm::new(&kit.fusing(name), words.width(), width);
    let tower = |name: &str, inputs| -> Result<_> {
        Ok(Tower {
            projection: Projection::new(&kit.fusing(name), "projection", inputs, width)?,
            context: kit.set_encoder(name, width)?,
            other: CrossAttention::new(&kit.fusing(name), &BlockNames::OWN, &kit.block(width, settings.hidden)?)?,
        })
    };
    let (block, layers) = (kit.block(width, settings.decoder_hidden)?, settings.decoder_layers.get());
    Ok(Box::new(Nacon {
        readers: [reader("forwards")?, reader("backwards")?],
        towers: [tower("sentences", 2 * width)?, tower("pictures", pictures.shape.width)?],
        places: Linear::new(&kit.scope.at("places"), width, width)?,
        decoder: Decoder::new(&kit.scope.at("decoder"), &BlockNames::OWN, &block, layers, false)?,
        scorer: Scorer::new(&kit.scope.at("pointer"), width, false)?,
        words,
        pictures,
        width,
        beam: settings.beam.get(),
    }))
}

/// Which step for each place, among those left, and the "exclusive" loss: which place for each step.
fn loss_of(scores: &Tensor, truth: &Order) -> Tensor {
    let choices = scores.size()[0] - 1;
    let steps = among_unplaced(&scores.narrow(0, 0, choices), &true_prefixes(truth));
    let places = losses_of_choices(&scores.tr().log_softmax(1, Kind::Float), &truth.ranks());
    losses_of_choices(&steps, truth.positions()).mean(Kind::Float) + places.mean(Kind::Float) / choices
}

impl Nacon {
    /// `[places, steps]` for each procedure.
    fn scores(&self, procedures: &[&[Step]], pass: &Pass) -> Vec<Tensor> {
        let steps: Vec<&Step> = procedures.iter().copied().flatten().collect();
        // A closing token gives a step without text something to read.
        let tokens: Vec<u32> = steps.iter().flat_map(|step| step.tokens.iter().chain([&0])).copied().collect();
        let words = Packed::new(self.words.look_up(&tokens), steps.iter().map(|step| step.tokens.len() + 1));
        let ends = [self.readers[0].forward(&words, None), self.readers[1].forward(&words.reversed(), None)];
        let inputs = [Tensor::cat(&ends.map(|states| states.lasts()), 1), self.pictures.pack(&steps).rows];

        let lengths = || procedures.iter().map(|steps| steps.len());
        let own = [0, 1].map(|side| Packed::new(self.towers[side].projection.forward(&inputs[side]), lengths()));
        let apart = [0, 1].map(|side| self.towers[side].context.forward(&own[side], pass));
        let [text, picture] = [0, 1].map(|side| self.towers[side].other.forward(&apart[side], &apart[1 - side], pass));
        let context = text.with_rows(&text.rows + picture.rows);

        let places = context.with_rows(self.places.forward(&sinusoids(&context.packing.positions(), self.width)));
        let queries = context.with_rows(self.scorer.state.forward(&self.decoder.forward(places, &context, pass).rows));
        let vectors = &own[0].rows + &own[1].rows;
        let keys = context.with_rows(self.scorer.keys(&vectors, &vectors));
        (0..procedures.len()).map(|at| self.scorer.logits(&queries.sequence(at), &keys.sequence(at), None)).collect()
    }
}

impl Method for Nacon {
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths) = unzip(batch);
        mean_of(self.scores(&procedures, pass).iter().zip(truths).map(|(scores, truth)| loss_of(scores, truth)))
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        let scores = self.scores(&[steps], &Pass::eval()).remove(0);
        pointer_search(steps.len(), self.beam, |prefixes| {
            let places = indices(prefixes.iter().map(Vec::len), scores.device());
            to_f64s(&among_unplaced(&scores.index_select(0, &places), &as_slices(prefixes)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exclusive_loss_punishes_a_step_that_two_places_want() {
        let loss = |scores: [f32; 4]| {
            loss_of(&Tensor::from_slice(&scores).view([2, 2]), &Order::as_shown(2)).double_value(&[])
        };
        // The first place is sure of the right step in both, and the last has no choice.
        assert!(loss([20.0, 0.0, 0.0, 20.0]) < 1e-6);
        assert!((loss([20.0, 0.0, 20.0, 0.0]) - 2f64.ln()).abs() < 1e-6);
    }
}
