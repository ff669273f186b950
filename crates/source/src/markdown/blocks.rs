//! Parses CommonMark into its top-level blocks, and those of each block quote and bullet.

use std::sync::LazyLock;

use hvo_core::procedure::{StepCounter, StepMarker};
use itertools::Itertools;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::containers::{CommonMark, LABEL};
use crate::html::{self, selector};

/// A list in more containers than this is only text.
const MAX_CONTAINERS: usize = 6;
/// This marks the end of an image or a link in a block's text, until the attributes after it are removed.
const OBJECT: char = '\u{fffc}';

#[derive(Clone, Copy, Default, PartialEq)]
pub enum BlockKind {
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
pub struct Block {
    pub kind: BlockKind,
    /// These two are lines of the user's file, from 1.
    pub line: usize,
    pub last_line: usize,
    /// The text has one line for each paragraph, and code keeps its own lines.
    pub text: String,
    pub media: Vec<String>,
    /// Whether it starts with a link within the page, as an entry of a table of contents does.
    pub is_an_entry: bool,
    /// The blocks of a block quote, or of each item of a list of bullets.
    pub containers: Vec<Vec<Block>>,
}

pub struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
}

/// The document, or a container in it, while it is being parsed.
struct Scope {
    /// The number of tags that are open around its blocks.
    depth: usize,
    blocks: Vec<Block>,
    items_in_list: usize,
}

impl Document {
    pub fn of(markdown: &CommonMark) -> Self {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_TASKLISTS
            | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
            | Options::ENABLE_HEADING_ATTRIBUTES;
        let text = &markdown.text;
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect_vec();
        let line_at = |offset: usize| markdown.source_line(line_ends.partition_point(|&end| end < offset));
        let mut title = String::new();
        let mut scopes = vec![Scope::new(0)];
        let mut open = Vec::<Tag>::new();
        let mut html_block = String::new();
        for (event, within) in Parser::new_ext(text, options).into_offset_iter() {
            let is_over = |scope: &mut Scope| matches!(event, Event::End(_)) && scope.depth == open.len();
            if let Some((ended, outer)) = scopes.pop_if(is_over).zip(scopes.last_mut()) {
                outer.block().containers.push(ended.finish());
            }
            match &event {
                Event::Text(front_matter) if matches!(open.last(), Some(Tag::MetadataBlock(_))) => {
                    title.extend(title_in(front_matter));
                    continue;
                }
                Event::Html(source) => html_block += source,
                _ => {}
            }
            let html_block =
                if event == Event::End(TagEnd::HtmlBlock) { std::mem::take(&mut html_block) } else { String::new() };
            for scope in &mut scopes {
                if let Some(kind) = scope.kind_started_by(&event, &open[scope.depth..], &text[within.clone()]) {
                    let last_line = line_at(within.start + text[within.clone()].trim_end().len());
                    scope.blocks.push(Block { kind, line: line_at(within.start), last_line, ..Block::default() });
                }
                scope.block().add(&event, open.last(), &html_block);
            }
            match event {
                Event::Start(tag) => {
                    let around = &open[scopes.last().map_or(0, |scope| scope.depth)..];
                    let is_container =
                        matches!((&tag, around), (Tag::BlockQuote(_), []) | (Tag::Item, [Tag::List(None)]));
                    open.push(tag);
                    scopes.extend((is_container && scopes.len() <= MAX_CONTAINERS).then(|| Scope::new(open.len())));
                }
                Event::End(_) => drop(open.pop()),
                _ => {}
            }
        }
        Self { title, blocks: scopes.swap_remove(0).finish() }
    }
}

impl Scope {
    fn new(depth: usize) -> Self {
        Self { depth, blocks: vec![Block::default()], items_in_list: 0 }
    }

    fn block(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("a scope starts with a block")
    }

    /// `open` has the tags within this scope, and `source` is the event's Markdown.
    fn kind_started_by(&mut self, event: &Event, open: &[Tag], source: &str) -> Option<BlockKind> {
        let Event::Start(tag) = event else { return None };
        match (tag, open) {
            (Tag::Heading { classes, .. }, []) if classes.iter().any(|class| &**class == LABEL) => None,
            (Tag::Heading { level, .. }, []) => Some(BlockKind::Heading(*level)),
            (Tag::Item, [Tag::List(Some(first))]) => {
                self.items_in_list += 1;
                let written = source.trim_start().split(['.', ')']).next().and_then(|number| number.parse().ok());
                Some(BlockKind::Item { number: written.unwrap_or(*first), starts_its_list: self.items_in_list == 1 })
            }
            (Tag::List(Some(_)), []) => {
                self.items_in_list = 0;
                None
            }
            (Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. }, _) | (_, [_, ..]) => None,
            (_, []) => Some(BlockKind::Other),
        }
    }

    fn finish(mut self) -> Vec<Block> {
        static ATTRIBUTES: LazyLock<Regex> = LazyLock::new(|| {
            let after_object = format!(r"{OBJECT}(?:\{{:?\s*(?:[.#]\w|[\w-]+=)[^{{}}]*\}})?");
            Regex::new(&format!(r"{after_object}|\[([^\[\]]*)\]\{{\.[\w-]+\}}")).expect("the pattern is valid")
        });
        for block in &mut self.blocks {
            // Pandoc and MkDocs put attributes, such as {width="1in"}, after an image, a link or a span in brackets.
            if block.text.contains([OBJECT, '{']) {
                block.text = ATTRIBUTES.replace_all(&block.text, "$1").into_owned();
            }
            if block.kind == BlockKind::Other {
                take_for_an_item(block);
            }
        }
        self.blocks
    }
}

impl Block {
    pub fn is_a_numbered_heading(&self) -> bool {
        matches!(self.kind, BlockKind::Heading(_)) && StepMarker::at_start(self.text.trim()).is_some()
    }

    pub fn is_only_media(&self) -> bool {
        !self.media.is_empty() && self.text.trim().is_empty()
    }

    /// `html_block` is empty, unless the event ends one.
    fn add(&mut self, event: &Event, innermost: Option<&Tag>, html_block: &str) {
        match event {
            Event::Start(Tag::Image { dest_url, .. }) => self.media.push(dest_url.to_string()),
            Event::Start(Tag::Link { dest_url, .. }) => {
                self.is_an_entry |= self.text.trim().is_empty() && dest_url.starts_with('#');
            }
            Event::Start(Tag::Paragraph | Tag::Heading { .. } | Tag::Item | Tag::CodeBlock(_) | Tag::TableRow) => {
                self.text.push('\n');
            }
            Event::Start(Tag::TableCell) | Event::SoftBreak | Event::HardBreak => self.text.push(' '),
            Event::End(TagEnd::Image | TagEnd::Link) => self.text.push(OBJECT),
            Event::End(TagEnd::HtmlBlock) => {
                self.add_media_in(html_block);
                self.text += &format!("\n{}\n", html::plain(html_block));
            }
            // An image's alt text is skipped, because it is often "step 3".
            Event::Text(_) | Event::Code(_) if matches!(innermost, Some(Tag::Image { .. })) => {}
            Event::InlineHtml(source) if html::is_markup(source) => self.add_media_in(source),
            // What looks like HTML here is a placeholder, such as <your-name>.
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => self.text += text,
            _ => {}
        }
    }

    fn add_media_in(&mut self, source: &str) {
        let Ok(fragment) = html::parse(source) else { return };
        self.media.extend(
            fragment.select(selector!("img, video, source")).filter_map(|medium| medium.attr("src")).map(String::from),
        );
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
