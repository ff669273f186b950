//! One command on several processes, a device to each.
//!
//! The leader does the command as it would alone. The others wait at its board, and join it for each training that it
//! posts there. Like the environment that it comes from, the crew is a fact of the whole process.

mod children;
mod launch;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::hush;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::digest::Digest;
use hvo_model::compute::{Board, Device, Joining, Lost, Seat, Team, open_device, set_thread_count, thread_count};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::children::Children;
use self::launch::{LOOPBACK, Launch, Variables};

/// How long the processes wait for each other at their start.
const ASSEMBLY: Duration = Duration::from_secs(300);
const INTERVAL: Duration = Duration::from_millis(50);

/// While this process leads others.
static CREW: Mutex<Option<Crew>> = Mutex::new(None);

fn crew() -> MutexGuard<'static, Option<Crew>> {
    CREW.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Crew {
    launch: Launch,
    board: Board,
    notices: usize,
    /// Of each process, while they train.
    threads: usize,
}

/// What the leader posts. `None` dismisses the others.
type Notice<Task> = Option<Summons<Task>>;

#[derive(Serialize, Deserialize)]
struct Summons<Task> {
    task: Task,
    patience: Duration,
}

/// The leader does `command`, and every other process does `follow` for each task that the leader [`summons`] it to.
///
/// `devices` is the number of processes to have on this machine, unless a launcher has started them.
pub fn lead_or_follow<Task: DeserializeOwned>(
    devices: Option<usize>,
    device: DeviceChoice,
    command: impl FnOnce() -> Result<()>,
    follow: impl Fn(Task, Device, &Team) -> Result<()>,
) -> Result<()> {
    let launch = || Variables(&|name| std::env::var(name).ok()).launch();
    let launched =
        if devices == Some(1) { None } else { launch().context("cannot join the launcher's other processes")? };
    match (launched, devices) {
        (Some(launch), _) if !launch.seat.leads() => {
            let Seat { number, of } = launch.seat;
            serve(&launch, device, follow).with_context(|| format!("process {number} of {of}"))
        }
        (Some(launch), _) => {
            let board =
                if launch.restarts_under_agent.is_some() { launch.visit() } else { launch.host(launch.listen()?) }?;
            lead(Crew { launch, board, notices: 0, threads: thread_count() }, command)
        }
        (None, Some(of @ 2..)) => lead_children(of, device, command),
        (None, _) => command(),
    }
}

fn lead_children(of: usize, device: DeviceChoice, command: impl FnOnce() -> Result<()>) -> Result<()> {
    if device.is_gpu() {
        open_device(device.offset(of - 1)).with_context(|| format!("--devices {of} needs so many GPUs"))?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let launch = Launch {
        seat: Seat { number: 0, of },
        local_number: 0,
        host: LOOPBACK.into(),
        port: listener.local_addr()?.port(),
        is_on_one_machine: true,
        restarts_under_agent: None,
    };
    let threads =
        if std::env::var_os("OMP_NUM_THREADS").is_some() { thread_count() } else { (thread_count() / of).max(1) };
    let children = Children::start(&launch, threads)?;
    let board = launch.host(listener)?;
    lead(Crew { launch, board, notices: 0, threads }, || {
        command().inspect_err(|error| {
            if error.is::<Lost>() {
                children.await_their_failure();
            }
            // Before the board closes, so that they do not also report this failure as their own.
            drop(children);
        })
    })
}

fn lead(own: Crew, command: impl FnOnce() -> Result<()>) -> Result<()> {
    own.board.post(&own.launch.key("command"), &command_line())?;
    *crew() = Some(own);
    let result = command();
    if let Some(mut crew) = crew().take() {
        crew.post::<()>(&None).ok();
    }
    result
}

/// Does `work` in a team with the other processes, if there are any, which are given `task`.
pub fn summon<T>(
    task: impl Serialize,
    device: Device,
    patience: Duration,
    work: impl FnOnce(&Team) -> Result<T>,
) -> Result<T> {
    let mut crew = crew();
    let Some(crew) = crew.as_mut() else { return work(&Team::alone()) };
    let name = crew.post(&Some(Summons { task, patience }))?;
    let team = crew.launch.join(&crew.board, &name, device, patience)?;
    let all_threads = thread_count();
    set_thread_count(crew.threads);
    let result = work(&team).and_then(|done| team.gather(&()).map(|_| done));
    set_thread_count(all_threads);
    result
}

fn serve<Task: DeserializeOwned>(
    launch: &Launch,
    device: DeviceChoice,
    follow: impl Fn(Task, Device, &Team) -> Result<()>,
) -> Result<()> {
    let board = launch.visit()?;
    let Some(leaders_line) = await_notice::<Digest>(&board, &launch.key("command")) else { return Ok(()) };
    if leaders_line != command_line() {
        bail!(
            "its command line is not that of process 0. For runs that have nothing to do with each other, pass --devices 1"
        );
    }
    for number in 0.. {
        let name = launch.key(number);
        let Some(Summons { task, patience }) = await_notice::<Notice<Task>>(&board, &name).flatten() else { break };
        let device = open_device(device.offset(launch.local_number))?;
        let team = launch.join(&board, &name, device, patience)?;
        hush(|| follow(task, device, &team))?;
        // No process leaves the team while another still needs its last answer.
        team.gather(&())?;
    }
    Ok(())
}

/// The leader may take any time between two trainings. `None` if it has ended, and it then gives the reason itself.
fn await_notice<T: DeserializeOwned>(board: &Board, key: &str) -> Option<T> {
    loop {
        match board.read(key).ok()? {
            Some(notice) => return Some(notice),
            None => std::thread::sleep(INTERVAL),
        }
    }
}

/// As a hash, since it may hold a server's password.
fn command_line() -> Digest {
    Digest::of_json(&std::env::args_os().skip(1).collect::<Vec<_>>())
}

impl Crew {
    /// Returns the notice's key.
    fn post<Task: Serialize>(&mut self, notice: &Notice<Task>) -> Result<String> {
        let key = self.launch.key(self.notices);
        self.notices += 1;
        self.board.post(&key, notice).map(|()| key)
    }
}

impl Launch {
    /// torchrun's board outlasts a restart.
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
        Board::host(listener, self.seat.of, ASSEMBLY)
            .with_context(|| format!("not all {} processes have come", self.seat.of))
    }

    fn visit(&self) -> Result<Board> {
        ensure!(self.port != 0, "MASTER_PORT is 0");
        Board::visit(&self.host, self.port, ASSEMBLY)
            .with_context(|| format!("nobody answers at {}:{}", self.host, self.port))
    }

    fn join(&self, board: &Board, name: &str, device: Device, patience: Duration) -> Result<Team> {
        Team::join(&Joining {
            board,
            name,
            seat: self.seat,
            device,
            is_on_one_machine: self.is_on_one_machine,
            patience,
        })
    }
}
