//! Runs: from datasets to a trained model, and from a trained model to orders and scores.

mod cost;
mod examples;
mod features;
mod folder;
mod hub;
mod predict;
mod reporter;
mod train;

pub use self::predict::Predictor;
pub use self::train::{Request, Trained, train};
