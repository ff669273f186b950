//! Counts the steps and bytes of records while they are built.
//!
//! A small file can name one long text many times, through a dictionary, a merged cell or a base URL. A check of the
//! finished record would come after the memory has run out. So every reader builds its steps through [`Budget::steps`],
//! and every record is then charged to its file.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hvo_core::procedure::{MAX_STEPS, Procedure, Step, ensure_step_count};

use crate::text::expansion_limit;

/// This fits the largest valid procedure.
const MAX_RECORD_BYTES: u64 = 16 << 20;
const OVER_A_RECORD: &str = "its content is over the limit of 16 MB for one record";
const OVER_A_FILE: &str = "its records expand to over the limit of 200 times its size";
/// The most procedures in one page, Markdown file or JSON record.
const MAX_SECTIONS: usize = 100;
/// Each step or other value is charged this beyond its text, so that empty ones count too.
const VALUE_BYTES: usize = 32;

pub struct Budget {
    bytes_left: u64,
    refusal: &'static str,
    sections: usize,
}

impl Budget {
    /// A record is a line, a row, a JSON element or a page, with all the procedures in it.
    pub fn of_record() -> Self {
        Self { bytes_left: MAX_RECORD_BYTES, refusal: OVER_A_RECORD, sections: 0 }
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { bytes_left: expansion_limit(&file)?, refusal: OVER_A_FILE, sections: 0 })
    }

    /// Charges for a number of values that have `bytes` of text each.
    pub fn spend(&mut self, values: usize, bytes: usize) -> Result<()> {
        let cost = (values as u64).saturating_mul((VALUE_BYTES + bytes) as u64);
        self.bytes_left = self.bytes_left.checked_sub(cost).context(self.refusal)?;
        Ok(())
    }

    /// Builds a step from each item, and stops at the first that is over a limit. `build` may skip an item.
    pub fn steps<Item, Built: Into<Option<Step>>>(
        &mut self,
        items: impl IntoIterator<Item = Item>,
        mut build: impl FnMut(Item) -> Result<Built>,
    ) -> Result<Vec<Step>> {
        let mut items = items.into_iter();
        let mut steps = Vec::new();
        while let Some(item) = items.next() {
            let Some(step) = build(item)?.into() else { continue };
            if steps.len() == MAX_STEPS {
                ensure_step_count(MAX_STEPS + 1 + items.by_ref().count())?;
            }
            step.validate_size().map_err(|fault| anyhow!("step {} {fault}", steps.len() + 1))?;
            self.spend(1, step.bytes())?;
            steps.push(step);
        }
        Ok(steps)
    }

    /// Admits one of a record's procedures, whose steps have been built through this budget.
    pub fn section(&mut self, procedure: Procedure) -> Result<Procedure> {
        self.sections += 1;
        ensure_section_count(self.sections)?;
        procedure.validate_names()?;
        self.spend(1, bytes_beside_steps(&procedure))?;
        Ok(procedure)
    }

    /// Charges a finished procedure to its file.
    pub fn charge(&mut self, procedure: &Procedure) -> Result<()> {
        self.spend(1, bytes_beside_steps(procedure))?;
        procedure.steps.iter().try_for_each(|step| self.spend(1, step.bytes()))
    }
}

/// Builds the steps of a record that holds one procedure.
pub fn steps<Item, Built: Into<Option<Step>>>(
    items: impl IntoIterator<Item = Item>,
    build: impl FnMut(Item) -> Result<Built>,
) -> Result<Vec<Step>> {
    Budget::of_record().steps(items, build)
}

pub fn ensure_section_count(sections: usize) -> Result<()> {
    ensure!(sections <= MAX_SECTIONS, "it is over the limit of {MAX_SECTIONS} sections");
    Ok(())
}

fn bytes_beside_steps(procedure: &Procedure) -> usize {
    let of_names = procedure.names().map(|(_, text)| text.len());
    let of_orders = procedure.alternatives.iter().map(|order| size_of_val(&order[..]));
    of_names.chain(of_orders).sum()
}
