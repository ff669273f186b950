//! A pretrained text encoder.

use std::path::Path;

use anyhow::{Context, Result};
use tch::Tensor;

use super::Tokenizer;
use super::bert::{Config, Network, WordEmbeddings};
use crate::input::{Packed, TextBatch, TextFormat};
use crate::layers::{BlockConfig, Pass};
use crate::weights::Scope;

pub struct TextEncoder {
    network: Network,
    pub format: TextFormat,
}

impl TextEncoder {
    /// How the name of the word embeddings ends, in each architecture.
    pub const WORD_EMBEDDINGS: &[&str] = &["word_embeddings.weight", "shared.weight", "embed_tokens.weight"];

    /// Starts from the weights in `folder` if `scope` is fresh; a saved model has its own.
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        let network = Config::load(scope, folder, Network::new)?;
        let tokenizer = Tokenizer::open(folder, Default::default())?;
        tokenizer.ensure_fits(network.words.0.size()[0] as usize, folder)?;
        let special =
            |names| tokenizer.special(names).with_context(|| format!("the tokenizer in {}", folder.display()));
        let start = special(&["[CLS]", "<s>"])?;
        let separator = special(&["[SEP]", "</s>"])?;
        let max_length = network.embeddings.max_length();
        Ok(Self { network, format: TextFormat { start, separator, max_length } })
    }

    pub fn width(&self) -> i64 {
        self.network.shape.width
    }

    pub fn shape(&self) -> &BlockConfig {
        &self.network.shape
    }

    pub fn words(&self) -> &WordEmbeddings {
        &self.network.words
    }

    /// What the first layer takes. Other tokens, such as an image's, may be joined to it before [`Self::run`].
    pub fn embed(&self, layout: &TextBatch, pass: &Pass) -> Packed {
        self.embed_vectors(self.words().look_up(&layout.tokens.rows), layout, pass)
    }

    /// The same, with `words` in the place of the layout's own word vectors.
    pub fn embed_vectors(&self, words: Tensor, layout: &TextBatch, pass: &Pass) -> Packed {
        self.network.embeddings.forward(&layout.tokens.with_rows(words), layout.segments.as_ref(), pass)
    }

    pub fn run(&self, embedded: Packed, pass: &Pass) -> Packed {
        self.network.layers.forward(embedded, pass)
    }

    /// A sequence for each step: the states of its tokens and of its `</s>`.
    pub fn encode(&self, layout: &TextBatch, pass: &Pass) -> Packed {
        layout.steps_of(&self.run(self.embed(layout, pass), pass))
    }
}
