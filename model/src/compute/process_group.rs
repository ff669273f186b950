//! Data-parallel training with one process for each device, through c10d, the library behind `torch.distributed`.
//!
//! GPU tensors go through NCCL, which queues its work like a kernel. Everything else goes through Gloo on the host, so
//! that the ranks can agree on something without synchronizing with their devices.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tch::{Device, Tensor};

use super::shim::c10d::{Backends, RawStore};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankInfo {
    pub rank: usize,
    pub world_size: usize,
}

impl RankInfo {
    pub const SINGLE: Self = Self { rank: 0, world_size: 1 };

    pub fn is_rank_zero(self) -> bool {
        self.rank == 0
    }

    /// Returns this rank's items, which are assigned round-robin.
    pub fn shard<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.rank).step_by(self.world_size)
    }
}

/// Another rank has exited or timed out. This holds c10d's message.
#[derive(Debug, thiserror::Error)]
#[error("another process of this run has ended, or has not answered within hang_seconds ({0})")]
pub struct PeerLost(pub String);

/// c10d's `TCPStore`, through which the ranks find each other and rank 0 posts jobs.
pub struct TcpStore(RawStore);

impl TcpStore {
    /// Serves the store on `listener`, and waits until all ranks have connected.
    pub fn serve(listener: TcpListener, world_size: usize, timeout: Duration) -> Result<Self> {
        Ok(Self(RawStore::serve(listener, world_size, timeout)?))
    }

    pub fn connect(host: &str, port: u16, timeout: Duration) -> Result<Self> {
        Ok(Self(RawStore::connect(host, port, timeout)?))
    }

    pub fn set(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0.set(key, &encode(value)?)
    }

    /// Returns `None`, without waiting, if the key is not set yet.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }
}

/// The arguments of `torch.distributed.init_process_group`.
pub struct GroupOptions<'a> {
    pub store: &'a TcpStore,
    /// The prefix of the group's keys in the store. All ranks must pass the same one, and it cannot be reused.
    pub name: &'a str,
    pub rank_info: RankInfo,
    pub device: Device,
    /// On one machine, the backends listen only on loopback.
    pub is_on_one_machine: bool,
    /// The time that a rank waits for the others in each collective.
    pub timeout: Duration,
}

/// All ranks must call the same collectives in the same order.
pub struct ProcessGroup {
    rank_info: RankInfo,
    /// A single process has none, and its collectives do nothing.
    backends: Option<Backends>,
}

impl ProcessGroup {
    pub fn single() -> Self {
        Self { rank_info: RankInfo::SINGLE, backends: None }
    }

    pub fn join(options: &GroupOptions) -> Result<Self> {
        ensure!(options.device != Device::Mps, "several devices must be CPUs or NVIDIA GPUs");
        Ok(Self { rank_info: options.rank_info, backends: Some(Backends::join(&options.store.0, options)?) })
    }

    pub fn rank_info(&self) -> RankInfo {
        self.rank_info
    }

    /// Returns every rank's value in rank order, like `all_gather_object`.
    pub fn all_gather<T: Serialize + DeserializeOwned + Clone>(&self, local: &T) -> Result<Vec<T>> {
        let Some(backends) = &self.backends else { return Ok(vec![local.clone()]) };
        backends.all_gather(&encode(local)?)?.iter().map(|bytes| decode(bytes)).collect()
    }

    pub fn any(&self, local: bool) -> Result<bool> {
        Ok(self.all_gather(&local)?.contains(&true))
    }

    /// Sums `local` over all ranks, in place.
    pub fn all_reduce(&self, local: &Tensor) -> Result<()> {
        self.backends.as_ref().map_or(Ok(()), |backends| backends.all_reduce(local))
    }

    /// Sums the gradients of `weights` and a scalar `loss` in one collective, and returns the summed loss. A missing
    /// gradient counts as zeros.
    pub fn all_reduce_gradients<'a>(&self, weights: impl Iterator<Item = &'a Tensor>, loss: Tensor) -> Result<Tensor> {
        let Some(backends) = &self.backends else { return Ok(loss) };
        backends.all_reduce_gradients(weights, &loss)
    }
}

/// CBOR is used because JSON cannot hold infinities.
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

    /// Runs `work` on one thread for each rank, and returns the results in rank order.
    pub fn on_each_rank<T: Send>(world_size: usize, work: impl Fn(&ProcessGroup) -> T + Sync) -> Vec<T> {
        let timeout = Duration::from_secs(120);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let take_part = |rank, store: Result<TcpStore>| {
            let store = &store.unwrap();
            let rank_info = RankInfo { rank, world_size };
            let options =
                GroupOptions { store, name: "test", rank_info, device: Device::Cpu, is_on_one_machine: true, timeout };
            work(&ProcessGroup::join(&options).unwrap())
        };
        std::thread::scope(|threads| {
            let spawn = |rank| threads.spawn(move || take_part(rank, TcpStore::connect("127.0.0.1", port, timeout)));
            let others: Vec<_> = (1..world_size).map(spawn).collect();
            let rank_zero = take_part(0, TcpStore::serve(listener, world_size, timeout));
            std::iter::once(rank_zero).chain(others.into_iter().map(|one| one.join().unwrap())).collect()
        })
    }

    #[test]
    fn values_of_any_length_are_gathered_and_tensors_all_reduced() {
        let found = on_each_rank(3, |group| {
            let rank = group.rank_info().rank;
            let sum = Tensor::from_slice(&[1.0, rank as f32]);
            group.all_reduce(&sum).unwrap();
            (group.all_gather(&vec![f64::NEG_INFINITY; rank]).unwrap(), Vec::<f32>::try_from(sum).unwrap())
        });
        let gathered: Vec<_> = (0..3).map(|length| vec![f64::NEG_INFINITY; length]).collect();
        assert_eq!(found, vec![(gathered, vec![3.0, 3.0]); 3]);
    }

    #[test]
    fn a_process_that_leaves_is_missed() {
        let is_lost = on_each_rank(2, |group| {
            group.all_gather(&()).unwrap();
            group.rank_info().is_rank_zero() && group.all_gather(&()).unwrap_err().is::<PeerLost>()
        });
        assert_eq!(is_lost, [true, false]);
    }
}
