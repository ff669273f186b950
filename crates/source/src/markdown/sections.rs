//! Finds the runs of blocks that are the steps of a procedure.

use hvo_core::procedure::{MAX_STEPS, StepMarker};
use itertools::Itertools;

use super::blocks::{Block, BlockKind};

pub struct Section<'a> {
    /// Its heading, and then the label of each tab, admonition or bullet that it is in.
    pub labels: Vec<&'a str>,
    pub steps: Vec<&'a [Block]>,
}

/// The sections are in the order of the document.
pub fn sections_in(blocks: &[Block]) -> Vec<Section<'_>> {
    let mut found = Vec::new();
    find_sections(blocks, &[], None, &mut found);
    found.sort_by_key(|section| section.steps[0][0].line);
    found
}

/// `outer` has the labels from outside this container. The recursion is bounded, because headings and containers are.
fn find_sections<'a>(blocks: &'a [Block], outer: &[&'a str], heading: Option<&'a str>, found: &mut Vec<Section<'a>>) {
    let labels = outer.iter().copied().chain(heading).collect_vec();
    let level = |block: &Block| if let BlockKind::Heading(level) = block.kind { Some(level) } else { None };
    let top = blocks.iter().filter_map(level).min();
    let starts = blocks.iter().positions(|block| top.is_some() && level(block) == top).collect_vec();
    find_lists(&blocks[..starts.first().copied().unwrap_or(blocks.len())], &labels, found);

    let parts = starts
        .iter()
        .copied()
        .chain([blocks.len()])
        .tuple_windows()
        .map(|(start, end)| &blocks[start..end])
        .collect_vec();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        let steps = numbered_run(&parts[next..]);
        if let Some(last) = steps.last().filter(|_| steps.len() > 1) {
            let edge = |at: usize| starts.get(next + at).copied().unwrap_or(blocks.len());
            let edges = steps.iter().copied().chain([last + 1]).map(edge);
            found.push(Section {
                labels: labels.clone(),
                steps: edges.tuple_windows().map(|(start, end)| &blocks[start..end]).collect(),
            });
            next += last + 1;
        } else {
            find_sections(&part[1..], outer, Some(&part[0].text), found);
            next += 1;
        }
    }
}

/// Finds the lists among blocks that have no heading, and within the containers that are no part of a step.
fn find_lists<'a>(blocks: &'a [Block], labels: &[&'a str], found: &mut Vec<Section<'a>>) {
    let mut is_in_a_step = vec![false; blocks.len()];
    for edges in lists_in(blocks) {
        is_in_a_step[edges[0]..edges[edges.len() - 1]].fill(true);
        let steps = edges.into_iter().tuple_windows().map(|(start, end)| &blocks[start..end]).collect();
        found.push(Section { labels: labels.to_vec(), steps });
    }
    let others = blocks.iter().zip(is_in_a_step).filter(|(_, is_in_a_step)| !is_in_a_step);
    for container in others.flat_map(|(block, _)| &block.containers) {
        // A label is text that is in no paragraph, and so it is in the first block.
        find_sections(container, labels, Some(container[0].text.trim().trim_end_matches(':')), found);
    }
}

/// Returns the indices of the `parts` whose headings count up from the first, if they are steps. An unnumbered heading
/// between two of them, such as "Note", belongs to the previous step.
fn numbered_run(parts: &[&[Block]]) -> Vec<usize> {
    let mut run = Vec::<(usize, StepMarker)>::new();
    for (at, part) in parts.iter().enumerate().take(2 * MAX_STEPS) {
        match (StepMarker::at_start(part[0].text.trim()), run.last()) {
            (Some(mark), None) => run.push((at, mark)),
            (Some(mark), Some((_, last))) if mark.count.follows(&last.count) => run.push((at, mark)),
            (None, Some(_)) => {}
            _ => break,
        }
    }
    // Headings such as "2. Installing" are chapters and not steps, if most contain steps of their own.
    let has_steps =
        |part: &[Block]| lists_in(part).next().is_some() || part[1..].iter().any(Block::is_a_numbered_heading);
    let are_chapters = run.iter().all(|(_, mark)| mark.word != "step")
        && 2 * run.iter().filter(|(at, _)| has_steps(parts[*at])).count() > run.len();
    run.into_iter().map(|(at, _)| at).filter(|_| !are_chapters).collect()
}

/// Returns for each list the block at which each step starts, and then its end. The parser ends a list at unindented
/// code or an image, so lists whose numbers continue are joined again.
fn lists_in(blocks: &[Block]) -> impl Iterator<Item = Vec<usize>> {
    let mut lists = Vec::<Vec<usize>>::new();
    let mut last_number = 0;
    for (at, block) in blocks.iter().enumerate() {
        let BlockKind::Item { number, starts_its_list } = block.kind else { continue };
        // Some authors number every item 1. A new list is then recognized by the colon that introduces it.
        let is_announced = blocks[at.saturating_sub(1)].text.trim_end().ends_with(':')
            && lists.last().is_some_and(|list| list.len() > 1);
        // Notion starts at 1 again after an image.
        let since_last_item = lists.last().map_or(&[][..], |list| &blocks[list[list.len() - 1] + 1..at]);
        let follows_images = !since_last_item.is_empty() && since_last_item.iter().all(Block::is_only_media);
        let goes_on = !starts_its_list
            || follows_images
            || number > 1
            || number == last_number + 1
            || ((number, last_number) == (1, 1) && !is_announced);
        match lists.last_mut().filter(|_| goes_on) {
            Some(list) => list.push(at),
            None => lists.push(vec![at]),
        }
        last_number = number;
    }
    lists.retain(|list| list.len() > 1 && !list.iter().all(|&at| blocks[at].is_an_entry));
    lists.into_iter().map(|list| {
        let last = list[list.len() - 1];
        // The last step takes no more of the following blocks than the longest other step has.
        let most = list.iter().tuple_windows().map(|(one, next)| next - one).max().unwrap_or(1);
        let end = last
            + 1
            + blocks[last + 1..].iter().take(most - 1).take_while(|block| block.kind == BlockKind::Other).count();
        list.into_iter().chain([end]).collect()
    })
}
