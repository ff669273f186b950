//! ResNet (He et al., 2016), from timm's checkpoints and from those of `transformers`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use tch::{Kind, Tensor};

use super::{CONFIG, read_json, read_weights};
use crate::compute::FrozenConvolution;
use crate::weights::{Init, Scope, TensorRole};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the configuration of a ResNet")]
enum Config {
    Timm { architecture: String },
    Transformers(Shape),
}

#[derive(Deserialize)]
struct Shape {
    embedding_size: i64,
    hidden_sizes: [i64; 4],
    depths: [usize; 4],
    layer_type: BlockKind,
    #[serde(default)]
    downsample_in_first_stage: bool,
    #[serde(default)]
    downsample_in_bottleneck: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BlockKind {
    Basic,
    Bottleneck,
}

#[derive(Clone, Copy)]
enum Naming {
    Timm,
    Transformers,
}

/// Where a convolution and its norm stand in the network.
#[derive(Clone, Copy)]
enum LayerPosition {
    Stem,
    Main { stage: usize, block: usize, layer: usize },
    Shortcut { stage: usize, block: usize },
}

impl Naming {
    /// The names of the convolution and of its norm.
    fn of(self, position: LayerPosition) -> [String; 2] {
        let unit = |path: String| ["convolution", "normalization"].map(|part| format!("{path}.{part}"));
        match (self, position) {
            (Self::Timm, LayerPosition::Stem) => ["conv1".into(), "bn1".into()],
            (Self::Timm, LayerPosition::Main { stage, block, layer }) => {
                ["conv", "bn"].map(|part| format!("layer{}.{block}.{part}{}", stage + 1, layer + 1))
            }
            (Self::Timm, LayerPosition::Shortcut { stage, block }) => {
                [0, 1].map(|part| format!("layer{}.{block}.downsample.{part}", stage + 1))
            }
            (Self::Transformers, LayerPosition::Stem) => unit("embedder.embedder".into()),
            (Self::Transformers, LayerPosition::Main { stage, block, layer }) => {
                unit(format!("encoder.stages.{stage}.layers.{block}.layer.{layer}"))
            }
            (Self::Transformers, LayerPosition::Shortcut { stage, block }) => {
                unit(format!("encoder.stages.{stage}.layers.{block}.shortcut"))
            }
        }
    }
}

fn read_config(folder: &Path) -> Result<(Shape, Naming)> {
    let architecture = match read_json(folder, CONFIG)? {
        Config::Transformers(shape) => return Ok((shape, Naming::Transformers)),
        Config::Timm { architecture } => architecture,
    };
    let (depths, layer_type, expansion) = match architecture.as_str() {
        "resnet18" => ([2, 2, 2, 2], BlockKind::Basic, 1),
        "resnet34" => ([3, 4, 6, 3], BlockKind::Basic, 1),
        "resnet50" => ([3, 4, 6, 3], BlockKind::Bottleneck, 4),
        "resnet101" => ([3, 4, 23, 3], BlockKind::Bottleneck, 4),
        "resnet152" => ([3, 8, 36, 3], BlockKind::Bottleneck, 4),
        other => bail!("of timm's models hvo reads resnet18, 34, 50, 101 and 152, not {other}"),
    };
    let shape = Shape {
        embedding_size: 64,
        hidden_sizes: [64, 128, 256, 512].map(|channels| channels * expansion),
        depths,
        layer_type,
        downsample_in_first_stage: false,
        downsample_in_bottleneck: false,
    };
    Ok((shape, Naming::Timm))
}

/// A convolution and its batch norm. The norm keeps its pretrained statistics, in training too, so that an image's
/// features never depend on its batch.
pub struct ConvNorm {
    kernel: Tensor,
    stride: i64,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
}

impl ConvNorm {
    const EPSILON: f64 = 1e-5;

    fn new(scope: &Scope, [conv, norm]: [String; 2], [inputs, outputs, side, stride]: [i64; 4]) -> Result<Self> {
        let statistics = scope.at(&norm).with_role(TensorRole::Frozen);
        let norm = scope.at(&norm);
        let he_deviation = (2.0 / (inputs * side * side) as f64).sqrt();
        Ok(Self {
            kernel: scope.at(conv).tensor("weight", &[outputs, inputs, side, side], Init::Normal(he_deviation))?,
            stride,
            scale: norm.tensor("weight", &[outputs], Init::Constant(1.0))?,
            shift: norm.tensor("bias", &[outputs], Init::Constant(0.0))?,
            mean: statistics.tensor("running_mean", &[outputs], Init::Constant(0.0))?,
            variance: statistics.tensor("running_var", &[outputs], Init::Constant(1.0))?,
        })
    }

    /// One convolution that does the work of both.
    fn folded(&self, kind: Kind) -> FrozenConvolution {
        let factors = &self.scale / (&self.variance + Self::EPSILON).sqrt();
        let weight = &self.kernel * factors.view([-1, 1, 1, 1]);
        let bias = &self.shift - &self.mean * factors;
        FrozenConvolution::new(&weight.to_kind(kind), &bias.to_kind(kind), self.stride)
    }
}

pub trait Layer {
    fn forward(&self, x: &Tensor) -> Tensor;
}

impl Layer for FrozenConvolution {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.forward(x)
    }
}

