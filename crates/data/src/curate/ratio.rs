//! The shares of train, validation and test.

use std::fmt;
use std::str::FromStr;

use hvo_core::procedure::Split;
use serde::{Deserialize, Serialize};

/// The ratio is kept in lowest terms, so that 8:1:1, 80:10:10 and 0.8:0.1:0.1 name the same stored split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ratio([u64; 3]);

impl Ratio {
    pub fn share(self, split: Split) -> u64 {
        self.0[split as usize]
    }

    pub fn without(self, is_left_out: impl Fn(Split) -> bool) -> Self {
        Self(Split::ALL.map(|split| if is_left_out(split) { 0 } else { self.share(split) }))
    }
}

impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let millionths = |part: &str| {
            part.trim()
                .parse::<f64>()
                .ok()
                .filter(|share| (0.0..=1e6).contains(share))
                .map(|share| (share * 1e6).round() as u64)
        };
        let shares = text.split([':', '/']).map(millionths).collect::<Option<Vec<u64>>>();
        let shares = shares.and_then(|shares| <[u64; 3]>::try_from(shares).ok()).filter(|shares| *shares != [0; 3]);
        let shares =
            shares.ok_or(format!("{text:?} is not three shares for train, validation and test, such as 8:1:1"))?;
        let divisor = shares.into_iter().fold(0, greatest_common_divisor);
        Ok(Self(shares.map(|share| share / divisor)))
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl fmt::Display for Ratio {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}:{}", self.0[0], self.0[1], self.0[2])
    }
}

impl TryFrom<String> for Ratio {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Ratio> for String {
    fn from(ratio: Ratio) -> Self {
        ratio.to_string()
    }
}
