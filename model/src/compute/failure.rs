//! tch reports a failure of libtorch by panicking. Here it becomes an error.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::{Result, bail};

/// What the allocators of the devices, cuBLAS and cuDNN say when memory runs out.
const SIGNS_OF_NO_MEMORY: [&str; 3] = ["out of memory", "can't allocate memory", "_ALLOC_FAILED"];

/// Holds libtorch's message.
#[derive(Debug, thiserror::Error)]
#[error("out of memory: free the device of other programs, or take a smaller size with --pipeline ({0})")]
pub struct OutOfMemory(pub String);

/// Runs `work`, and turns a panic from libtorch into an error. Any other panic propagates.
pub fn catch_torch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let Some(cause) = panic.downcast_ref::<String>().and_then(|message| torch_failure(message)) else {
            resume_unwind(panic)
        };
        if is_out_of_memory(cause) {
            bail!(OutOfMemory(cause.into()));
        }
        bail!("libtorch failed: {cause}")
    })
}

pub(super) fn is_out_of_memory(message: &str) -> bool {
    SIGNS_OF_NO_MEMORY.iter().any(|sign| message.contains(sign))
}

/// The first line of libtorch's own words, if `panic_message` is that of tch unwrapping one of its errors.
pub(super) fn torch_failure(panic_message: &str) -> Option<&str> {
    let (_, cause) = panic_message.split_once("Torch(\"")?;
    cause.trim_end_matches("\")").split("\\n").next()
}

/// Runs `work` on all `items`. If memory runs out, it retries on each half, recursively.
pub fn halve_on_oom<Item, T>(items: &[Item], work: &impl Fn(&[Item]) -> Result<Vec<T>>) -> Result<Vec<T>> {
    match catch_torch_panic(|| work(items)) {
        Err(error) if error.is::<OutOfMemory>() && items.len() > 1 => {
            let (first, second) = items.split_at(items.len() / 2);
            let mut results = halve_on_oom(first, work)?;
            results.extend(halve_on_oom(second, work)?);
            Ok(results)
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind, Tensor};

    use super::*;

    fn exhaust_memory() {
        drop(Tensor::empty([1 << 58], (Kind::Float, Device::Cpu)));
    }

    #[test]
    fn work_is_halved_until_it_fits_and_keeps_its_order() {
        let holding = |most: usize| {
            halve_on_oom(&[1, 2, 3, 4, 5], &|items| {
                if items.len() > most {
                    exhaust_memory();
                }
                Ok(items.to_vec())
            })
        };
        assert_eq!(holding(2).unwrap(), [1, 2, 3, 4, 5]);
        assert!(holding(0).unwrap_err().is::<OutOfMemory>());
    }

    #[test]
    fn another_failure_keeps_its_message() {
        let error = catch_torch_panic(|| Ok(Tensor::from(1.0).view([2]))).unwrap_err();
        assert_eq!(error.to_string(), "libtorch failed: shape '[2]' is invalid for input of size 1");
    }
}
