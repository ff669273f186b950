//! One procedure as plain text, a step to a line.

use anyhow::Result;

use super::Source;
use super::text::read_text;
use crate::procedure::{Procedure, Step, ensure_step_count};

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "one procedure, a step to a line";
    let text = read_text(source.path)?;
    let procedure = ensure_step_count(items_of(&text).count()).map(|()| {
        let steps = items_of(&text).map(|line| Step { headline: line.into(), ..Step::default() });
        Procedure { id: source.name(), steps: steps.collect(), ..Procedure::default() }
    });
    source.give("line 1".into(), procedure)
}

/// The lines that are not blank, without their bullets.
pub fn items_of(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split(['\n', '\r']).map(|line| line.trim().trim_start_matches(['•', '◦']));
    lines
        .map(|line| line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line).trim())
        .filter(|line| !line.is_empty())
}