impl Layer for ConvNorm {
    fn forward(&self, x: &Tensor) -> Tensor {
        let padding = self.kernel.size()[2] / 2;
        let convolve =
            |x: &Tensor, stride| x.conv2d(&self.kernel, None::<&Tensor>, [stride; 2], [padding; 2], [1, 1], 1);
        let x = match padding {
            // The same sums as with a stride, at which oneDNN's AVX-512 backward pass overruns memory on few channels.
            0 => convolve(&x.slice(2, None, None, self.stride).slice(3, None, None, self.stride), 1),
            _ => convolve(x, self.stride),
        };
        x.batch_norm(
            Some(&self.scale),
            Some(&self.shift),
            Some(&self.mean),
            Some(&self.variance),
            false,
            0.0,
            Self::EPSILON,
            true,
        )
    }
}

struct Block<L> {
    main: Vec<L>,
    shortcut: Option<L>,
}

impl<L: Layer> Block<L> {
    fn forward(&self, x: &Tensor) -> Tensor {
        let mut y = self.main[1..].iter().fold(self.main[0].forward(x), |mut y, layer| layer.forward(&y.relu_()));
        y += self.shortcut.as_ref().map_or_else(|| x.shallow_clone(), |shortcut| shortcut.forward(x));
        y.relu_()
    }
}

pub struct ResNet<L = ConvNorm> {
    stem: L,
    blocks: Vec<Block<L>>,
}

impl ResNet {
    /// The pairwise paper reads the third stage: 1024 x 16 x 16 of ResNet-50 at 256 pixels.
    pub const GRID_STAGES: usize = 3;
    pub const ALL_STAGES: usize = 4;

    /// The first `stages` stages, from the weights in `folder` if `scope` is fresh.
    pub fn open(scope: &Scope, folder: &Path, stages: usize) -> Result<Self> {
        if !scope.is_fresh() {
            return Self::from_config(scope, folder, stages);
        }
        let [stem, _] = read_config(folder)?.1.of(LayerPosition::Stem);
        let file = read_weights(folder)?;
        Self::from_config(&scope.pretrained(&file, &format!("{stem}.weight"))?, folder, stages)
    }

    pub(super) fn from_config(scope: &Scope, folder: &Path, stages: usize) -> Result<Self> {
        let (shape, naming) = read_config(folder)?;
        ensure!(!shape.downsample_in_bottleneck, "hvo does not read ResNets with downsample_in_bottleneck");
        let layer = |position, sizes| ConvNorm::new(scope, naming.of(position), sizes);
        let stem = layer(LayerPosition::Stem, [3, shape.embedding_size, 7, 2])?;
        let mut blocks = Vec::new();
        let mut inputs = shape.embedding_size;
        for (stage, (&outputs, &depth)) in shape.hidden_sizes.iter().zip(&shape.depths).enumerate().take(stages) {
            for block in 0..depth {
                let stride = if block == 0 && (stage > 0 || shape.downsample_in_first_stage) { 2 } else { 1 };
                let inner = outputs / 4;
                let sizes = match shape.layer_type {
                    BlockKind::Basic => vec![[inputs, outputs, 3, stride], [outputs, outputs, 3, 1]],
                    BlockKind::Bottleneck => {
                        vec![[inputs, inner, 1, 1], [inner, inner, 3, stride], [inner, outputs, 1, 1]]
                    }
                };
                let main = sizes
                    .into_iter()
                    .enumerate()
                    .map(|(at, sizes)| layer(LayerPosition::Main { stage, block, layer: at }, sizes));
                let shortcut = (inputs != outputs || stride != 1)
                    .then(|| layer(LayerPosition::Shortcut { stage, block }, [inputs, outputs, 1, stride]));
                blocks.push(Block { main: main.collect::<Result<_>>()?, shortcut: shortcut.transpose()? });
                inputs = outputs;
            }
        }
        Ok(Self { stem, blocks })
    }

    /// The channels that the first `stages` stages of the ResNet in `folder` give.
    pub fn channels_in(folder: &Path, stages: usize) -> Result<i64> {
        Ok(read_config(folder)?.0.hidden_sizes[stages - 1])
    }

    /// Folds each batch norm into its convolution, for faster inference.
    pub fn frozen(&self, kind: Kind) -> ResNet<FrozenConvolution> {
        let folded = |block: &Block<ConvNorm>| Block {
            main: block.main.iter().map(|layer| layer.folded(kind)).collect(),
            shortcut: block.shortcut.as_ref().map(|layer| layer.folded(kind)),
        };
        ResNet { stem: self.stem.folded(kind), blocks: self.blocks.iter().map(folded).collect() }
    }
}

impl<L: Layer> ResNet<L> {
    /// Normalized `[images, 3, height, width]` to the feature map `[images, channels, rows, columns]`.
    pub fn forward(&self, pixels: &Tensor) -> Tensor {
        // Pooling first gives the same, and leaves the activation a quarter of the cells.
        let x = self.stem.forward(pixels).max_pool2d([3, 3], [2, 2], [1, 1], [1, 1], false).relu();
        self.blocks.iter().fold(x, |x, block| block.forward(&x))
    }
}
