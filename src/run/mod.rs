//! Runs: from datasets to a trained model, and from a trained model to orders and scores.

mod assessment;
mod corpus;
mod cost;
mod ensemble;
mod examples;
mod features;
mod folder;
pub mod hub;
mod logs;
mod material;
mod model;
mod predict;
mod procedures;
mod reporter;
mod session;
mod sizing;
mod tensorboard;
mod train;

pub use self::assessment::{Assessment, Assessor, MANY_STEPS, Mistake};
pub use self::cost::{Cost, download_bytes};
pub use self::ensemble::{Ensemble, Members};
pub use self::features::{Features, extractor, features_in_use};
pub use self::folder::{Definition, Origin, RunFolder, Summary};
pub use self::logs::read_history;
pub use self::model::Model;
pub use self::predict::Predictor;
pub use self::sizing::settle_size;
pub use self::train::{Request, Standing, standing, train};
