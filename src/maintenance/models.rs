//! The upkeep that needs libtorch.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use hvo_core::console::count;
use hvo_core::settings::{DeviceChoice, Precision, VisualInput};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::paths_in;
use hvo_model::compute::{Compute, Device, device_name, open_device, thread_count};
use hvo_model::train;
use hvo_run::features::{ThumbnailCache, folders_of};
use hvo_run::hub::{self, Modality};
use hvo_run::run::{Model, RunFolder};
use hvo_run::settings::Settings;

use super::Check;

/// Runs what training runs, on the device and in the precision that it would take, and looks for its encoders.
pub fn try_training(settings: &Settings, choice: DeviceChoice) -> Vec<Check> {
    let methods: Vec<_> = Model::usual().map(|model| model.method(settings)).collect();
    let mut checks = vec![Check::of("libtorch", Ok(format!("works, on {}", count(thread_count(), "thread"))))];
    match open_device(choice) {
        Ok(device) => checks.extend(try_device(device, choice, methods[0].train().precision)),
        Err(error) => checks.push(Check::of("CUDA", Err(error))),
    }
    let encoders: BTreeMap<_, _> = methods.into_iter().flat_map(hub::encoders_of).collect();
    checks.extend(encoders.into_iter().map(|(encoder, modality)| look_for(encoder, modality)));
    checks
}

fn try_device(device: Device, choice: DeviceChoice, precision: Precision) -> Vec<Check> {
    let cuda = match device {
        Device::Cuda(_) => "works",
        _ if choice.is_gpu() => "not asked for",
        _ => "no NVIDIA GPU is used; the size `cpu` suits that",
    };
    let compute = Compute::for_training(device, precision);
    let found =
        format!("right on {}, in {}", device_name(device), if compute.uses_bf16 { "bfloat16" } else { "float32" });
    let mut checks = vec![Check::of("CUDA", Ok(cuda.into()))];
    for trial in train::try_training(compute) {
        checks.push(Check::of(trial.name, trial.outcome.map(|()| found.clone())));
    }
    if device != Device::Mps {
        // One device trains without it, so a failure is only a warning.
        let outcome = train::try_all_reduce(device).map_err(|cause| format!("{cause:#}"));
        let backend = if device == Device::Cpu { "Gloo" } else { "NCCL" };
        let found = outcome.clone().err().unwrap_or_else(|| format!("right through {backend}, in a group of one"));
        checks.push(Check::of("all-reduce", Ok(found)).warn_unless(outcome.is_ok(), "Train without --devices"));
    }
    checks
}

fn look_for(encoder: &str, modality: Modality) -> Check {
    let is_available_offline = hub::is_available_offline(encoder, modality);
    let remedy = if hub::is_offline() {
        "HF_HUB_OFFLINE is set: run `hvo prefetch` where there is a network, and copy the cache"
    } else {
        "Training downloads it, or `hvo prefetch` does now"
    };
    let found = format!("{encoder} is {}", if is_available_offline { "at hand" } else { "not downloaded" });
    Check::of("model", Ok(found)).warn_unless(is_available_offline, remedy)
}

/// The folders of cached features that none of the workspace's runs reads.
pub fn unused_features(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let mut in_use = Vec::new();
    for (_, run) in RunFolder::all_in(workspace) {
        let definition = run.definition()?;
        if definition.method.visual_input() == Some(VisualInput::Ends) {
            in_use.push(ThumbnailCache::new(&workspace.cache).folder);
        }
        let readout = definition.method.visual_input().and_then(VisualInput::readout);
        if let Some((encoder, readout)) = run.encoders(&definition).vision.zip(readout) {
            in_use.extend(folders_of(encoder, readout, &workspace.cache));
        }
    }
    Ok(paths_in(&workspace.cache.join("features")).filter(|folder| !in_use.contains(folder)).collect())
}

pub fn verify_runs(workspace: &Workspace) -> Vec<Result<()>> {
    RunFolder::all_in(workspace).map(|(_, run)| run.verify()).collect()
}
