//! Groups of settings that several methods share, and the modules that they configure. Methods flatten them.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::BuildContext;
use crate::layers::BlockConfig;
use crate::parts::{GridTokens, Pointer, PointerShape, RegionReader, SetEncoder};
use crate::settings::{Count, Dropout, HeadCount, Hidden, LayerCount, Readout, Size, VisualInput};

/// The settings of the encoder over a procedure's steps.
#[derive(Serialize, Deserialize)]
pub struct ContextSettings {
    pub heads: HeadCount,
    pub layers: LayerCount,
    pub hidden: Hidden,
    pub dropout: Dropout,
}

impl ContextSettings {
    pub fn with_hidden(hidden: usize) -> Self {
        Self { heads: Count(8), layers: Count(2), hidden: Count(hidden), dropout: Dropout(0.1) }
    }

    pub fn block(&self, width: i64) -> Result<BlockConfig> {
        BlockConfig::torch_default(width, self.heads.dim(), self.hidden.dim(), self.dropout.rate())
    }

    pub fn set_encoder(&self, ctx: &BuildContext, name: &str, width: i64) -> Result<SetEncoder> {
        SetEncoder::new(&ctx.scope.at(name), &self.block(width)?, self.layers.get())
    }
}

/// The settings of that encoder and of a Transformer decoder above it.
#[derive(Serialize, Deserialize)]
pub struct PointerSettings {
    #[serde(flatten)]
    pub context: ContextSettings,
    pub decoder_layers: LayerCount,
    pub decoder_hidden: Hidden,
}

impl PointerSettings {
    pub fn at(size: Size) -> Self {
        Self { decoder_hidden: Count(size.pick(3072, 3072, 768)), ..Self::with_hidden(size.pick(2048, 2048, 768)) }
    }

    /// Uses one feed-forward width for the encoder and the decoder.
    pub fn with_hidden(hidden: usize) -> Self {
        Self { context: ContextSettings::with_hidden(hidden), decoder_layers: Count(1), decoder_hidden: Count(hidden) }
    }

    pub fn decoder_block(&self, width: i64) -> Result<BlockConfig> {
        Ok(BlockConfig { hidden: self.decoder_hidden.dim(), ..self.context.block(width)? })
    }

    /// With `relation_term`, it needs each step's tokens beside its vector.
    pub fn pointer(&self, ctx: &BuildContext, width: i64, relation_term: bool) -> Result<Pointer> {
        let shape = PointerShape {
            context: (self.context.block(width)?, self.context.layers.get()),
            decoder: (self.decoder_block(width)?, self.decoder_layers.get()),
            own_term: true,
            relation_term,
            loss_per_step: true,
        };
        Pointer::new(ctx.scope, &shape)
    }
}

/// Where an image's regions come from.
#[derive(Serialize, Deserialize)]
pub struct RegionSettings {
    /// The side of a grid over the image encoder's patches.
    pub grid: Count<16>,
    /// A file of a detector's regions, which replace the grid. It is empty if there is none.
    pub regions: PathBuf,
}

impl RegionSettings {
    pub const FILES: &[&str] = &["regions"];

    pub fn of_grid(side: usize) -> Self {
        Self { grid: Count(side), regions: PathBuf::new() }
    }

    pub fn visual_input(&self) -> VisualInput<'_> {
        if self.regions.as_os_str().is_empty() {
            VisualInput::Image(Readout::Patches)
        } else {
            VisualInput::Regions(&self.regions)
        }
    }

    pub fn reader(&self, ctx: &BuildContext) -> Result<RegionReader> {
        match self.visual_input() {
            VisualInput::Regions(file) => RegionReader::file(file),
            _ => RegionReader::grid(ctx.vision_folder()?, self.grid.dim()),
        }
    }

    pub fn tokens(&self, ctx: &BuildContext, width: i64, dropout: Dropout) -> Result<GridTokens> {
        GridTokens::new(&ctx.fusion_scope("grid"), self.reader(ctx)?, self.grid.dim(), width, dropout.rate())
    }
}
