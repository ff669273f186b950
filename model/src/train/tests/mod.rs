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
use crate::compute::{Device, in_a_team};
use crate::input::{Example, Step};
use crate::methods::{Encoders, Entry, MethodSettings, Rank};
use crate::ordering::{Order, Outcome, Prediction};
use crate::random::Rng;
use crate::settings::*;
use crate::weights::TensorFile;
