//! The executor that queues the stages from the build on as jobs on a cluster.
//!
//! Jobs share the workspace's file system and never open the store, whose locks do not hold across hosts.

mod commands;
mod job;
mod script;
mod status;
mod submission;
mod submit;
mod task;

pub use self::status::{JobStatus, describe};
pub use self::submission::Submission;
pub use self::submit::ListedJob;
pub use self::task::run_task;
