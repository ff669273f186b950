//! Parses the dates and times that devices write into file names and metadata.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::Regex;

use super::order::SortKey;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const AFTERNOON: [&str; 5] = ["pm", "p.m", "午後", "下午", "오후"];

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let year = "(?:19|20)[0-9]{2}";
    let month = format!("(?i:{})[a-z]*", MONTHS.join("|"));
    let year_first = format!("(?<year>{year})[-_.:]?(?<month>0[1-9]|1[0-2])[-_.:]?(?<day>[0-3][0-9])");
    let year_last = format!("(?<one>[0-9]{{1,2}}|{month})[-_. ](?<other>[0-9]{{1,2}}|{month}),?[-_. ](?<last>{year})");
    let time = "(?<hour>[0-9]{1,2})[-_.:h ]?(?<minute>[0-9]{2})(?:[-_.:m ]?(?<second>[0-9]{2}))?";
    let half = format!(r"(?i:am|a\.m|午前|上午|오전|{})", AFTERNOON.map(regex::escape).join("|"));
    let clock = format!(r"(?:[^0-9]{{0,12}}?(?:(?<half_first>{half})\s?)?{time}(?:\s?(?<half>{half})\b)?)?");
    let pattern = format!("(?:^|[^0-9])(?:{year_first}|{year_last}){clock}(?:[-_. ]?(?<count>[0-9]{{1,18}}))?");
    Regex::new(&pattern).expect("the pattern is valid")
});

pub struct Timestamp {
    pub before: String,
    /// The date read day first, and read month first. Each is `None` if it is not a valid date.
    readings: [Option<SortKey>; 2],
    pub after: String,
}

impl Timestamp {
    pub fn find(text: &str) -> Option<Self> {
        let found = PATTERN.captures(text)?;
        let part = |name: &str| found.name(name).map(|part| part.as_str().to_lowercase());
        let number = |name: &str| part(name)?.parse::<u64>().ok();
        let month = |name: &str| {
            let by_name = || MONTHS.iter().position(|month| part(name).is_some_and(|text| text.starts_with(month)));
            number(name).or_else(|| Some(by_name()? as u64 + 1)).filter(|month| (1..=12).contains(month))
        };
        let [hour, minute, second, count] = ["hour", "minute", "second", "count"].map(|name| number(name).unwrap_or(0));
        let hour = match part("half").or(part("half_first")) {
            Some(half) if AFTERNOON.contains(&&*half) => hour % 12 + 12,
            Some(_) => hour % 12,
            None => hour,
        };
        let reading = |[day, in_month]: [&str; 2]| {
            let year = number("year").or(number("last"))?;
            Some(vec![
                year,
                month("month").or(month(in_month))?,
                number("day").or(number(day))?,
                hour,
                minute,
                second,
                count,
            ])
        };
        let whole = found.get_match();
        let readings = [["one", "other"], ["other", "one"]].map(reading);
        let stamp = Self { before: text[..whole.start()].into(), readings, after: text[whole.end()..].into() };
        stamp.readings.iter().any(Option::is_some).then_some(stamp)
    }
}

/// Fails if the order depends on whether the day or the month is written first.
pub fn keys(stamps: &[Timestamp]) -> Result<Vec<SortKey>> {
    let read = |way: usize| stamps.iter().map(|stamp| stamp.readings[way].clone()).collect::<Option<Vec<SortKey>>>();
    let order = |keys: &[SortKey]| (0..keys.len()).sorted_by_key(|&at| &keys[at]).collect_vec();
    match (read(0), read(1)) {
        (Some(one), Some(other)) if order(&one) == order(&other) => Ok(one),
        (Some(only), None) | (None, Some(only)) => Ok(only),
        _ => bail!("the dates in the names give two orders, as the day or the month comes first"),
    }
}
