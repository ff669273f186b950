//! The processes that train one run, a device to each. They speak through PyTorch's c10d.
//!
//! Tensors on a GPU go through NCCL, which queues its work as a kernel does. All else goes through Gloo on the host, so
//! that the processes can agree on something without waiting for their devices.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tch::{Device, Tensor};

use super::shim::c10d::{Group, Store};

/// A process's place among those of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    /// From 0, which is the leader's.
    pub number: usize,
    pub of: usize,
}

impl Seat {
    pub const ALONE: Self = Self { number: 0, of: 1 };

    pub fn leads(self) -> bool {
        self.number == 0
    }

    /// Its own of `items`, when they are dealt out like cards.
    pub fn dealt<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.number).step_by(self.of)
    }
}

/// Another process has ended, or does not answer. Holds c10d's own words.
#[derive(Debug, thiserror::Error)]
#[error("another process of this run has ended, or has not answered within hang_seconds ({0})")]
pub struct Lost(pub String);

/// Where the processes find each other, and the leader leaves notices: a c10d store.
pub struct Board(Store);

impl Board {
    /// Serves it on `listener`, and waits until all `processes` have come.
    pub fn host(listener: TcpListener, processes: usize, patience: Duration) -> Result<Self> {
        Ok(Self(Store::host(listener, processes, patience)?))
    }

    pub fn visit(host: &str, port: u16, patience: Duration) -> Result<Self> {
        Ok(Self(Store::visit(host, port, patience)?))
    }

    pub fn post(&self, key: &str, notice: &impl Serialize) -> Result<()> {
        self.0.set(key, &encode(notice)?)
    }

    /// `None` until it is posted.
    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }
}

/// What a process brings to a team.
pub struct Joining<'a> {
    pub board: &'a Board,
    /// The same for all, and used only once on the board.
    pub name: &'a str,
    pub seat: Seat,
    pub device: Device,
    /// If so, nothing listens beyond loopback.
    pub is_on_one_machine: bool,
    /// How long a process waits for the others, in each exchange.
    pub patience: Duration,
}

/// All its processes must make the same calls, in the same order.
pub struct Team {
    seat: Seat,
    /// `None` for a process alone.
    group: Option<Group>,
}

impl Team {
    pub fn alone() -> Self {
        Self { seat: Seat::ALONE, group: None }
    }

    /// Waits for the others.
    pub fn join(joining: &Joining) -> Result<Self> {
        ensure!(joining.device != Device::Mps, "several devices must be CPUs or NVIDIA GPUs");
        Ok(Self { seat: joining.seat, group: Some(Group::join(&joining.board.0, joining)?) })
    }

    pub fn seat(&self) -> Seat {
        self.seat
    }

    /// The value of each process, by its number.
    pub fn gather<T: Serialize + DeserializeOwned + Clone>(&self, own: &T) -> Result<Vec<T>> {
        let Some(group) = &self.group else { return Ok(vec![own.clone()]) };
        group.gather(&encode(own)?)?.iter().map(|bytes| decode(bytes)).collect()
    }

    /// Whether any process says so.
    pub fn any(&self, own: bool) -> Result<bool> {
        Ok(self.gather(&own)?.contains(&true))
    }

    /// Replaces the values of `own` by their sums over all processes.
    pub fn add_up(&self, own: &Tensor) -> Result<()> {
        self.group.as_ref().map_or(Ok(()), |group| group.add_up(own))
    }

    /// Does the same, in one exchange, for the gradients of `weights` and for a scalar `loss`, which it returns. A
    /// gradient that is missing counts as zeros.
    pub fn add_up_gradients<'a>(&self, weights: impl Iterator<Item = &'a Tensor>, loss: Tensor) -> Result<Tensor> {
        let Some(group) = &self.group else { return Ok(loss) };
        group.add_up_gradients(weights, &loss)
    }
}

/// As CBOR, which unlike JSON keeps infinities.
fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(ciborium::from_reader(bytes)?)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// What `work` gives on each of so many threads, which stand for the processes of a team.
    pub fn in_a_team<T: Send>(of: usize, work: impl Fn(&Team) -> T + Sync) -> Vec<T> {
        let patience = Duration::from_secs(120);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let take_part = |number, board: Result<Board>| {
            let board = &board.unwrap();
            let seat = Seat { number, of };
            let joining = Joining { board, name: "test", seat, device: Device::Cpu, is_on_one_machine: true, patience };
            work(&Team::join(&joining).unwrap())
        };
        std::thread::scope(|threads| {
            let follow = |number| threads.spawn(move || take_part(number, Board::visit("127.0.0.1", port, patience)));
            let followers: Vec<_> = (1..of).map(follow).collect();
            let leader = take_part(0, Board::host(listener, of, patience));
            std::iter::once(leader).chain(followers.into_iter().map(|one| one.join().unwrap())).collect()
        })
    }

    #[test]
    fn values_of_any_length_are_gathered_and_tensors_added_up() {
        let found = in_a_team(3, |team| {
            let number = team.seat().number;
            let sum = Tensor::from_slice(&[1.0, number as f32]);
            team.add_up(&sum).unwrap();
            (team.gather(&vec![f64::NEG_INFINITY; number]).unwrap(), Vec::<f32>::try_from(sum).unwrap())
        });
        let gathered: Vec<_> = (0..3).map(|length| vec![f64::NEG_INFINITY; length]).collect();
        assert_eq!(found, vec![(gathered, vec![3.0, 3.0]); 3]);
    }

    #[test]
    fn a_process_that_leaves_is_missed() {
        let is_lost = in_a_team(2, |team| {
            team.gather(&()).unwrap();
            team.seat().leads() && team.gather(&()).unwrap_err().is::<Lost>()
        });
        assert_eq!(is_lost, [true, false]);
    }
}
