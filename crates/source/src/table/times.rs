//! Parses a table's times, in the unit that their header names or as a spreadsheet or video editor writes them.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::parse_seconds;

/// Matches an SMPTE timecode of hours, minutes, seconds and frames. A semicolon marks drop-frame timecode.
static TIME_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([0-9]{1,2})[:;]([0-9]{2})[:;]([0-9]{2})([:;])([0-9]{2})$").expect("the pattern is valid")
});
/// Excel turns a typed M:SS of 24:00 or more into this form.
static LONG_HOURS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(2[4-9]|[3-9][0-9]|[0-9]{3}):([0-9]{2}):00$").expect("the pattern is valid"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Minutes,
    Frames,
    HoursAndMinutes,
}

impl TimeUnit {
    /// Parses one word of a header, as in "Start (ms)" or "end_frame".
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "s" | "sec" | "secs" | "second" | "seconds" => Some(Self::Seconds),
            "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => Some(Self::Milliseconds),
            "min" | "mins" | "minute" | "minutes" => Some(Self::Minutes),
            "frame" | "frames" => Some(Self::Frames),
            "h:mm" | "hh:mm" => Some(Self::HoursAndMinutes),
            _ => None,
        }
    }

    /// Returns seconds, or `None` for an empty cell. Colons or a unit in the cell override the header's unit.
    pub fn read(self, written: &str, frame_rate: Option<f64>) -> Result<Option<f64>> {
        if written.is_empty() {
            return Ok(None);
        }
        if let Some(found) = LONG_HOURS.captures(written) {
            bail!(
                "the time {written} is how Excel shows {}:{}, which it takes for hours and minutes. Format the column as text, or type 0:{0}:{1}",
                &found[1],
                &found[2]
            );
        }
        if let Some(found) = TIME_CODE.captures(written) {
            let rate = frame_rate.with_context(|| {
                format!("{written} is a time code, which ends in frames. Give their rate with --fps")
            })?;
            let [hours, minutes, seconds, frames] = [1, 2, 3, 5].map(|at| found[at].parse::<f64>().unwrap_or(0.0));
            let minutes = 60.0 * hours + minutes;
            let dropped =
                if &found[4] == ";" { (rate / 15.0).round() * (minutes - (minutes / 10.0).floor()) } else { 0.0 };
            return Ok(Some(rounded(((60.0 * minutes + seconds) * rate.round() + frames - dropped) / rate)));
        }
        let value = parse_seconds(written)?;
        let is_bare = !written.contains([':', 's', 'm']);
        Ok(Some(rounded(match self {
            Self::Milliseconds if is_bare => value / 1e3,
            Self::Minutes if is_bare => value * 60.0,
            Self::Frames if is_bare => {
                value / frame_rate.context("its times are frames. Give their rate with --fps")?
            }
            Self::HoursAndMinutes if written.matches(':').count() == 1 => value * 60.0,
            _ => value,
        })))
    }
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}
