//! The operations for which the best kernel depends on the device.

use tch::{Device, Kind, Tensor};

use super::precision::is_autocasting;
use super::shim::onednn_linear;
use crate::random::Rng;

/// Seeds a GPU's generator. Dropout on the CPU does not use it, because the caller supplies the mask.
pub fn seed(device: Device, mut rng: Rng) {
    if device != Device::Cpu {
        tch::manual_seed(rng.next_u64() as i64);
    }
}

/// On the CPU, `draw` sets a byte to 1 for each element that is kept. libtorch's generator is shared by the whole
/// process, and can cost more than the matrix product before it.
pub fn dropout(x: Tensor, rate: f64, draw: impl FnOnce(&mut [u8])) -> Tensor {
    if x.device() != Device::Cpu {
        return x.dropout(rate, true);
    }
    // The mask is in bytes to save memory, because it is kept until the backward pass.
    let mut kept = vec![0; x.numel()];
    draw(&mut kept);
    (super::send(&kept, Device::Cpu).view_as(&x) * x).g_mul_scalar_(1.0 / (1.0 - rate))
}

/// Scaled dot-product attention, with [`dropout`] of its weights at `rate`. The queries, keys and values are
/// `[sequences, heads, length, head size]`, and `mask` is added to the logits.
pub fn attention(qkv: [&Tensor; 3], mask: Option<Tensor>, rate: f64, draw: impl FnOnce(&mut [u8])) -> Tensor {
    let [queries, keys, values] = qkv;
    if rate == 0.0 || queries.device() != Device::Cpu {
        return Tensor::scaled_dot_product_attention(queries, keys, values, mask, rate, false, None, false);
    }
    // With dropout libtorch has no fused CPU kernel either, and would draw from its shared generator.
    let mut logits = (queries * (queries.size()[3] as f64).powf(-0.5)).matmul(&keys.transpose(2, 3));
    if let Some(mask) = mask {
        logits += mask;
    }
    dropout(logits.softmax(3, None), rate, draw).matmul(values)
}

/// Computes `torch.nn.functional.linear` with the fastest kernel for the shape.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    if weight.kind() == Kind::BFloat16 && !is_autocasting() {
        // Weights that were published in bfloat16 are kept so to save memory, and the product is still in float32.
        let widened = |tensor: &Tensor| tensor.to_kind(Kind::Float);
        return linear(x, &widened(weight), bias.map(widened).as_ref());
    }
    if suits_onednn(x, weight) {
        onednn_linear(x, weight, bias)
    } else if has_few_rows(x, weight) {
        let product = weight.mm(&x.tr()).tr().contiguous();
        bias.into_iter().fold(product, |sum, bias| sum + bias)
    } else {
        x.linear(weight, bias)
    }
}

/// This holds when decoding token by token. MKL then copies all the weights for each product, unless they are its left
/// operand.
fn has_few_rows(x: &Tensor, weight: &Tensor) -> bool {
    const MIN_WEIGHTS: usize = 1 << 17;
    let is_fixed_and_large = !weight.requires_grad() && weight.numel() >= MIN_WEIGHTS;
    x.device() == Device::Cpu && is_fixed_and_large && matches!(x.size()[..], [2..=16, _])
}

/// libtorch multiplies through MKL, which leaves AVX-512 unused on AMD's processors. There oneDNN is twice as fast,
/// once a product is large enough to repay compiling a kernel for its shape.
fn suits_onednn(x: &Tensor, weight: &Tensor) -> bool {
    const MIN_ROWS: usize = 64;
    const MIN_MULTIPLICATIONS: usize = 1 << 24;
    let is_large = || {
        let rows = x.numel() / weight.size()[1] as usize;
        rows >= MIN_ROWS && rows * weight.numel() >= MIN_MULTIPLICATIONS
    };
    prefers_onednn() && x.device() == Device::Cpu && !is_autocasting() && is_large()
}

/// Whether large matrix products on this CPU use oneDNN, which rounds differently from MKL.
pub fn prefers_onednn() -> bool {
    // Only AMD processors have SSE4a.
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a") && is_x86_feature_detected!("avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(shape: &[i64]) -> Tensor {
        Tensor::arange(shape.iter().product::<i64>(), (Kind::Float, Device::Cpu)).sin().view(shape)
    }

    #[test]
    fn few_rows_and_many_give_libtorchs_own_product() {
        let [weight, bias] = [waves(&[500, 300]), waves(&[500])];
        for x in [waves(&[3, 300]), waves(&[3, 70, 300])] {
            assert!(linear(&x, &weight, Some(&bias)).allclose(&x.linear(&weight, Some(&bias)), 1e-4, 1e-4, false));
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn onednns_product_and_gradients_are_libtorchs_own_whichever_operands_learn() {
        let cases =
            [&[true, true, true][..], &[true, true], &[true, false, false], &[false, true], &[false, false, true]];
        for learns in cases {
            let operands = [waves(&[7, 3, 30]).transpose(0, 1), waves(&[50, 30]) / 10, waves(&[50])];
            let operands: Vec<_> = operands.iter().zip(learns).map(|(one, &is)| one.set_requires_grad(is)).collect();
            let learners: Vec<_> = operands.iter().filter(|one| one.requires_grad()).collect();
            let results = |y: Tensor| {
                let gradients = Tensor::run_backward(&[y.sin().sum(None)], &learners, false, false);
                gradients.into_iter().chain([y])
            };
            let (x, weight, bias) = (&operands[0], &operands[1], operands.get(2));
            let mut pairs = results(onednn_linear(x, weight, bias)).zip(results(x.linear(weight, bias)));
            assert!(pairs.all(|(ours, plain)| ours.allclose(&plain, 1e-4, 1e-4, false)), "{learns:?}");
            assert!(!tch::no_grad(|| onednn_linear(x, weight, bias)).requires_grad());
        }
    }
}
