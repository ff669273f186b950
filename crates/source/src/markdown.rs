//! Markdown: a procedure for each numbered list, and for each run of numbered headings.

use anyhow::{Result, ensure};
use hvo_core::procedure::{MAX_STEPS, Procedure, Step, StepCounter, StepMarker, tidy};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::budget::{self, ensure_section_count};
use super::html::{self, selector};
use super::names::{MediaKind, extension_of, name_of};
use super::text::read_text;
use super::{NoList, Source};

/// The parser's tree can take a hundred times the memory of the text.
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
enum BlockKind {
    Heading(HeadingLevel),
    Item {
        number: u64,
        starts_its_list: bool,
    },
    #[default]
    Other,
}

/// A top-level element, with all that is nested in it.
#[derive(Default)]
struct Block {
    kind: BlockKind,
    line: usize,
    /// The text has one line for each paragraph, and code keeps its own lines.
    text: String,
    media: Vec<String>,
    /// Whether it starts with a link within the page, as an entry of a table of contents does.
    is_an_entry: bool,
}

#[derive(Default)]
struct Document {
    title: String,
    blocks: Vec<Block>,
}

struct Section<'a> {
    heading: &'a str,
    steps: Vec<&'a [Block]>,
}

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "Markdown";
    let text = read_text(source.path)?.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    ensure!(text.len() <= MAX_BYTES, "it is over the limit of 1 MB for Markdown");
    let Document { title, blocks } = Document::of(&text);
    let mut sections = Vec::new();
    find_sections(&blocks, "", &mut sections);
    ensure!(
        !sections.is_empty(),
        NoList("it has no numbered list and no numbered headings. If each line is a step, say so with --format lines")
    );
    ensure_section_count(sections.len())?;

    let first_heading = blocks.iter().find(|block| block.kind == BlockKind::Heading(HeadingLevel::H1));
    let titles = [title, first_heading.map(|block| tidy(&block.text)).unwrap_or_default(), name_of(source.path)];
    let title = titles.into_iter().find(|title| !title.is_empty()).unwrap_or_default();
    for Section { heading, steps } in sections {
        let section = Some(tidy(heading)).filter(|heading| *heading != title).unwrap_or_default();
        let group = source.name();
        let id = source.unique_id(if section.is_empty() { group.clone() } else { format!("{group}/{section}") });
        let location = format!("the section {:?}", tidy(heading));
        let steps = budget::steps(steps, |blocks| step_of(source, blocks));
        source.emit(
            location,
            steps.map(|steps| Procedure { id, title: title.clone(), group, section, steps, ..Procedure::default() }),
        )?;
    }
    Ok(())
}

fn step_of(source: &mut Source, blocks: &[Block]) -> Result<Step> {
    let text = blocks
        .iter()
        .flat_map(|block| block.text.lines())
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .join("\n");
    let (headline, text) = text.split_once('\n').unwrap_or((&text, ""));
    let mut step = Step { headline: tidy(headline), text: text.into(), line: Some(blocks[0].line), ..Step::default() };
    for link in blocks.iter().flat_map(|block| &block.media) {
        let path = link.split(['?', '#']).next().unwrap_or_default();
        // These are icons and badges.
        if extension_of(path.as_ref()) == "svg" || link.starts_with("data:") {
            continue;
        }
        let url = match link.split_once("//") {
            Some(("", _)) => source.media.resolve(&format!("https:{link}"))?,
            Some((scheme, _)) if scheme.ends_with(':') => source.media.resolve(link)?,
            // A path that starts with "/" is relative to the imported folder, or to `--media`.
            _ => source.media.resolve(percent_decode_str(path).decode_utf8_lossy().trim_start_matches('/'))?,
        };
        let is_clip = MediaKind::of(path.as_ref()) == Some(MediaKind::Video);
        match if is_clip { &mut step.video } else { &mut step.image } {
            slot @ None => *slot = url,
            Some(_) => source.remark_on_several_images(),
        }
    }
    Ok(step)
}

/// The recursion is at most 6 deep, because headings are.
fn find_sections<'a>(blocks: &'a [Block], heading: &'a str, found: &mut Vec<Section<'a>>) {
    let level = |block: &Block| if let BlockKind::Heading(level) = block.kind { Some(level) } else { None };
    let top = blocks.iter().filter_map(level).min();
    let starts = blocks.iter().positions(|block| top.is_some() && level(block) == top).collect_vec();
    found.extend(
        lists_in(&blocks[..starts.first().copied().unwrap_or(blocks.len())]).map(|steps| Section { heading, steps }),
    );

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
                heading,
                steps: edges.tuple_windows().map(|(start, end)| &blocks[start..end]).collect(),
            });
            next += last + 1;
        } else {
            find_sections(&part[1..], &part[0].text, found);
            next += 1;
        }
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

