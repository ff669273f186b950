//! What every method is given to build itself from.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Method, Server};
use crate::encoders::TextEncoder;
use crate::methods::{BUILDS, Entry, MethodSettings};
use crate::parts::FeatureShape;
use crate::settings::PairScope;
use crate::weights::{ParamGroup, Scope, TensorRole};

/// The folders of the encoders that a model uses, or the server that stands in for them.
#[derive(Clone, Copy, Default)]
pub struct Encoders<'a> {
    pub text: Option<&'a Path>,
    pub vision: Option<&'a Path>,
    pub server: Option<&'a Arc<dyn Server>>,
    pub casing: crate::encoders::Casing,
}

pub struct BuildContext<'a> {
    /// Weights in this scope get the ordering learning rate.
    pub scope: &'a Scope<'a>,
    pub encoders: Encoders<'a>,
    /// Which pairs the dataset holds.
    pub pairs: PairScope,
    pub beam: usize,
    pub max_tokens: i64,
    name: &'static str,
}

impl MethodSettings {
    /// `pairs` says which pairs the dataset holds.
    pub fn build(&self, scope: &Scope, encoders: Encoders, pairs: PairScope) -> Result<Box<dyn Method>> {
        let max_tokens = self.inputs().max_tokens.dim();
        let scope = &scope.freezing(if self.train().tune_words { &[] } else { TextEncoder::WORD_EMBEDDINGS });
        let number = Entry::all().position(|entry| entry == self.entry).expect("every entry is in the registry");
        BUILDS[number](
            self.table().clone(),
            &BuildContext { scope, encoders, pairs, beam: self.beam(), max_tokens, name: self.entry.name },
        )
    }
}

impl BuildContext<'_> {
    /// A scope whose weights get the fusion learning rate.
    pub fn fusion_scope(&self, name: &str) -> Scope<'_> {
        self.scope.at(name).with_role(TensorRole::Trainable(ParamGroup::Fusion))
    }

    pub fn text_folder(&self) -> Result<&Path> {
        self.encoders.text.with_context(|| format!("{} needs text", self.name))
    }

    pub fn vision_folder(&self) -> Result<&Path> {
        self.encoders.vision.with_context(|| format!("{} needs images or clips", self.name))
    }

    pub fn text_encoder(&self) -> Result<TextEncoder> {
        TextEncoder::open(&self.scope.at("text"), self.text_folder()?)
    }

    pub fn frames(&self) -> Result<FeatureShape> {
        FeatureShape::of_frames(self.vision_folder()?)
    }
}
