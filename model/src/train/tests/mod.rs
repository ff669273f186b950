//! The methods through the real loop, on miniature encoders and steps of random tokens and features.

mod baselines;
mod batching;
mod lab;
mod learning;
mod papers;
mod python;
mod tiny;
mod trainer;

use self::lab::*;
pub use self::tiny::*;
use super::*;
use crate::compute::{Device, on_each_rank};
use crate::input::{Example, Step};
use crate::methods::{Category, Encoders, Entry, MethodSettings};
use crate::ordering::{Order, Outcome, Prediction};
use crate::random::Rng;
use crate::settings::*;
use crate::weights::TensorFile;
