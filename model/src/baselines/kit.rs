//! What a baseline says of itself, and what it is built from.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};

use super::BaselineSettings;
use crate::encoders::{Readout, TextEncoder};
use crate::layers::BlockShape;
use crate::methods::{Encoders, Method, TextInput, VisualInput, dim};
use crate::parts::{FeatureShape, GridTokens, Pointer, PointerShape, RegionReader, SetEncoder};
use crate::settings::{PairBatching, PairScope, PairSearch, PairwiseSettings, Visual};
use crate::weights::{Part, Role, Scope};

pub struct Entry {
    pub about: &'static str,
    /// Whether weights of the original are replaced by others. Tables say so.
    pub is_adapted: bool,
    pub text: TextInput,
    pub(super) visual: Option<VisualInput>,
    /// Whether its predictions have the probability of each pair.
    pub judges_pairs: bool,
    /// How often an epoch reads each step of a procedure with so many, for estimates of cost.
    pub readings: fn(f64) -> f64,
    pub(super) build: Build,
}

type Build = fn(&Kit) -> Result<Box<dyn Method>>;

impl Entry {
    /// A method that reads a text encoder's tokens, and nothing else.
    pub(super) const fn new(about: &'static str, build: Build) -> Self {
        Self {
            about,
            is_adapted: false,
            text: TextInput::Tokens,
            visual: None,
            judges_pairs: false,
            readings: |_| 1.0,
            build,
        }
    }

    pub fn needs_media(&self) -> bool {
        self.visual.is_some()
    }
}

impl BaselineSettings {
    /// Without a file, regions are made from the picture encoder's patches.
    pub(crate) fn visual_input(&self) -> Option<VisualInput> {
        match self.name.entry().visual {
            Some(VisualInput::Regions) if self.regions.as_os_str().is_empty() => {
                Some(VisualInput::Picture(Readout::Patches))
            }
            visual => visual,
        }
    }

    pub(crate) fn build(&self, scope: &Scope, encoders: Encoders, pairs: PairScope) -> Result<Box<dyn Method>> {
        (self.name.entry().build)(&Kit { scope, settings: self, encoders, pairs })
    }
}

pub(super) struct Kit<'a> {
    /// Its weights learn at the ordering rate.
    pub scope: &'a Scope<'a>,
    pub settings: &'a BaselineSettings,
    encoders: Encoders<'a>,
    pub pairs: PairScope,
}

impl Kit<'_> {
    /// For weights that learn at the fusion rate.
    pub fn fusing(&self, name: &str) -> Scope<'_> {
        self.scope.at(name).with_role(Role::Learned(Part::Fusion))
    }

    pub fn text_folder(&self) -> Result<&Path> {
        self.encoders.text.with_context(|| format!("{} needs text", self.settings.name.name()))
    }

    fn vision_folder(&self) -> Result<&Path> {
        self.encoders.vision.with_context(|| format!("{} needs pictures or clips", self.settings.name.name()))
    }

    pub fn text_encoder(&self) -> Result<TextEncoder> {
        TextEncoder::open(&self.scope.at("text"), self.text_folder()?)
    }

    pub fn frames(&self) -> Result<FeatureShape> {
        FeatureShape::of(self.vision_folder()?, Visual::Frames)
    }

    pub fn regions(&self) -> Result<RegionReader> {
        match self.settings.visual_input() {
            Some(VisualInput::Regions) => RegionReader::file(&self.settings.regions),
            _ => RegionReader::grid(self.vision_folder()?, dim(self.settings.grid)),
        }
    }

    pub fn grid_tokens(&self, width: i64) -> Result<GridTokens> {
        GridTokens::new(&self.fusing("grid"), self.regions()?, dim(self.settings.grid), width, self.settings.dropout)
    }

    pub fn block(&self, width: i64, hidden: NonZeroUsize) -> Result<BlockShape> {
        BlockShape::stock(width, dim(self.settings.heads), dim(hidden), self.settings.dropout)
    }

    pub fn set_encoder(&self, name: &str, width: i64) -> Result<SetEncoder> {
        SetEncoder::new(&self.scope.at(name), &self.block(width, self.settings.hidden)?, self.settings.layers.get())
    }

    /// With `relation_term`, it needs each step's tokens beside its vector.
    pub fn pointer(&self, width: i64, relation_term: bool) -> Result<Pointer> {
        let context = (self.block(width, self.settings.hidden)?, self.settings.layers.get());
        let decoder = (self.block(width, self.settings.decoder_hidden)?, self.settings.decoder_layers.get());
        Pointer::new(self.scope, &PointerShape { context, decoder, own_term: true, relation_term, loss_per_step: true })
    }

    /// For the methods that borrow the pairwise model's head, loss or search.
    pub fn as_pairwise(&self) -> PairwiseSettings {
        let BaselineSettings {
            inputs,
            width,
            head,
            layers,
            heads,
            head_size,
            hidden,
            dropout,
            grid,
            max_pairs,
            beam,
            train,
            ..
        } = self.settings.clone();
        let (batching, search) = (PairBatching::Procedures, PairSearch::Exact);
        PairwiseSettings {
            inputs,
            width,
            head,
            layers,
            heads,
            head_size,
            hidden,
            dropout,
            grid,
            max_pairs,
            beam,
            train,
            batching,
            search,
            tune_vision: false,
            augment: false,
        }
    }
}
