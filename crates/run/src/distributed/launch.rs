//! Reads the rank and world size from the environment variables of torchrun or of Slurm's srun.

use std::net::ToSocketAddrs;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use hvo_model::compute::RankInfo;
use regex::Regex;

pub const LOOPBACK: &str = "127.0.0.1";

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchEnv {
    pub rank_info: RankInfo,
    /// This is the index of its GPU, counted from that of `--device`.
    pub local_rank: usize,
    /// This is the host of rank 0.
    pub host: String,
    pub port: u16,
    pub is_on_one_machine: bool,
    /// This is the restart count, and is set only if torchrun's agent hosts the TCP store.
    pub restarts_under_agent: Option<String>,
}

/// Looks up an environment variable, which tests replace.
pub struct EnvLookup<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl EnvLookup<'_> {
    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse =
            |text: String| text.parse().ok().with_context(|| format!("{name} is {text:?}, which is no such number"));
        self.0(name).map(parse).transpose()
    }

    fn needed<T: FromStr>(&self, name: &str) -> Result<T> {
        self.number(name)?.with_context(|| format!("{name} is not set"))
    }

    /// Returns `None` if this is the only process.
    pub fn launch(&self) -> Result<Option<LaunchEnv>> {
        let launch = match (self.number("WORLD_SIZE")?, self.number("SLURM_STEP_NUM_TASKS")?) {
            (Some(world_size @ 2..), _) => self.of_torchrun(world_size)?,
            (None, Some(world_size @ 2..)) => self.of_srun(world_size)?,
            _ => return Ok(None),
        };
        let RankInfo { rank, world_size } = launch.rank_info;
        ensure!(rank < world_size, "there is no process {rank} among {world_size}");
        Ok(Some(launch))
    }

    fn of_torchrun(&self, world_size: usize) -> Result<LaunchEnv> {
        let rank = self.needed("RANK")?;
        let mut host: String = self.needed("MASTER_ADDR")?;
        let is_loopback =
            || (&*host, 0).to_socket_addrs().is_ok_and(|mut found| found.all(|one| one.ip().is_loopback()));
        let is_on_one_machine =
            self.number("LOCAL_WORLD_SIZE")?.map_or_else(is_loopback, |here: usize| here == world_size);
        let has_agent = self.0("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|value| value == "True");
        if is_on_one_machine && !has_agent {
            host = LOOPBACK.into();
        }
        Ok(LaunchEnv {
            rank_info: RankInfo { rank, world_size },
            local_rank: self.number("LOCAL_RANK")?.unwrap_or(if is_on_one_machine { rank } else { 0 }),
            host,
            port: self.needed("MASTER_PORT")?,
            is_on_one_machine,
            restarts_under_agent: has_agent.then(|| self.0("TORCHELASTIC_RESTART_COUNT").unwrap_or_default()),
        })
    }

    fn of_srun(&self, world_size: usize) -> Result<LaunchEnv> {
        let is_on_one_machine = self.needed::<usize>("SLURM_STEP_NUM_NODES")? == 1;
        let host = match self.0("MASTER_ADDR") {
            _ if is_on_one_machine => LOOPBACK.into(),
            Some(host) => host,
            None => first_node(&self.needed::<String>("SLURM_STEP_NODELIST")?),
        };
        // The port is below the ephemeral range, and differs between job steps that may share a node.
        let (job, step): (u64, u64) = (self.needed("SLURM_JOB_ID")?, self.needed("SLURM_STEP_ID")?);
        let own_port = 20_000 + (job % 10_000 + step % 10_000 * 101) % 10_000;
        // Slurm's binding decides whether a task sees all of the node's GPUs, or only its own.
        let visible_gpus = self.0("CUDA_VISIBLE_DEVICES").map(|list| list.split(',').count());
        let local_rank: usize = self.needed("SLURM_LOCALID")?;
        Ok(LaunchEnv {
            rank_info: RankInfo { rank: self.needed("SLURM_PROCID")?, world_size },
            local_rank: visible_gpus.map_or(local_rank, |visible| local_rank % visible),
            host,
            port: self.number("MASTER_PORT")?.unwrap_or(own_port as u16),
            is_on_one_machine,
            restarts_under_agent: None,
        })
    }
}

/// Returns the first node of a list such as `gpu[07-09,12],big1`.
fn first_node(list: &str) -> String {
    let ranges = Regex::new(r"\[(\d+)[^\]]*\]").expect("the pattern is valid");
    ranges.replace_all(list, "$1").split(',').next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(assignments: &str) -> Result<Option<LaunchEnv>> {
        let value =
            |name: &str| assignments.split(' ').find_map(|one| one.strip_prefix(&format!("{name}="))).map(String::from);
        EnvLookup(&value).launch()
    }

    fn summary(assignments: &str) -> (usize, usize, String, u16, bool) {
        let LaunchEnv { rank_info, local_rank, host, port, is_on_one_machine, .. } =
            launch(assignments).unwrap().unwrap();
        (rank_info.rank, local_rank, host, port, is_on_one_machine)
    }

    const SRUN: &str = "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_JOB_ID=31234 SLURM_STEP_ID=0 \
                        SLURM_STEP_NODELIST=rack[2-3]-gpu[07-09,12],big1";

    #[test]
    fn slurms_first_node_leads_and_one_node_keeps_to_loopback() {
        assert_eq!(summary(&format!("{SRUN} SLURM_STEP_NUM_NODES=2")), (5, 1, "rack2-gpu07".into(), 21_234, false));
        let alone = format!("{SRUN} SLURM_STEP_NUM_NODES=1 CUDA_VISIBLE_DEVICES=3 MASTER_PORT=7");
        assert_eq!(summary(&alone), (5, 0, LOOPBACK.into(), 7, true));
    }

    #[test]
    fn a_task_takes_its_gpu_among_those_that_it_sees_whatever_was_asked_for() {
        let gpu_of = |variables| summary(&format!("{SRUN} SLURM_STEP_NUM_NODES=1 {variables}")).1;
        // With --gpus-per-task=1 --gpu-bind=none, and with --gpu-bind=single:1.
        assert_eq!(gpu_of("SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=0,1,2,3"), 1);
        assert_eq!(gpu_of("CUDA_VISIBLE_DEVICES=1"), 0);
    }

    #[test]
    fn torchrun_overrules_slurm_and_a_batch_script_is_no_launch() {
        let torchrun = "WORLD_SIZE=4 RANK=3 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500";
        assert_eq!(summary(&format!("{SRUN} {torchrun}")), (3, 1, "head".into(), 29_500, false));
        for alone in ["", "SLURM_NTASKS=4 SLURM_PROCID=0", "WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4"] {
            assert_eq!(launch(alone).unwrap(), None);
        }
        assert_eq!(launch("WORLD_SIZE=2").unwrap_err().to_string(), "RANK is not set");
        assert!(launch(&torchrun.replace("RANK=3", "RANK=4")).is_err());
    }
}