/// The parser ends a list at unindented code or an image, so lists whose numbers continue are joined again.
fn lists_in(blocks: &[Block]) -> impl Iterator<Item = Vec<&[Block]>> {
    let mut lists = Vec::<Vec<usize>>::new();
    let mut last_number = 0;
    for (at, block) in blocks.iter().enumerate() {
        let BlockKind::Item { number, starts_its_list } = block.kind else { continue };
        // Some authors number every item 1. A new list is then recognized by the colon that introduces it.
        let is_announced = blocks[at.saturating_sub(1)].text.trim_end().ends_with(':')
            && lists.last().is_some_and(|list| list.len() > 1);
        let goes_on = !starts_its_list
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
        list.into_iter().chain([end]).tuple_windows().map(|(start, end)| &blocks[start..end]).collect()
    })
}

impl Block {
    fn is_a_numbered_heading(&self) -> bool {
        matches!(self.kind, BlockKind::Heading(_)) && StepMarker::at_start(self.text.trim()).is_some()
    }

    fn add_html(&mut self, source: &str) {
        let Ok(fragment) = html::parse(source) else { return };
        self.media.extend(
            fragment.select(selector!("img, video, source")).filter_map(|medium| medium.attr("src")).map(String::from),
        );
    }
}

impl Document {
    fn of(text: &str) -> Self {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_TASKLISTS
            | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
            | Options::ENABLE_HEADING_ATTRIBUTES;
        let mut title = String::new();
        let mut blocks = vec![Block::default()];
        let mut open = Vec::<Tag>::new();
        let mut items = 0;
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect_vec();
        let mut html_block = String::new();
        for (event, within) in Parser::new_ext(text, options).into_offset_iter() {
            let line = 1 + line_ends.partition_point(|&end| end < within.start);
            let kind = match (&event, &open[..]) {
                (Event::Start(Tag::Heading { level, .. }), []) => Some(BlockKind::Heading(*level)),
                (Event::Start(Tag::Item), [Tag::List(Some(first))]) => {
                    items += 1;
                    let written =
                        text[within].trim_start().split(['.', ')']).next().and_then(|number| number.parse().ok());
                    Some(BlockKind::Item { number: written.unwrap_or(*first), starts_its_list: items == 1 })
                }
                (Event::Start(Tag::List(Some(_))), []) => {
                    items = 0;
                    None
                }
                (Event::Start(_), []) => Some(BlockKind::Other),
                _ => None,
            };
            blocks.extend(kind.map(|kind| Block { kind, line, ..Block::default() }));
            let Some(block) = blocks.last_mut() else { break };
            match event {
                Event::Start(tag) => {
                    match &tag {
                        Tag::Image { dest_url, .. } => block.media.push(dest_url.to_string()),
                        Tag::Link { dest_url, .. } => {
                            block.is_an_entry |= block.text.trim().is_empty() && dest_url.starts_with('#')
                        }
                        Tag::Paragraph | Tag::Item | Tag::CodeBlock(_) | Tag::TableRow => block.text.push('\n'),
                        Tag::TableCell => block.text.push(' '),
                        _ => {}
                    }
                    open.push(tag);
                }
                Event::End(tag) => {
                    if tag == TagEnd::HtmlBlock {
                        block.add_html(&html_block);
                        block.text += &format!("\n{}\n", html::plain(&std::mem::take(&mut html_block)));
                    }
                    open.pop();
                }
                Event::Text(text) | Event::Code(text) => match open.last() {
                    Some(Tag::MetadataBlock(_)) => title.extend(title_in(&text)),
                    // An image's alt text is skipped, because it is often "step 3".
                    Some(Tag::Image { .. }) => {}
                    _ => block.text += &text,
                },
                Event::Html(source) => html_block += &source,
                Event::InlineHtml(source) if html::is_markup(&source) => block.add_html(&source),
                // This is a placeholder such as <your-name>, and not a tag.
                Event::InlineHtml(source) => block.text += &source,
                Event::SoftBreak | Event::HardBreak => block.text.push(' '),
                _ => {}
            }
        }
        blocks.iter_mut().filter(|block| block.kind == BlockKind::Other).for_each(take_for_an_item);
        Self { title, blocks }
    }
}

fn title_in(front_matter: &str) -> Option<&str> {
    front_matter
        .lines()
        .find_map(|line| line.strip_prefix("title:"))
        .map(|title| title.trim().trim_matches(['"', '\'']))
}

/// A paragraph such as "**Step 2:** Pour" is an item too.
fn take_for_an_item(block: &mut Block) {
    let is_a_caption =
        |mark: &StepMarker| ["figure", "fig", "table", "listing", "example", "note", "option"].contains(&&*mark.word);
    let first_line = block.text.strip_prefix('\n').and_then(|text| text.lines().next()).unwrap_or_default();
    if let Some(mark) = StepMarker::at_start(first_line).filter(|mark| mark.is_set_off && !is_a_caption(mark))
        && let StepCounter::Number(parts) = &mark.count
        && let [number] = parts[..]
    {
        block.kind = BlockKind::Item { number: number.into(), starts_its_list: true };
    }
}
