//! A training run and its folder: from a dataset to a trained model.

mod checksums;
mod corpus;
mod cost;
mod data;
mod definition;
mod examples;
mod feature_keys;
mod folder;
mod format_1;
mod logs;
mod model;
mod pretrained;
mod procedures;
mod reporter;
mod seen;
mod session;
mod sizing;
mod tensorboard;
mod train;

pub use self::cost::{download_bytes, run_bytes};
pub use self::definition::Definition;
pub(crate) use self::examples::{Preprocessed, Preprocessor};
pub use self::folder::{Origin, RunFolder, Summary};
pub use self::logs::read_history;
pub use self::model::Model;
pub(crate) use self::pretrained::Pretrained;
pub(crate) use self::procedures::DatasetSplit;
pub use self::procedures::Procedures;
pub use self::session::follow;
pub use self::sizing::default_size;
pub use self::train::{RunStatus, TrainRequest, run_status, train};
