//! Numbers with limits. The limits are far above any published size, yet low enough that a typing mistake is refused
//! before it exhausts memory.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Count<const MAX: usize = { i64::MAX as usize }>(pub usize);

pub type LayerCount = Count<48>;
pub type HeadCount = Count<64>;
pub type Width = Count<4_096>;
/// The inner width of a feed-forward layer.
pub type Hidden = Count<32_768>;
pub type Beam = Count<16_384>;

impl<const MAX: usize> Count<MAX> {
    pub fn get(self) -> usize {
        self.0
    }

    /// Converts to the type that tch takes for a dimension.
    pub fn dim(self) -> i64 {
        self.0 as i64
    }
}

impl<const MAX: usize> TryFrom<i64> for Count<MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match usize::try_from(number) {
            Ok(0) | Err(_) => Err(format!("it is {number}, but must be at least 1")),
            Ok(count) if count > MAX => Err(format!("it is {number}, but must be from 1 to {MAX}")),
            Ok(count) => Ok(Self(count)),
        }
    }
}

impl<const MAX: usize> std::fmt::Display for Count<MAX> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// A dropout probability.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dropout(pub f64);

impl Dropout {
    pub fn rate(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Dropout {
    type Error = anyhow::Error;

    fn try_from(rate: f64) -> Result<Self> {
        ensure_within("it", rate, 0.0, 0.95)?;
        Ok(Self(rate))
    }
}

pub fn ensure_within(name: &str, value: f64, low: f64, high: f64) -> Result<()> {
    ensure!((low..=high).contains(&value), "{name} is {value}, but must be from {low} to {high}");
    Ok(())
}
