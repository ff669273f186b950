//! Tests each kind of operation that training runs on a device, so that a failure points at its cause.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tch::{Device, Kind, Tensor};

use crate::compute::{
    AdamWState, AdamWStep, Compute, GroupOptions, OTHER_BUILD, ProcessGroup, RankInfo, TcpStore, adamw, cast_and_stack,
    catch_torch_panic, gradient_norm, linear, read, send,
};
use crate::input::Packed;
use crate::layers::{Heads, Pass, Qkv, attend};
use crate::random::Rng;

pub struct Trial {
    pub name: &'static str,
    /// A failure names its remedy.
    pub outcome: Result<()>,
}

struct Operation {
    name: &'static str,
    /// Gives values that follow from its forward and its backward pass.
    run: fn(Compute) -> Tensor,
    /// What to do if it fails on an NVIDIA GPU.
    remedy: &'static str,
}

const OPERATIONS: [Operation; 5] = [
    Operation {
        name: "transfers",
        run: |compute| waves(&[64, 64], compute.device),
        remedy: "In a container, allow pinned memory with `--ulimit memlock=-1`, or pass --device cpu",
    },
    Operation {
        name: "products",
        run: products,
        remedy: "Take any other CUDA out of LD_LIBRARY_PATH, whose cuBLAS may not fit, or pass --device cpu",
    },
    Operation {
        name: "attention",
        run: attention,
        remedy: "Set train.precision to fp32, or run `make build` on this machine for a PyTorch that suits its card",
    },
    Operation {
        name: "convolution",
        run: convolution,
        remedy: "Take any other cuDNN out of LD_LIBRARY_PATH, or train on text alone with inputs.vision=false",
    },
    Operation { name: "optimizer", run: optimizer, remedy: OTHER_BUILD },
];

/// Checks each result against float32 on the CPU.
pub fn try_training(compute: Compute) -> Vec<Trial> {
    let trial = |operation: &Operation| {
        let remedy = match compute.device {
            Device::Cuda(_) => operation.remedy,
            Device::Cpu => "Run `make build` again",
            _ => "Pass --device cpu",
        };
        let outcome = catch_torch_panic(|| compare(operation, compute)).map_err(|cause| anyhow!("{cause}. {remedy}"));
        Trial { name: operation.name, outcome }
    };
    OPERATIONS.iter().map(trial).collect()
}

/// Joins a process group of one, which starts NCCL on a GPU as several processes would, and all-reduces a tensor.
pub fn try_all_reduce(device: Device) -> Result<()> {
    let timeout = Duration::from_secs(60);
    let store = &TcpStore::serve(TcpListener::bind("127.0.0.1:0")?, 1, timeout)?;
    let options =
        GroupOptions { store, name: "trial", rank_info: RankInfo::SINGLE, device, is_on_one_machine: true, timeout };
    let group = ProcessGroup::join(&options)?;
    catch_torch_panic(|| {
        let sum = send(&[1.0f32, 2.0], device);
        group.all_reduce(&sum)?;
        ensure!(read(&sum) == [1.0, 2.0], "an all-reduce among one process changed its values");
        Ok(())
    })
}

