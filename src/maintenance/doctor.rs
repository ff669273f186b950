//! Checks that this machine can run hvo, and says how to fix it if not.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::{free_space, partial_file};
use hvo_run::settings::Settings;
use indicatif::HumanBytes;
use serde::Serialize;

/// Below this, one run of the `paper` size cannot write its checkpoints.
const MIN_FREE_BYTES: u64 = 10 << 30;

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
    /// An error is expected to include its remedy.
    pub(super) fn of(name: &str, found: Result<String>) -> Self {
        let verdict = if found.is_ok() { Verdict::Ok } else { Verdict::Fault };
        Self { name: name.into(), verdict, found: found.unwrap_or_else(|cause| format!("{cause:#}")), remedy: None }
    }

    pub(super) fn left_out(name: &str) -> Self {
        Self::of(name, Ok("not in this build".into())).warn_unless(false, "`make build` includes it")
    }

    pub(super) fn warn_unless(self, is_fine: bool, remedy: impl Into<String>) -> Self {
        if is_fine || self.verdict == Verdict::Fault {
            self
        } else {
            Self { verdict: Verdict::Warning, remedy: Some(remedy.into()), ..self }
        }
    }
}

pub fn run_checks(workspace: &Workspace, settings: &Settings, device: DeviceChoice) -> Vec<Check> {
    let Workspace { root, blobs, cache, datasets, runs, .. } = workspace;
    let elsewhere = [blobs, cache, datasets, runs].into_iter().filter(|folder| !folder.starts_with(root));
    let disks = [root].into_iter().chain(elsewhere).map(|folder| disk(folder));
    [ffmpeg()].into_iter().chain(super::models::try_training(settings, device)).chain(disks).collect()
}

fn ffmpeg() -> Check {
    let hvo_media::Decoders { version, missing } = match hvo_media::decoders() {
        Ok(Some(decoders)) => decoders,
        Ok(None) => return Check::left_out("FFmpeg"),
        Err(cause) => return Check::of("FFmpeg", Err(cause)),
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
    let is_enough = free.as_ref().is_ok_and(|&bytes| bytes >= MIN_FREE_BYTES);
    let remedy = "Free some space with `hvo gc`, or place the large folders elsewhere in [folders]";
    let found = free.map(|bytes| format!("{} free for {}", HumanBytes(bytes), folder.display()));
    Check::of("disk", found).warn_unless(is_enough, remedy)
}
