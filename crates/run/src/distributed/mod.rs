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
use hvo_model::compute::{Board, Device, Joining, Lost, Seat, Team, open_device, set_thread_count, thread_count};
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
    board: Board,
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
    follow: impl Fn(Task, Device, &Team) -> Result<()>,
) -> Result<()> {
    let launch = || EnvLookup(&|name| std::env::var(name).ok()).launch();
    let launched =
        if devices == Some(1) { None } else { launch().context("cannot join the launcher's other processes")? };
    match (launched, devices) {
        (Some(launch), _) if !launch.seat.leads() => {
            let Seat { number, of } = launch.seat;
            run_worker(&launch, device, follow).with_context(|| format!("process {number} of {of}"))
        }
        (Some(launch), _) => {
            let board =
                if launch.restarts_under_agent.is_some() { launch.visit() } else { launch.host(launch.listen()?) }?;
            coordinate(Coordinator { launch, board, messages: 0, threads: thread_count() }, command)
        }
        (None, Some(of @ 2..)) => spawn_and_coordinate(of, device, command),
        (None, _) => command(),
    }
}

fn spawn_and_coordinate(of: usize, device: DeviceChoice, command: impl FnOnce() -> Result<()>) -> Result<()> {
    if device.is_gpu() {
        open_device(device.offset(of - 1)).with_context(|| format!("--devices {of} needs so many GPUs"))?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let launch = LaunchEnv {
        seat: Seat { number: 0, of },
        local_rank: 0,
        host: LOOPBACK.into(),
        port: listener.local_addr()?.port(),
        is_on_one_machine: true,
        restarts_under_agent: None,
    };
    let threads =
        if std::env::var_os("OMP_NUM_THREADS").is_some() { thread_count() } else { (thread_count() / of).max(1) };
    let workers = Workers::start(&launch, threads)?;
    let board = launch.host(listener)?;
    coordinate(Coordinator { launch, board, messages: 0, threads }, || {
        command().inspect_err(|error| {
            if error.is::<Lost>() {
                workers.await_their_failure();
            }
            // The workers are killed before the store closes, so that they do not report this failure as their own.
            drop(workers);
        })
    })
}

fn coordinate(own: Coordinator, command: impl FnOnce() -> Result<()>) -> Result<()> {
    own.board.post(&own.launch.key("command"), &command_line())?;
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
    work: impl FnOnce(&Team) -> Result<T>,
) -> Result<T> {
    let mut coordinator = coordinator();
    let Some(coordinator) = coordinator.as_mut() else { return work(&Team::alone()) };
    let name = coordinator.post(&Some(Job { task, timeout }))?;
    let team = coordinator.launch.join(&coordinator.board, &name, device, timeout)?;
    let all_threads = thread_count();
    set_thread_count(coordinator.threads);
    let result = work(&team).and_then(|done| team.gather(&()).map(|_| done));
    set_thread_count(all_threads);
    result
}

fn run_worker<Task: DeserializeOwned>(
    launch: &LaunchEnv,
    device: DeviceChoice,
    follow: impl Fn(Task, Device, &Team) -> Result<()>,
) -> Result<()> {
    let board = launch.visit()?;
    let Some(rank_zero_line) = await_message::<Digest>(&board, &launch.key("command")) else { return Ok(()) };
    if rank_zero_line != command_line() {
        bail!(
            "its command line is not that of process 0. For runs that have nothing to do with each other, pass --devices 1"
        );
    }
    for number in 0.. {
        let name = launch.key(number);
        let Some(Job { task, timeout }) = await_message::<Message<Task>>(&board, &name).flatten() else { break };
        let device = open_device(device.offset(launch.local_rank))?;
        let team = launch.join(&board, &name, device, timeout)?;
        silently(|| follow(task, device, &team))?;
        // This barrier keeps each rank in the group until the others have received its last result.
        team.gather(&())?;
    }
    Ok(())
}

/// Waits without a timeout, since jobs may be far apart. Returns `None` if rank 0 has exited, which reports why.
fn await_message<T: DeserializeOwned>(board: &Board, key: &str) -> Option<T> {
    loop {
        match board.read(key).ok()? {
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
        self.board.post(&key, message).map(|()| key)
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

    fn host(&self, listener: TcpListener) -> Result<Board> {
        Board::host(listener, self.seat.of, RENDEZVOUS_TIMEOUT)
            .with_context(|| format!("not all {} processes have come", self.seat.of))
    }

    fn visit(&self) -> Result<Board> {
        ensure!(self.port != 0, "MASTER_PORT is 0");
        Board::visit(&self.host, self.port, RENDEZVOUS_TIMEOUT)
            .with_context(|| format!("nobody answers at {}:{}", self.host, self.port))
    }

    fn join(&self, board: &Board, name: &str, device: Device, timeout: Duration) -> Result<Team> {
        Team::join(&Joining {
            board,
            name,
            seat: self.seat,
            device,
            is_on_one_machine: self.is_on_one_machine,
            patience: timeout,
        })
    }
}
