//! Frozen image encoders, each with its own preprocessing.

use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

use super::vit::{self, Vit};
use super::{CONFIG, PREPROCESSOR, PROCESSOR, ResNet, read_config, read_json};
use crate::compute::{Compute, FrozenConvolution, halve_on_oom, read_f32, send};
use crate::settings::{ImageTransform, Readout};
use crate::weights::{TensorRole, Weights};

/// The pairwise paper's images at inference, and its crops in training.
pub(crate) const PAIRWISE_SIDE: u32 = 256;

/// The side at which ResNets were trained, and that of their last stage's map there.
const RESNET_SIDE: u32 = 224;
const RESNET_CELLS: i64 = 7;

enum Architecture {
    ResNet,
    Vit(vit::Config),
}

impl Architecture {
    fn of(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            #[serde(alias = "architecture")]
            model_type: String,
        }
        match read_config::<Named>(folder)?.model_type.as_str() {
            "clip" | "siglip" => Ok(Self::Vit(read_config(folder)?)),
            name if name.starts_with("resnet") => Ok(Self::ResNet),
            other => {
                bail!("{} holds a {other} model; for images hvo reads CLIP, SigLIP and ResNet", folder.display())
            }
        }
    }
}

/// The part of timm's `pretrained_cfg`, or of preprocessor_config.json, that hvo needs.
#[derive(Deserialize)]
struct Preprocessing {
    #[serde(alias = "image_mean")]
    mean: [f32; 3],
    #[serde(alias = "image_std")]
    std: [f32; 3],
    crop_pct: Option<f64>,
}

impl Preprocessing {
    fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Timm {
            pretrained_cfg: Option<Preprocessing>,
        }
        #[derive(Deserialize)]
        struct Processor {
            image_processor: Preprocessing,
        }
        match read_json::<Timm>(folder, CONFIG)?.pretrained_cfg {
            Some(preprocessing) => Ok(preprocessing),
            None if folder.join(PREPROCESSOR).exists() => read_json(folder, PREPROCESSOR),
            None => Ok(read_json::<Processor>(folder, PROCESSOR)?.image_processor),
        }
    }
}

/// Each channel's mean and deviation, in levels of 255, as `[3, 1, 1]`.
pub(crate) struct Normalization {
    mean: Tensor,
    deviation: Tensor,
}

impl Normalization {
    pub fn read(folder: &Path, device: Device) -> Result<Self> {
        let Preprocessing { mean, std, .. } = Preprocessing::read(folder)?;
        let [mean, deviation] = [mean, std].map(|values| send(&values, device).view([3, 1, 1]) * 255.0);
        Ok(Self { mean, deviation })
    }

    pub fn apply(&self, pixels: &Tensor) -> Tensor {
        (pixels - &self.mean) / &self.deviation
    }
}

/// The bytes of packed RGB squares, one after another, to `[images, 3, side, side]` in levels of 255.
pub(crate) fn as_images(rgb: &Tensor, side: u32) -> Tensor {
    let side = i64::from(side);
    rgb.view([-1, side, side, 3]).permute([0, 3, 1, 2]).to_kind(Kind::Float)
}

enum Network {
    ResNet(ResNet<FrozenConvolution>),
    Vit(Box<Vit>),
}

pub struct FrozenVision {
    network: Network,
    readout: Readout,
    framing: ImageTransform,
    normalization: Normalization,
    compute: Compute,
}

#[allow(unsafe_code)]
// SAFETY: tch's tensors are not `Sync` because a shared one can be written through a view. These are private, take no
// gradients and are only read after `open`, and libtorch lets any number of threads read a tensor.
unsafe impl Sync for FrozenVision {}

