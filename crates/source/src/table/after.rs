//! A table's column of the steps that each depends on.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::numbers::StepNumber;

/// What says that a step depends on none, where an empty cell may only be unfilled.
const NOTHING: [&str; 5] = ["-", "–", "—", "none", "n/a"];

fn entries_in(cell: &str) -> impl Iterator<Item = &str> {
    let is_filler =
        |word: &str| ["", "and", "&", "step", "steps"].iter().any(|filler| word.eq_ignore_ascii_case(filler));
    cell.split([',', ';', '、', '，', ' ', '\n', '+', '[', ']']).filter(move |word| !is_filler(word))
}

fn says_nothing(cell: &str) -> bool {
    NOTHING.iter().any(|word| cell.trim().eq_ignore_ascii_case(word))
}

/// Whether a cell is such as "2" or "1, 3". A column of that name may also hold the pictures of a result.
pub fn names_steps(cell: &str) -> bool {
    let is_a_number = |entry: &str| StepNumber::read(entry).is_ok() && entry.contains(char::is_numeric);
    says_nothing(cell) || entries_in(cell).next().is_some_and(is_a_number)
}

/// For steps in their order, each with its number and its cell. The error comes with the step's position.
pub fn pairs(steps: &[(&StepNumber, &str)]) -> Result<Vec<[usize; 2]>, (usize, anyhow::Error)> {
    let position_of = |entry: &str| {
        let wanted = StepNumber::read(entry).ok().flatten();
        let find = |is_it: fn(&StepNumber, &StepNumber) -> bool| {
            let wanted = wanted.as_ref()?;
            steps.iter().position(|(number, _)| is_it(number, wanted))
        };
        let found = find(StepNumber::repeats).or_else(|| find(StepNumber::has_the_value_of));
        found.with_context(|| format!("it depends on {entry:?}, and no step has that number. List them as in 1, 3"))
    };
    let of_step = |(later, (_, cell)): (usize, &(&StepNumber, &str))| {
        let entries = entries_in(cell).filter(|_| !says_nothing(cell));
        entries.map(|entry| Ok([position_of(entry).map_err(|cause| (later, cause))?, later])).collect_vec()
    };
    steps.iter().enumerate().flat_map(of_step).collect()
}
