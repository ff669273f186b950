//! Runs: from datasets to a trained model, and from a trained model to orders and scores.

mod corpus;
mod cost;
mod ensemble;
mod examples;
mod features;
mod folder;
pub mod hub;
mod logs;
mod material;
mod predict;
mod procedures;
mod reporter;
mod session;
mod tensorboard;
mod train;

pub use self::ensemble::{Ensemble, Members};
pub use self::folder::{Origin, Summary};
pub use self::train::{Model, Request, train};
