//! Whether this machine can do what hvo asks of it, and how to mend it if not.

use std::path::Path;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::files::{free_space, partial_file};
use crate::workspace::Workspace;

/// Below this, one run of the `paper` size cannot write its checkpoints.
const AMPLE_BYTES: u64 = 10 << 30;
const REBUILD: &str = "`make build` includes it";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub verdict: Verdict,
    pub found: String,
    pub remedy: Option<String>,
}

impl Check {
    /// The error names its own remedy.
    fn of(name: &str, found: Result<String>) -> Self {
        let verdict = if found.is_ok() { Verdict::Ok } else { Verdict::Fault };
        Self { name: name.into(), verdict, found: found.unwrap_or_else(|cause| format!("{cause:#}")), remedy: None }
    }

    fn warn_unless(self, is_fine: bool, remedy: impl Into<String>) -> Self {
        if is_fine || self.verdict == Verdict::Fault {
            self
        } else {
            Self { verdict: Verdict::Warning, remedy: Some(remedy.into()), ..self }
        }
    }
}

/// `training` stands between the checks of FFmpeg and of the disks.
pub fn examine(workspace: &Workspace, training: Vec<Check>) -> Vec<Check> {
    let Workspace { root, blobs, cache, datasets, runs } = workspace;
    let elsewhere = [blobs, cache, datasets, runs].into_iter().filter(|folder| !folder.starts_with(root));
    let disks = [root].into_iter().chain(elsewhere).map(|folder| disk(folder));
    [ffmpeg()].into_iter().chain(training).chain(disks).collect()
}

fn ffmpeg() -> Check {
    let Some((version, missing)) = crate::media::abilities() else {
        return Check::of("FFmpeg", Ok("not in this build".into())).warn_unless(false, REBUILD);
    };
    let remedy =
        format!("It cannot decode {}: install your system's full FFmpeg, and run `make build`", missing.join(", "));
    Check::of("FFmpeg", Ok(version)).warn_unless(missing.is_empty(), remedy)
}

fn disk(folder: &Path) -> Check {
    let free = || {
        let absolute = std::path::absolute(folder)?;
        let existing = absolute.ancestors().find(|above| above.exists()).unwrap_or(&absolute);
        let remedy = "name another folder with --workspace, or in [folders]";
        partial_file(existing).with_context(|| format!("cannot write to {}; {remedy}", existing.display()))?;
        free_space(existing)
    };
    let free = free();
    let is_ample = free.as_ref().is_ok_and(|&bytes| bytes >= AMPLE_BYTES);
    let remedy = "Free some space with `hvo gc`, or place the large folders elsewhere in [folders]";
    let found = free.map(|bytes| format!("{} free for {}", HumanBytes(bytes), folder.display()));
    Check::of("disk", found).warn_unless(is_ample, remedy)
}

#[cfg(not(feature = "train"))]
pub fn without_libtorch() -> Vec<Check> {
    vec![Check::of("libtorch", Ok("not in this build".into())).warn_unless(false, REBUILD)]
}

/// Runs what training runs, on the device and in the precision that it would take, and looks for its encoders.
#[cfg(feature = "train")]
pub fn training(settings: &crate::pipeline::Settings, choice: hvo_model::compute::DeviceChoice) -> Vec<Check> {
    use hvo_model::compute::{Compute, Device, name_of, thread_count, try_training};

    use crate::console::count;
    use crate::run::{Model, hub};

    let mut checks = vec![Check::of("libtorch", Ok(format!("works, on {}", count(thread_count(), "thread"))))];
    match choice.open() {
        Err(error) => checks.push(Check::of("CUDA", Err(error))),
        Ok(device) => {
            let cuda = if matches!(device, Device::Cuda(_)) {
                "works"
            } else if choice.is_gpu() {
                "not asked for"
            } else {
                "no NVIDIA GPU is used; the size `cpu` suits that"
            };
            checks.push(Check::of("CUDA", Ok(cuda.into())));
            let compute = Compute::for_training(device, settings.vota.train.precision);
            let found =
                format!("right on {}, in {}", name_of(device), if compute.uses_bf16 { "bfloat16" } else { "float32" });
            let trials = try_training(compute).into_iter();
            checks.extend(trials.map(|trial| Check::of(trial.name, trial.outcome.map(|()| found.clone()))));
        }
    }
    let methods = [Model::Vota, Model::Pairwise].map(|model| model.method(settings));
    let encoders: std::collections::BTreeMap<_, _> = methods.iter().flat_map(hub::encoders_of).collect();
    for (encoder, modality) in encoders {
        let is_at_hand = hub::is_at_hand(encoder, modality);
        let remedy = match hub::is_offline() {
            true => "HF_HUB_OFFLINE is set: run `hvo prefetch` where there is a network, and copy the cache",
            false => "Training downloads it, or `hvo prefetch` does now",
        };
        let found = format!("{encoder} is {}", if is_at_hand { "at hand" } else { "not downloaded" });
        checks.push(Check::of("model", Ok(found)).warn_unless(is_at_hand, remedy));
    }
    checks
}
