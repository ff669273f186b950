//! BERT with next-sentence input: the first row of Table 2.

use std::path::Path;

use anyhow::Result;
use tch::Tensor;

use crate::encoders::{TextEncoder, weights_in};
use crate::layers::{Linear, Pass};
use crate::methods::Step;
use crate::weights::{Part, Role, Scope, TensorFile};

pub struct NextSentence {
    encoder: TextEncoder,
    pooler: Linear,
    /// Its first output is "follows", and its second "does not".
    classifier: Linear,
}

impl NextSentence {
    /// The pooler and the classifier start from the checkpoint's own, where it has them.
    pub fn new(scope: &Scope, folder: &Path) -> Result<Self> {
        let encoder = TextEncoder::open(&scope.at("text"), folder)?;
        let file = scope.is_fresh().then(|| TensorFile::read(&weights_in(folder))).transpose()?;
        let layer = |name: &str, outputs| {
            let own = scope.at("head").with_role(Role::Learned(Part::Encoder));
            let pretrained = file.as_ref().and_then(|file| own.pretrained(file, &format!("{name}.weight")).ok());
            Linear::new(&pretrained.unwrap_or(own).at(name), encoder.width(), outputs)
        };
        Ok(Self { pooler: layer("pooler.dense", encoder.width())?, classifier: layer("seq_relationship", 2)?, encoder })
    }

    pub fn fits(&self, tokens: [usize; 2]) -> bool {
        self.encoder.fits(tokens.into_iter())
    }

    pub fn forward(&self, steps: &[&Step], pairs: &[(usize, usize)], pass: &Pass) -> Tensor {
        let texts: Vec<_> = pairs.iter().map(|&(a, b)| [&steps[a].tokens[..], &steps[b].tokens[..]]).collect();
        let logits = self.classifier.forward(&self.pooler.forward(&self.encoder.encode_pairs(&texts, pass)).tanh());
        logits.select(1, 0) - logits.select(1, 1)
    }
}
