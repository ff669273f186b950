//! A job's batch script.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_run::settings::SlurmSettings;

use super::job::{Job, JobKind};

/// Slurm signals this long before the time limit, so that a job can finish an update and write a large checkpoint.
const WARNING_SECONDS: u32 = 120;

/// How each job starts hvo.
pub struct Launch<'a> {
    pub settings: &'a SlurmSettings,
    pub program: &'a Path,
    /// Where the pipeline's relative paths start.
    pub working_folder: &'a Path,
    pub workspace: &'a Path,
    /// The folder of downloaded encoders. It overrides any HF_HOME that a job's setup lines set.
    pub model_cache: Option<PathBuf>,
    /// The device of the jobs that run a model.
    pub device: DeviceChoice,
}

fn quoted(path: &Path) -> Result<String> {
    let text =
        path.to_str().with_context(|| format!("{} cannot stand in a script: it is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}

/// Whether the job has several processes, which srun starts.
fn is_distributed(job: &Job, slurm: &SlurmSettings) -> bool {
    matches!(job.work, JobKind::Train(_)) && (slurm.nodes.get() > 1 || slurm.devices.get() > 1)
}

/// Returns the job's flags for sbatch.
pub fn flags(job: &Job, slurm: &SlurmSettings) -> Vec<String> {
    let name = job.work.name();
    let is_distributed = is_distributed(job, slurm);
    let gpus = match slurm.gpus {
        _ if !job.work.runs_a_model() => 0,
        1.. if is_distributed => slurm.gpus.max(slurm.devices.get()),
        gpus => gpus,
    };
    let if_distributed = |count: NonZeroUsize| if is_distributed { count.to_string() } else { String::new() };
    let partition = if gpus > 0 && !slurm.gpu_partition.is_empty() { &slurm.gpu_partition } else { &slurm.partition };
    let flags = [
        ("job-name", format!("hvo-{name}")),
        ("output", format!("logs/{name}{}.log", if job.work.is_array() { "-%a" } else { "" })),
        ("open-mode", "append".into()),
        ("array", if job.work.is_array() { format!("0-{}", job.tasks - 1) } else { String::new() }),
        ("partition", partition.clone()),
        ("account", slurm.account.clone()),
        ("time", slurm.time.clone()),
        ("mem", slurm.memory.clone()),
        ("nodes", if_distributed(slurm.nodes)),
        ("ntasks-per-node", if_distributed(slurm.devices)),
        ("cpus-per-task", slurm.cpus.to_string()),
        ("gres", if gpus > 0 { format!("gpu:{gpus}") } else { String::new() }),
        ("signal", format!("B:USR1@{WARNING_SECONDS}")),
    ];
    let flags =
        flags.into_iter().filter(|(_, value)| !value.is_empty()).map(|(flag, value)| format!("--{flag}={value}"));
    flags.chain(["--requeue".into()]).chain(slurm.options.iter().cloned()).collect()
}

/// The script is submitted from jobs/, so the path of its log is relative to that folder.
pub fn script(job: &Job, launch: &Launch) -> Result<String> {
    let name = job.work.name();
    let slurm = launch.settings;
    let header: String = flags(job, slurm).iter().map(|flag| format!("#SBATCH {flag}\n")).collect();
    let after: Vec<String> = job.after.iter().map(JobKind::name).collect();
    let after =
        if after.is_empty() { String::new() } else { format!("# It is queued to start after {}.\n", after.join(", ")) };

    let setup: String = slurm.setup.iter().map(|line| format!("{line}\n")).collect();
    let model_cache = launch.model_cache.as_deref().map(quoted).transpose()?;
    let model_cache = model_cache.map(|folder| format!(" HF_HUB_CACHE={folder}")).unwrap_or_default();
    let folder = quoted(launch.working_folder)?;
    let program = quoted(launch.program)?;
    let workspace = quoted(launch.workspace)?;
    let SlurmSettings { cpus, requeues, .. } = slurm;
    let task = if job.work.is_array() { r#" --task "$SLURM_ARRAY_TASK_ID""# } else { "" };
    let device = if job.work.runs_a_model() { format!(" --device {}", launch.device) } else { String::new() };
    // srun kills its processes when it gets a signal, so scancel signals them instead. srun returns their highest exit
    // status, and kills a hung process a minute after another has ended.
    let (launcher, stop) = match is_distributed(job, slurm) {
        true => (
            format!("srun --cpus-per-task={cpus} --kill-on-bad-exit=0 --wait=60 "),
            r#"scancel --signal=TERM "$SLURM_JOB_ID""#,
        ),
        false => (String::new(), r#"kill -TERM "$hvo""#),
    };
    Ok(format!(
        r#"#!/bin/bash
{header}{after}
export OMP_NUM_THREADS={cpus} HF_HUB_OFFLINE=1{model_cache}
{setup}cd {folder} || exit
# Near the time limit, hvo is asked to save and stop. A job that is cancelled stays so.
trap 'is_late=1; {stop}' USR1
trap 'is_cancelled=1' TERM
{launcher}{program} --workspace {workspace} job {name}{task}{device} &
hvo=$!
# A signal ends `wait` early.
while kill -0 "$hvo" 2>/dev/null; do wait "$hvo"; done
wait "$hvo"
status=$?
if ((status != 0 && !is_cancelled && (is_late || status > 128) && SLURM_RESTART_COUNT < {requeues})); then
    scontrol requeue "${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}"
fi
exit "$status"
"#
    ))
}
