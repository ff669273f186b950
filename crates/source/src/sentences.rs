//! Reads sentence-ordering datasets such as NIPS, SIND and ROCStories, which have one document on each line.

use anyhow::Result;
use hvo_core::procedure::{Procedure, Step};

use super::names::split_in_name;
use super::text::{for_each_line, open_text};
use super::{Source, budget};

pub const SEPARATOR: &str = "<eos>";

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "a sentence-ordering set";
    let name = source.name();
    let split = split_in_name(source.path);
    // Ids count documents and not lines, so that a blank line changes no id.
    let mut documents = 0;
    for_each_line(open_text(source.path)?, |number, line| {
        documents += 1;
        let procedure = line.and_then(|line| {
            let separator = if line.contains(SEPARATOR) { SEPARATOR } else { "\t" };
            let sentences = line.split(separator).filter(|text| !text.trim().is_empty());
            let steps = budget::steps(sentences, |text| Ok(Step { text: text.into(), ..Step::default() }))?;
            Ok(Procedure { id: format!("{name}-{documents}"), split, steps, ..Procedure::default() })
        });
        source.emit(format!("line {number}"), procedure)
    })
}
