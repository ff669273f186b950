//! An event's tokens: BERT's states and the cells of a ResNet's feature map, at one width (section 3.2).

use std::path::Path;

use anyhow::{Result, ensure};
use tch::Tensor;

use super::Events;
use super::settings::Settings;
use crate::encoders::{FrozenVision, Normalization, PAIRWISE_SIDE, ResNet, TextEncoder, as_images};
use crate::input::{Batch, Media, Packed, TextFormat};
use crate::layers::{Linear, Pass, embedding_table};
use crate::methods::common::BuildContext;
use crate::random::Rng;
use crate::settings::Readout;
use crate::weights::{Init, ParamGroup, Scope, TensorRole};

/// Training crops are taken from images of this side (section 4.4).
pub const UNCROPPED_SIDE: u32 = 320;

pub struct EventEncoder {
    text: Option<(TextEncoder, Linear)>,
    image: Option<ImageEncoder>,
}

impl EventEncoder {
    pub fn new(ctx: &BuildContext, settings: &Settings) -> Result<Self> {
        let BuildContext { scope, encoders, .. } = *ctx;
        ensure!(encoders.text.or(encoders.vision).is_some(), "the pairwise model needs text or images");
        let text = |folder| -> Result<_> {
            let encoder = TextEncoder::open(&scope.at("text"), folder)?;
            let projection = scope.at("text_projection").with_role(TensorRole::Trainable(ParamGroup::Fusion));
            let projection = Linear::new(&projection, encoder.width(), settings.head.width.dim())?;
            Ok((encoder, projection))
        };
        Ok(Self {
            text: encoders.text.map(text).transpose()?,
            image: encoders.vision.map(|folder| ImageEncoder::new(scope, settings, folder)).transpose()?,
        })
    }
}

impl Events for EventEncoder {
    fn text_format(&self) -> Option<TextFormat> {
        self.text.as_ref().map(|(encoder, _)| encoder.format)
    }

    fn media(&self) -> Option<Media> {
        self.image.as_ref().map(ImageEncoder::media)
    }

    fn modalities(&self) -> usize {
        usize::from(self.text.is_some()) + usize::from(self.image.is_some())
    }

    fn forward(&self, batch: &Batch, pass: &Pass) -> Vec<Packed> {
        let text = self.text.as_ref().map(|(encoder, projection)| {
            let states = encoder.encode(batch.text(), pass);
            states.with_rows(projection.forward(&states.rows))
        });
        text.into_iter().chain(self.image.as_ref().map(|image| image.forward(batch.media(), pass))).collect()
    }
}

struct ImageEncoder {
    /// `None` when the ResNet is frozen, and steps bring its features.
    tuned: Option<(ResNet, Normalization)>,
    /// `[width, channels, 3, 3]`
    kernel: Tensor,
    bias: Tensor,
    /// `[grid * grid, width]`: says where each cell is, which the text's tokens know from BERT.
    cells: Tensor,
    grid: i64,
    augment: bool,
}

impl ImageEncoder {
    fn new(scope: &Scope, settings: &Settings, folder: &Path) -> Result<Self> {
        let width = settings.head.width.dim();
        let grid = settings.grid.dim();
        let channels = FrozenVision::width(folder, Readout::Grid { side: settings.grid.get() })?;
        let tuned = || -> Result<_> {
            let resnet = scope.at("vision").with_role(TensorRole::Trainable(ParamGroup::Encoder));
            Ok((ResNet::open(&resnet, folder, ResNet::GRID_STAGES)?, Normalization::read(folder, scope.device())?))
        };
        let projection = scope.at("picture_projection").with_role(TensorRole::Trainable(ParamGroup::Fusion));
        let bound = (9.0 * channels as f64).powf(-0.5);
        Ok(Self {
            tuned: settings.tune_vision.then(tuned).transpose()?,
            kernel: projection.tensor("weight", &[width, channels, 3, 3], Init::Uniform(bound))?,
            bias: projection.tensor("bias", &[width], Init::Constant(0.0))?,
            cells: embedding_table(&projection.at("cells"), grid * grid, width)?,
            grid,
            augment: settings.augment,
        })
    }

    fn media(&self) -> Media {
        let width = (self.kernel.size()[1] * self.grid * self.grid) as usize;
        if self.tuned.is_some() { Media::Pixels } else { Media::Features { width } }
    }

    /// `images` has a row for each step.
    fn forward(&self, images: &Packed, pass: &Pass) -> Packed {
        let steps = images.packing.count();
        let maps = match &self.tuned {
            Some((resnet, normalization)) => {
                let draws = pass.rngs(&images.packing).filter(|_| self.augment);
                let images = as_images(&images.rows, UNCROPPED_SIDE);
                let views = match draws {
                    Some(draws) => {
                        let each = images.split(1, 0).into_iter().zip(draws);
                        let crops: Vec<_> = each.map(|(image, mut rng)| random_crop(&image, &mut rng)).collect();
                        Tensor::cat(&crops, 0)
                    }
                    None => images.internal_upsample_bilinear2d_aa([i64::from(PAIRWISE_SIDE); 2], false, None, None),
                };
                resnet.forward(&normalization.apply(&views)).adaptive_avg_pool2d([self.grid; 2])
            }
            None => images.rows.view([steps as i64, -1, self.grid, self.grid]),
        };
        let cells =
            maps.conv2d(&self.kernel, Some(&self.bias), [1, 1], [1, 1], [1, 1], 1).flatten(2, 3).transpose(1, 2);
        Packed::new((cells + &self.cells).flatten(0, 1), vec![(self.grid * self.grid) as usize; steps])
            .with_seeds(images.seeds())
    }
}

/// It is flipped half the time.
fn random_crop(image: &Tensor, rng: &mut Rng) -> Tensor {
    let side = i64::from(PAIRWISE_SIDE);
    let [top, left] = [(); 2].map(|()| rng.below((UNCROPPED_SIDE - PAIRWISE_SIDE + 1) as usize) as i64);
    let crop = image.narrow(2, top, side).narrow(3, left, side);
    if rng.below(2) == 1 { crop.flip([3]) } else { crop }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::{Device, Kind};

    #[test]
    fn training_crops_reach_every_edge_and_half_are_flipped() {
        // Each pixel holds its own column.
        let image = Tensor::arange(320, (Kind::Float, Device::Cpu)).expand([1, 3, 320, 320], false);
        let mut rng = Rng::new(1);
        let ends = |_| {
            let crop = random_crop(&image, &mut rng);
            assert_eq!(crop.size(), [1, 3, 256, 256]);
            [0, 255].map(|column| crop.int64_value(&[0, 0, 0, column]))
        };
        let ends: Vec<[i64; 2]> = (0..1_000).map(ends).collect();
        assert!(ends.iter().all(|[first, last]| first.abs_diff(*last) == 255));
        assert!(ends.contains(&[0, 255]) && ends.contains(&[319, 64]));
        assert!((450..550).contains(&ends.iter().filter(|[first, last]| first > last).count()));
    }
}
