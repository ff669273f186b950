//! A convolution whose weights never change, as a frozen image encoder runs it.

use tch::{Device, Tensor};

use super::winograd::Winograd;

pub struct FrozenConvolution(Kernel);

enum Kernel {
    Direct { weight: Tensor, bias: Tensor, stride: i64 },
    Winograd(Winograd),
}

impl FrozenConvolution {
    /// `weight` is `[outputs, inputs, side, side]`. Maps are padded so that a stride of 1 keeps their size.
    pub fn new(weight: &Tensor, bias: &Tensor, stride: i64) -> Self {
        if weight.device() == Device::Cpu && stride == 1 && Winograd::suits(weight) {
            return Self(Kernel::Winograd(Winograd::new(weight, bias)));
        }
        // oneDNN and cuDNN are fastest in the channels-last memory format.
        let weight = weight.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2]);
        Self(Kernel::Direct { weight, bias: bias.shallow_clone(), stride })
    }

    /// The input and the output are `[images, channels, rows, columns]`.
    pub fn forward(&self, maps: &Tensor) -> Tensor {
        match &self.0 {
            Kernel::Direct { weight, bias, stride } => {
                maps.conv2d(weight, Some(bias), [*stride; 2], [weight.size()[2] / 2; 2], [1, 1], 1)
            }
            Kernel::Winograd(winograd) => winograd.forward(&maps.permute([0, 2, 3, 1])).permute([0, 3, 1, 2]),
        }
    }
}

#[cfg(test)]
mod tests {
    use tch::Kind;

    use super::*;
    use crate::random::Rng;

    #[test]
    fn either_kernel_gives_libtorchs_convolution_of_maps_of_any_size() {
        let mut rng = Rng::new(1);
        let mut by_winograd = 0;
        for _ in 0..60 {
            let [images, rows, columns] = [3, 15, 15].map(|most| 1 + rng.below(most) as i64);
            let [inputs, outputs] = [(); 2].map(|()| [8, 16, 32, 48][rng.below(4)]);
            let [side, stride] = [[3, 1], [3, 1], [3, 2], [1, 1]][rng.below(4)];
            let mut noise = |shape: &[i64]| {
                let values: Vec<f32> = (0..shape.iter().product()).map(|_| rng.normal() as f32).collect();
                Tensor::from_slice(&values).view(shape)
            };
            let maps = noise(&[images, inputs, rows, columns]);
            let weight = noise(&[outputs, inputs, side, side]) / 20.0;
            let bias = noise(&[outputs]);

            let frozen = FrozenConvolution::new(&weight, &bias, stride);
            by_winograd += usize::from(matches!(frozen.0, Kernel::Winograd(_)));
            let exact = |tensor: &Tensor| tensor.to_kind(Kind::Double);
            let expected =
                exact(&maps).conv2d(&exact(&weight), Some(exact(&bias)), [stride; 2], [side / 2; 2], [1, 1], 1);
            let found = exact(&frozen.forward(&maps));
            assert!(found.size() == expected.size() && found.allclose(&expected, 0.0, 2e-5, false));
        }
        assert!(by_winograd > 10);
    }
}
