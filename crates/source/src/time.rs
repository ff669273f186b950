//! Times as people write them.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

/// Matches times such as 1m5s, 2 min or 250ms.
static WITH_UNITS: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]+(?:\.[0-9]+)?";
    let parts = ["h", "m(?:in)?", "s(?:ec)?", "ms"].map(|unit| format!(r"(?:({number})\s*{unit}\s*)?"));
    Regex::new(&format!("^{}$", parts.concat())).expect("the pattern is valid")
});

/// Reads `65.5`, `65.5s`, `1m5.5s`, `1:05.5` or `0:01:05,500` as seconds. Excel shows the last as `12:01:05 AM`.
pub fn parse_seconds(written: &str) -> Result<f64> {
    let text = written.trim().nfkc().collect::<String>().to_lowercase();
    if let Some(found) = text.ends_with(['h', 'm', 'n', 's', 'c']).then(|| WITH_UNITS.captures(&text)).flatten() {
        let parts = found.iter().skip(1).zip([3600.0, 60.0, 1.0, 1e-3]);
        return Ok(parts.filter_map(|(part, seconds)| Some(part?.as_str().parse::<f64>().ok()? * seconds)).sum());
    }
    let text = match text.strip_suffix(" am").and_then(|time| time.strip_prefix("12:")) {
        Some(rest) if rest.contains(':') => rest,
        _ if text.ends_with(" am") || text.ends_with(" pm") => anyhow::bail!(
            "the time {written:?} is a time of day. Excel takes M:SS for hours and minutes: format the column as text, or type 0:M:SS"
        ),
        _ => text.trim_start_matches('\'').trim_end_matches('s').trim_end(),
    };
    // "1,234" is a thousand to some people and a fraction to others. After a colon it can only be a fraction.
    if let Some((whole, rest)) = text.split_once(',')
        && (1..=3).contains(&whole.len())
        && rest.len() == 3
        && whole != "0"
        && !whole.contains(':')
    {
        anyhow::bail!("the time {written:?} is ambiguous: write {whole}{rest} or {whole}.{rest}");
    }
    let text = text.replace(',', ".");
    let parts: Vec<&str> = text.split(':').collect();
    let add = |seconds: f64, (index, part): (usize, &&str)| {
        let is_plain = part.bytes().all(|byte| byte.is_ascii_digit() || (byte == b'.' && index + 1 == parts.len()));
        // Spreadsheets and JSON writers may give bare seconds an exponent.
        let is_number = is_plain || (parts.len() == 1 && part.starts_with(|c: char| c.is_ascii_digit()));
        let value: f64 = part.parse().ok().filter(|&value| is_number && (index == 0 || value < 60.0))?;
        Some(seconds * 60.0 + value)
    };
    let seconds = parts.iter().enumerate().try_fold(0.0, add).filter(|_| parts.len() <= 3);
    let seconds = seconds.with_context(|| format!("{written:?} is not a time: write seconds, M:SS or H:MM:SS"))?;
    Ok((seconds * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hvo_core::random::Rng;

    #[test]
    fn every_spelling_of_a_time_reads_the_same() {
        let mut rng = Rng::new(1);
        for _ in 0..2_000 {
            let hours = rng.below(3);
            let minutes = rng.below(60);
            let seconds = rng.below(60);
            let tenths = rng.below(10);
            let whole = hours * 3600 + minutes * 60 + seconds;
            for written in [
                format!("{whole}.{tenths}"),
                format!("{hours}h {minutes}m{seconds}.{tenths}s"),
                format!(" {whole},{tenths} s"),
                format!("{}:{seconds:02}.{tenths}", hours * 60 + minutes),
                format!("{hours:02}:{minutes:02}:{seconds:02},{tenths}00"),
            ] {
                assert_eq!(parse_seconds(&written).unwrap(), (whole * 10 + tenths) as f64 / 10.0, "{written}");
            }
        }
    }

    #[test]
    fn what_is_not_clearly_a_time_is_refused() {
        for written in ["", "-1", "inf", "NaN", "1e", "1:75", "1.5:00", "1:2:3:4", "1,234", "1:", "soon"] {
            assert!(parse_seconds(written).is_err(), "{written}");
        }
    }
}
