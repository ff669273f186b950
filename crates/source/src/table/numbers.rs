//! Orders a table's rows by their step numbers. 1.10 may be a decimal, or the tenth sub-step.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

pub struct StepNumber {
    written: String,
    decimal: Option<f64>,
    /// 2.1 and 2a are both `[2, 1]`.
    parts: Option<Vec<u32>>,
}

impl StepNumber {
    /// Also reads "3.", "3)", "#3" and "Step 3". `None` for an empty cell.
    pub fn read(written: &str) -> Result<Option<Self>> {
        let plain = written.nfkc().collect::<String>().to_lowercase().replace(',', ".");
        let bare = plain.trim_start_matches("step").trim_matches([' ', '#', '.', ')', ':', '\'']);
        let letter = bare.chars().next_back().filter(char::is_ascii_lowercase);
        let numbers =
            bare[..bare.len() - usize::from(letter.is_some())].split(['.', '-']).map(|part| part.parse().ok());
        let parts = numbers.chain(letter.map(|letter| Some(u32::from(letter) - u32::from('a') + 1))).collect();
        let number = Self {
            written: written.into(),
            decimal: bare.parse().ok().filter(|number: &f64| number.is_finite()),
            parts,
        };
        ensure!(
            written.is_empty() || number.decimal.is_some() || number.parts.is_some(),
            "the step {written:?} is not a number. If that column holds the text, say so with --column headline=step"
        );
        Ok(Some(number).filter(|_| !written.is_empty()))
    }

    /// Whether they are numerically equal, like 2 and 2.0. A data frame writes the latter in a column with empty cells.
    pub fn has_the_value_of(&self, other: &Self) -> bool {
        self.decimal.is_some() && self.decimal == other.decimal
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.parts == other.parts && self.decimal == other.decimal
    }
}

/// Returns the index of the first number that repeats an earlier one.
pub fn first_repeat(numbers: &[StepNumber]) -> Option<usize> {
    (0..numbers.len()).find(|&at| numbers[..at].iter().any(|earlier| earlier.repeats(&numbers[at])))
}

/// The rows' positions, in the order of their numbers.
pub fn order_of(numbers: &[StepNumber]) -> Result<Vec<usize>> {
    fn sorted<Key: PartialOrd>(keys: Option<Vec<Key>>) -> Option<Vec<usize>> {
        let keys = keys?;
        let order = (0..keys.len())
            .sorted_by(|&a, &b| keys[a].partial_cmp(&keys[b]).unwrap_or(std::cmp::Ordering::Equal))
            .collect_vec();
        order.is_sorted_by(|&a, &b| keys[a] < keys[b]).then_some(order)
    }
    let as_decimals = sorted(numbers.iter().map(|number| number.decimal).collect());
    let as_parts = sorted(numbers.iter().map(|number| number.parts.as_ref()).collect());
    match (as_decimals, as_parts) {
        (Some(one), Some(other)) if one != other && !one.is_sorted() && !other.is_sorted() => {
            let (at, _) = one.iter().zip(&other).find(|(a, b)| a != b).unwrap_or((&0, &0));
            bail!(
                "its step {} may be a decimal or a sub-step, which gives two orders; put the rows in order",
                numbers[*at].written
            )
        }
        (Some(order), _) if order.is_sorted() => Ok(order),
        (_, Some(order)) | (Some(order), _) => Ok(order),
        (None, None) => bail!("its steps are numbered in more than one way"),
    }
}