fn compare(operation: &Operation, compute: Compute) -> Result<()> {
    let found = read(&(operation.run)(compute));
    let expected = read(&(operation.run)(Compute::CPU));
    let error: f64 = found.iter().zip(&expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    let size: f64 = expected.iter().map(|value| value * value).sum();
    let relative_error = (error / size).sqrt();
    let tolerance = if compute.uses_bf16 { 5e-2 } else { 1e-3 };
    ensure!(relative_error <= tolerance, "its result is off by {:.1}%", 100.0 * relative_error);
    Ok(())
}

/// Fixed values without a pattern, which take gradients.
fn waves(shape: &[i64], device: Device) -> Tensor {
    let mut rng = Rng::new(shape.iter().sum::<i64>() as u64);
    let values: Vec<f32> = (0..shape.iter().product()).map(|_| rng.normal() as f32).collect();
    send(&values, device).view(shape).set_requires_grad(true)
}

/// `output` and the gradients of its square, end to end.
fn with_gradients(output: Tensor, inputs: &[&Tensor]) -> Tensor {
    let output = output.to_kind(Kind::Float);
    let gradients = Tensor::run_backward(&[output.square().mean(None)], inputs, false, false);
    let unit = |values: &Tensor| (values / values.norm()).reshape(-1);
    Tensor::cat(&gradients.iter().chain([&output]).map(unit).collect::<Vec<_>>(), 0)
}

fn products(compute: Compute) -> Tensor {
    let x = waves(&[96, 128], compute.device);
    let weight = waves(&[64, 128], compute.device);
    let bias = waves(&[64], compute.device);
    let mut operands = vec![weight.shallow_clone(), bias.shallow_clone()];
    if compute.uses_bf16 {
        operands = cast_and_stack(&operands.chunks(1).collect::<Vec<_>>());
    }
    let output = compute.forward(|| linear(&x, &operands[0], Some(&operands[1])).gelu("none"));
    with_gradients(output, &[&x, &weight, &bias])
}

/// Each kind of mask takes another kernel.
fn attention(compute: Compute) -> Tensor {
    const WIDTH: i64 = 256;
    let rows = waves(&[60, 3 * WIDTH], compute.device);
    let qkv = Packed::new(rows.to_kind(compute.kind()), [37, 23]);
    let masked = qkv
        .packing
        .clone()
        .with_custom_mask(&(0..60).collect::<Vec<u8>>(), |a, b| a % 2 == b % 2)
        .of(qkv.rows.shallow_clone());
    let queries = &Packed::new(qkv.rows.narrow(1, 0, WIDTH), [10, 50]);
    let keys_values = &qkv.with_rows(qkv.rows.narrow(1, WIDTH, 2 * WIDTH));
    let cases = [
        (Qkv::Joined(&qkv), false),
        (Qkv::Joined(&qkv), true),
        (Qkv::Joined(&masked), false),
        (Qkv::Cross { queries, keys_values }, false),
    ];
    let output = |(qkv, causal)| attend(qkv, Heads { count: 4, causal, dropout: 0.0 }, &Pass::eval());
    with_gradients(Tensor::cat(&compute.forward(|| cases.map(output)), 0), &[&rows])
}

fn convolution(compute: Compute) -> Tensor {
    let images = waves(&[2, 16, 14, 14], compute.device);
    let kernel = waves(&[32, 16, 3, 3], compute.device);
    let output = compute.forward(|| images.conv2d(&kernel, None::<&Tensor>, [1, 1], [1, 1], [1, 1], 1));
    with_gradients(output, &[&images, &kernel])
}

/// The change that one update makes to a weight.
fn optimizer(compute: Compute) -> Tensor {
    let weight = waves(&[300], compute.device);
    let before = weight.detach().copy();
    weight.square().sum(None).backward();
    let step =
        AdamWStep { number: 1.0, learning_rate: 0.1, beta1: 0.9, beta2: 0.999, weight_decay: 0.1, epsilon: 1e-8 };
    let norm = gradient_norm([&weight]);
    adamw(&[AdamWState::new(&weight)], &step, &norm);
    Tensor::cat(&[weight - before, norm.log().view(1)], 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_passes_in_both_precisions_and_a_wrong_result_does_not() {
        for uses_bf16 in [false, true] {
            for Trial { name, outcome } in try_training(Compute { uses_bf16, ..Compute::CPU }) {
                assert!(outcome.is_ok(), "{name}: {outcome:?}");
            }
        }
        let wrong =
            Operation { run: |compute| Tensor::from(if compute.uses_bf16 { 1.5 } else { 1.0 }), ..OPERATIONS[0] };
        let error = compare(&wrong, Compute { uses_bf16: true, ..Compute::CPU }).unwrap_err();
        assert_eq!(error.to_string(), "its result is off by 50.0%");
    }
}
