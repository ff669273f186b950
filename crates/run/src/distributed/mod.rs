//! Runs one command on several processes, with one device each.
//!
//! Rank 0 runs the command as it would alone. The other ranks poll the TCP store, and join each training job that it
//! posts there. The state is global, because the rank and world size come from environment variables.

mod launch;
mod workers;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::silently;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::digest::Digest;
use hvo_model::compute::{
    Device, GroupOptions, PeerLost, ProcessGroup, RankInfo, TcpStore, open_device, set_thread_count, thread_count,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::launch::{EnvLookup, LOOPBACK, LaunchEnv};
use self::workers::Workers;

/// How long the processes wait for each other at their start.
const RENDEZVOUS_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// This is set on rank 0 while there are other ranks.
static COORDINATOR: Mutex<Option<Coordinator>> = Mutex::new(None);

fn coordinator() -> MutexGuard<'static, Option<Coordinator>> {
    COORDINATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Coordinator {
    launch: LaunchEnv,
    store: TcpStore,
    messages: usize,
    /// Each process uses this many threads during training.
    threads: usize,
}

/// Rank 0 posts these. `None` tells the other ranks to exit.
type Message<Task> = Option<Job<Task>>;

#[derive(Serialize, Deserialize)]
struct Job<Task> {
    task: Task,
    timeout: Duration,
}

/// Rank 0 runs `command`. Every other rank calls `follow` for each task that [`run_on_all_ranks`] posts.
///
/// `devices` is the number of processes to have on this machine, unless a launcher has started them.
pub fn run_distributed<Task: DeserializeOwned>(
    devices: Option<usize>,
    device: DeviceChoice,
    command: impl FnOnce() -> Result<()>,
    follow: impl Fn(Task, Device, &ProcessGroup) -> Result<()>,
) -> Result<()> {
    let launch = || EnvLookup(&|name| std::env::var(name).ok()).launch();
    let launched =
        if devices == Some(1) { None } else { launch().context("cannot join the launcher's other processes")? };
    match (launched, devices) {
        (Some(launch), _) if !launch.rank_info.is_rank_zero() => {
            let RankInfo { rank, world_size } = launch.rank_info;
            run_worker(&launch, device, follow).with_context(|| format!("process {rank} of {world_size}"))
        }
        (Some(launch), _) => {
            let store =
                if launch.restarts_under_agent.is_some() { launch.visit() } else { launch.host(launch.listen()?) }?;
            coordinate(Coordinator { launch, store, messages: 0, threads: thread_count() }, command)
        }
        (None, Some(world_size @ 2..)) => spawn_and_coordinate(world_size, device, command),
        (None, _) => command(),
    }
}

fn spawn_and_coordinate(world_size: usize, device: DeviceChoice, command: impl FnOnce() -> Result<()>) -> Result<()> {
    if device.is_gpu() {
        open_device(device.offset(world_size - 1))
            .with_context(|| format!("--devices {world_size} needs so many GPUs"))?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let launch = LaunchEnv {
        rank_info: RankInfo { rank: 0, world_size },
        local_rank: 0,
        host: LOOPBACK.into(),
        port: listener.local_addr()?.port(),
        is_on_one_machine: true,
        restarts_under_agent: None,
    };
    let threads = if std::env::var_os("OMP_NUM_THREADS").is_some() {
        thread_count()
    } else {
        (thread_count() / world_size).max(1)
    };
    let workers = Workers::start(&launch, threads)?;
    let store = launch.host(listener)?;
    coordinate(Coordinator { launch, store, messages: 0, threads }, || {
        command().inspect_err(|error| {
            if error.is::<PeerLost>() {
                workers.await_their_failure();
            }
            // The workers are killed before the store closes, so that they do not report this failure as their own.
            drop(workers);
        })
    })
}

fn coordinate(own: Coordinator, command: impl FnOnce() -> Result<()>) -> Result<()> {
    own.store.set(&own.launch.key("command"), &command_line())?;
    *coordinator() = Some(own);
    let result = command();
    if let Some(mut coordinator) = coordinator().take() {
        coordinator.post::<()>(&None).ok();
    }
    result
}

/// Sends `task` to any other ranks, and runs `work` in a process group with them.
pub(crate) fn run_on_all_ranks<T>(
    task: impl Serialize,
    device: Device,
    timeout: Duration,
    work: impl FnOnce(&ProcessGroup) -> Result<T>,
) -> Result<T> {
    let mut coordinator = coordinator();
    let Some(coordinator) = coordinator.as_mut() else { return work(&ProcessGroup::single()) };
    let name = coordinator.post(&Some(Job { task, timeout }))?;
    let group = coordinator.launch.join(&coordinator.store, &name, device, timeout)?;
    let all_threads = thread_count();
    set_thread_count(coordinator.threads);
    let result = work(&group).and_then(|done| group.all_gather(&()).map(|_| done));
    set_thread_count(all_threads);
    result
}

fn run_worker<Task: DeserializeOwned>(
    launch: &LaunchEnv,
    device: DeviceChoice,
    follow: impl Fn(Task, Device, &ProcessGroup) -> Result<()>,
) -> Result<()> {
    let store = launch.visit()?;
    let Some(rank_zero_line) = await_message::<Digest>(&store, &launch.key("command")) else { return Ok(()) };
    if rank_zero_line != command_line() {
        bail!(
            "its command line is not that of process 0. For runs that have nothing to do with each other, pass --devices 1"
        );
    }
    for number in 0.. {
        let name = launch.key(number);
        let Some(Job { task, timeout }) = await_message::<Message<Task>>(&store, &name).flatten() else { break };
        let device = open_device(device.offset(launch.local_rank))?;
        let group = launch.join(&store, &name, device, timeout)?;
        silently(|| follow(task, device, &group))?;
        // This barrier keeps each rank in the group until the others have received its last result.
        group.all_gather(&())?;
    }
    Ok(())
}

/// Waits without a timeout, since jobs may be far apart. Returns `None` if rank 0 has exited, which reports why.
fn await_message<T: DeserializeOwned>(store: &TcpStore, key: &str) -> Option<T> {
    loop {
        match store.get(key).ok()? {
            Some(message) => return Some(message),
            None => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// The command line is hashed, since it may hold a server's password.
fn command_line() -> Digest {
    Digest::of_json(&std::env::args_os().skip(1).collect::<Vec<_>>())
}

impl Coordinator {
    /// Returns the message's key.
    fn post<Task: Serialize>(&mut self, message: &Message<Task>) -> Result<String> {
        let key = self.launch.key(self.messages);
        self.messages += 1;
        self.store.set(&key, message).map(|()| key)
    }
}

impl LaunchEnv {
    /// Keys include the restart count, because torchrun's store survives a restart.
    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("hvo{}/{name}", self.restarts_under_agent.as_deref().unwrap_or_default())
    }

    fn listen(&self) -> Result<TcpListener> {
        let everywhere = [(Ipv6Addr::UNSPECIFIED, self.port).into(), (Ipv4Addr::UNSPECIFIED, self.port).into()];
        let loopback = [(Ipv4Addr::LOCALHOST, self.port).into()];
        let addresses: &[SocketAddr] = if self.is_on_one_machine { &loopback } else { &everywhere };
        TcpListener::bind(addresses)
            .with_context(|| format!("cannot listen on port {}; MASTER_PORT names another", self.port))
    }

    fn host(&self, listener: TcpListener) -> Result<TcpStore> {
        TcpStore::serve(listener, self.rank_info.world_size, RENDEZVOUS_TIMEOUT)
            .with_context(|| format!("not all {} processes have come", self.rank_info.world_size))
    }

    fn visit(&self) -> Result<TcpStore> {
        ensure!(self.port != 0, "MASTER_PORT is 0");
        TcpStore::connect(&self.host, self.port, RENDEZVOUS_TIMEOUT)
            .with_context(|| format!("nobody answers at {}:{}", self.host, self.port))
    }

    fn join(&self, store: &TcpStore, name: &str, device: Device, timeout: Duration) -> Result<ProcessGroup> {
        ProcessGroup::join(&GroupOptions {
            store,
            name,
            rank_info: self.rank_info,
            device,
            is_on_one_machine: self.is_on_one_machine,
            timeout,
        })
    }
}
