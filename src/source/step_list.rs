//! One procedure as plain text, a step to a line.

use anyhow::Result;

use super::text::read_text;
use super::{Source, name_of};
use crate::procedure::{Procedure, Step};

pub fn read(source: &mut Source) -> Result<()> {
    let text = read_text(source.path)?;
    let lines = text.split(['\n', '\r']).map(|line| line.trim().trim_start_matches(['•', '◦']));
    let lines = lines.map(|line| line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line));
    let steps =
        lines.filter(|line| !line.trim().is_empty()).map(|line| Step { headline: line.into(), ..Step::default() });
    let procedure = Procedure { id: name_of(source.path), steps: steps.collect(), ..Procedure::default() };
    source.give("line 1".into(), Ok(procedure))
}
