//! BERT's classifier of two texts that it has read together.

use std::path::Path;

use anyhow::Result;
use tch::Tensor;

use crate::encoders::{TextEncoder, read_weights};
use crate::input::Pairs;
use crate::layers::{Linear, Pass};
use crate::weights::{ParamGroup, Scope, TensorRole};

pub struct PairClassifier {
    pub encoder: TextEncoder,
    pooler: Linear,
    /// Its first output is "in order", and its second "not".
    classifier: Linear,
}

impl PairClassifier {
    /// Starts from the checkpoint's next-sentence head, where it has one.
    pub fn next_sentence(scope: &Scope, folder: &Path) -> Result<Self> {
        Self::with_head(scope, folder, "seq_relationship")
    }

    pub fn new(scope: &Scope, folder: &Path) -> Result<Self> {
        Self::with_head(scope, folder, "order")
    }

    /// The pooler and the classifier start from the checkpoint's own, where it has them under their names.
    fn with_head(scope: &Scope, folder: &Path, head: &str) -> Result<Self> {
        let encoder = TextEncoder::open(&scope.at("text"), folder)?;
        let file = scope.is_fresh().then(|| read_weights(folder)).transpose()?;
        let layer = |name: &str, outputs| {
            let own = scope.at("head").with_role(TensorRole::Trainable(ParamGroup::Encoder));
            let pretrained = file.as_ref().and_then(|file| own.pretrained(file, &format!("{name}.weight")).ok());
            Linear::new(&pretrained.unwrap_or(own).at(name), encoder.width(), outputs)
        };
        Ok(Self { pooler: layer("pooler.dense", encoder.width())?, classifier: layer(head, 2)?, encoder })
    }

    /// From each pair's state of `[CLS]`: its pooled vector, and the log-odds that its first step comes first.
    pub fn classify(&self, states: &Tensor) -> (Tensor, Tensor) {
        let pooled = self.pooler.forward(states).tanh();
        let logits = self.classifier.forward(&pooled);
        (pooled, logits.select(1, 0) - logits.select(1, 1))
    }

    pub fn log_odds(&self, pairs: &Pairs, pass: &Pass) -> Tensor {
        let states = self.encoder.run(self.encoder.embed(pairs.text(), pass), pass);
        self.classify(&states.firsts()).1
    }
}