impl FrozenVision {
    pub fn open(folder: &Path, readout: Readout, compute: Compute) -> Result<Self> {
        Self::width(folder, readout)?;
        let weights = Weights::for_inference(compute);
        let scope = weights.fresh(0).with_role(TensorRole::Frozen);
        let resnet = |stages| anyhow::Ok(Network::ResNet(ResNet::open(&scope, folder, stages)?.frozen(compute.kind())));
        let (network, framing) = match (Architecture::of(folder)?, readout) {
            (Architecture::Vit(config), _) => {
                let crop = matches!(config, vit::Config::Clip { .. }).then_some(1.0);
                (
                    Network::Vit(Box::new(Vit::open(&scope, folder)?)),
                    ImageTransform { side: config.image_size() as u32, crop },
                )
            }
            (Architecture::ResNet, Readout::Embedding | Readout::Patches) => {
                let crop = Some(Preprocessing::read(folder)?.crop_pct.unwrap_or(0.875));
                (resnet(ResNet::ALL_STAGES)?, ImageTransform { side: RESNET_SIDE, crop })
            }
            (Architecture::ResNet, Readout::Grid { .. }) => {
                (resnet(ResNet::GRID_STAGES)?, ImageTransform { side: PAIRWISE_SIDE, crop: None })
            }
        };
        Ok(Self { network, readout, framing, normalization: Normalization::read(folder, compute.device)?, compute })
    }

    /// The length of one of the readout's vectors, or a grid's channels.
    pub(crate) fn width(folder: &Path, readout: Readout) -> Result<i64> {
        match (Architecture::of(folder)?, readout) {
            (Architecture::Vit(config), Readout::Embedding) => Ok(config.embedding_width()),
            (Architecture::Vit(config), Readout::Patches) => Ok(config.patch_width()),
            (Architecture::Vit(_), Readout::Grid { .. }) => bail!("this model's vision_encoder must be a ResNet"),
            (Architecture::ResNet, Readout::Embedding | Readout::Patches) => {
                ResNet::channels_in(folder, ResNet::ALL_STAGES)
            }
            (Architecture::ResNet, Readout::Grid { .. }) => ResNet::channels_in(folder, ResNet::GRID_STAGES),
        }
    }

    pub(crate) fn patch_count(folder: &Path) -> Result<i64> {
        Ok(match Architecture::of(folder)? {
            Architecture::Vit(config) => config.patch_count(),
            Architecture::ResNet => RESNET_CELLS.pow(2),
        })
    }

    pub fn framing(&self) -> ImageTransform {
        self.framing
    }

    /// Images that are encoded at a time. On a CPU these are for one core, and more would only spill its caches.
    pub fn batch_size(&self) -> usize {
        match (self.compute.device, &self.network) {
            (Device::Cpu, Network::Vit(_)) => 2,
            (Device::Cpu, Network::ResNet(_)) => 8,
            _ => 64,
        }
    }

    /// The features of each image, which is packed RGB in this encoder's [`ImageTransform`].
    pub fn encode(&self, images: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<f32>>> {
        let mut features = Vec::new();
        for batch in images.chunks(self.batch_size()) {
            // Kernels are chosen by shape, and round differently. With every batch filled up to one size, an image's
            // features do not depend on which others came with it.
            let filled: Vec<&[u8]> = batch.iter().map(AsRef::as_ref).cycle().take(self.batch_size()).collect();
            features.extend(halve_on_oom(&filled, &|some| Ok(self.encode_batch(some)))?.into_iter().take(batch.len()));
        }
        Ok(features)
    }

    fn encode_batch(&self, images: &[&[u8]]) -> Vec<Vec<f32>> {
        let rgb = send(&images.concat(), self.compute.device);
        let pixels = self.normalization.apply(&as_images(&rgb, self.framing.side));
        let features = self.compute.forward(|| match (&self.network, self.readout) {
            (Network::Vit(vit), Readout::Patches) => vit.patches(&pixels),
            (Network::Vit(vit), _) => vit.embed(&pixels),
            (Network::ResNet(resnet), Readout::Patches) => resnet.forward(&pixels).permute([0, 2, 3, 1]),
            (Network::ResNet(resnet), Readout::Embedding) => resnet.forward(&pixels).adaptive_avg_pool2d([1, 1]),
            (Network::ResNet(resnet), Readout::Grid { side }) => {
                resnet.forward(&pixels).adaptive_avg_pool2d([side as i64; 2])
            }
        });
        let features = read_f32(&features);
        features.chunks(features.len() / images.len()).map(Vec::from).collect()
    }
}
