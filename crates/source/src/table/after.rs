//! Reads the table column that lists each step's dependencies.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::numbers::StepNumber;

/// These mean that a step depends on nothing, whereas an empty cell may just be unfilled.
const NOTHING: [&str; 5] = ["-", "–", "—", "none", "n/a"];

fn entries_in(cell: &str) -> impl Iterator<Item = &str> {
    let is_filler =
        |word: &str| ["", "and", "&", "step", "steps"].iter().any(|filler| word.eq_ignore_ascii_case(filler));
    cell.split([',', ';', '、', '，', ' ', '\n', '+', '[', ']']).filter(move |word| !is_filler(word))
}

fn says_nothing(cell: &str) -> bool {
    NOTHING.iter().any(|word| cell.trim().eq_ignore_ascii_case(word))
}

/// Whether a cell lists steps, as "2" and "1, 3" do. A column named "after" may also hold images of the result.
pub fn names_steps(cell: &str) -> bool {
    let is_a_number = |entry: &str| StepNumber::read(entry).is_ok() && entry.contains(char::is_numeric);
    says_nothing(cell) || entries_in(cell).next().is_some_and(is_a_number)
}

/// Takes each step's number and cell, in order, and returns the dependencies. An error has the step's position.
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
