//! Rewrites the containers that documentation sites add to Markdown as CommonMark.
//!
//! A tab, an admonition or a component becomes a block quote, and a `<Step>` becomes an item of a numbered list. The
//! syntaxes are those of MkDocs, Docusaurus, MDX, Hugo and GitBook.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// This is the class of the heading that holds a container's label.
pub const LABEL: &str = "container-label";
/// Deeper containers stay as they are written.
const MAX_DEPTH: usize = 12;
const MAX_LINES_IN_A_TAG: usize = 20;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Each of these two matches a tag of MDX, Hugo or Liquid. The first group that takes part is its name.
static OPENING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let mdx = r#"<([A-Z][\w.]*|details|summary)(?:\s(?:"[^"]*"|\{[^}]*\}|[^>"{])*)?>"#;
    pattern(&format!(r"^(?:{mdx}|\{{\{{[<%]\s*([\w-]+).*?[>%]\}}\}}|\{{%-?\s*(\w+).*?%\}})"))
});
static CLOSING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)(?:</([A-Z][\w.]*|details|summary)>|\{\{[<%]\s*/([\w-]+)\s*[>%]\}\}|\{%-?\s*end(\w+)\s*-?%\})[ \t]*$")
});
static UNFINISHED_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*<[A-Z][\w.]*(?:\s[^>]*)?$"));
static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:\b(?:title|label|name|header|summary)=\{?|^\{\{.\s*[\w-]+\s+)(?:"([^"]*)"|'([^']*)')"#)
});
static INDENTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:(?:!!!|\?\?\?\+?)\s*\w[^"]*(?:"(.*)")?|===[+!]*\s+"(.*)")$"#));
static COLONS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^:{3,}\s*(?:\{[^}]*\}|[\w-]+\s*\[?([^\]]*))"));
static FENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:>\s*|[-*+]\s+|\d+[.)]\s+)*(?:(`{3,})[^`]*|(~{3,}).*)$"));
/// An entry of a table of contents is no item here.
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:>\s*)*\d{1,3}[.)]\s+(?:[^\[\s]|\[[^\]]*\](?:$|[^(]|\([^#]))"));

#[derive(Default)]
pub struct CommonMark {
    pub text: String,
    /// For each line of `text`, the line of the user's file, from 1.
    source_lines: Vec<usize>,
    /// The lines of the user's file that look like numbered items, outside fenced code.
    pub item_lines: Vec<usize>,
}

#[derive(PartialEq)]
enum ClosedBy {
    /// A line that is indented no further than the container's first.
    Dedent,
    Colons,
    Tag(String),
    /// A heading of this level or above, which starts the next step.
    Heading(usize),
}

struct Container {
    closed_by: ClosedBy,
    /// These two are in spaces: that of its first line, and that of its content, which is removed.
    indent: usize,
    content_indent: Option<usize>,
    /// This goes before its next line that is not blank.
    marker: String,
    steps_so_far: usize,
}

#[derive(Default)]
struct Rewriter {
    out: CommonMark,
    line_number: usize,
    open: Vec<Container>,
    /// The fence of the code that the line is in.
    fence: Option<String>,
    /// A tag that is never closed is a placeholder, and no container.
    closed_tags: HashSet<String>,
}

impl CommonMark {
    pub fn of(text: &str) -> Self {
        let closed_tags = CLOSING_TAG.captures_iter(text).map(|tag| first_group(&tag).to_lowercase()).collect();
        let mut rewriter = Rewriter { closed_tags, ..Rewriter::default() };
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let mut line = line.to_owned();
            for _ in 0..MAX_LINES_IN_A_TAG {
                let is_unfinished = rewriter.fence.is_none() && UNFINISHED_TAG.is_match(&line);
                let Some((_, more)) = is_unfinished.then(|| lines.next()).flatten() else { break };
                line = format!("{line} {}", more.trim());
            }
            rewriter.line_number = number;
            rewriter.add_line(&line);
        }
        rewriter.out
    }

    /// `index` counts the lines of `text` from 0.
    pub fn source_line(&self, index: usize) -> usize {
        self.source_lines.get(index).or(self.source_lines.last()).copied().unwrap_or(1)
    }
}

impl Rewriter {
    fn add_line(&mut self, line: &str) {
        let mut rest = line;
        let mut depth = 0;
        while let Some(container) = self.open.get_mut(depth).filter(|_| !rest.trim().is_empty()) {
            let is_closed = match container.closed_by {
                ClosedBy::Dedent => indent_of(rest) <= container.indent,
                ClosedBy::Heading(level) => heading_level(rest).is_some_and(|own| own <= level),
                ClosedBy::Colons | ClosedBy::Tag(_) => false,
            };
            if is_closed && self.fence.is_none() {
                self.close(depth);
            } else {
                rest = dedented(rest, *container.content_indent.get_or_insert(indent_of(rest)));
                depth += 1;
            }
        }
        match &self.fence {
            Some(fence) => {
                let content = rest.trim_start_matches(['>', ' ', '\t']).trim_end();
                let is_end = content.starts_with(fence) && content.trim_matches(['`', '~']).is_empty();
                self.fence.take_if(|_| is_end);
                self.write(rest);
            }
            None => self.add_outside_code(rest),
        }
    }

    /// `line` has lost the indentation of its containers.
    fn add_outside_code(&mut self, line: &str) {
        let mut indent = indent_of(line);
        let mut content = line.trim();
        while let Some(rest) = self.open_container(content, indent) {
            (content, indent) = (rest.trim_start(), 0);
        }
        let is_as_written = content.len() == line.trim().len();
        let mut closed = None;
        while let Some((rest, depth)) = self.closing_at_end_of(content) {
            (content, closed) = (rest.trim_end(), Some(depth));
        }
        self.fence = FENCE.captures(content).map(|fence| first_group(&fence).to_owned());
        let items = if content.starts_with("<ol") { 2 } else { usize::from(ITEM.is_match(content)) };
        self.out.item_lines.extend([self.line_number].repeat(items));
        match closed {
            None if is_as_written => self.write(line),
            _ if content.is_empty() => {}
            _ => self.write(&format!("{:indent$}{content}", "")),
        }
        closed.into_iter().for_each(|depth| self.close(depth));
    }

    /// Returns what follows the opening of a container on its line, or `None` if it opens none.
    fn open_container<'a>(&mut self, content: &'a str, indent: usize) -> Option<&'a str> {
        let is_in_steps = self.open.last().is_some_and(|outer| is_steps(&outer.closed_by));
        let (closed_by, label, rest) = if self.open.len() >= MAX_DEPTH {
            return None;
        } else if let Some(found) = INDENTED.captures(content) {
            (ClosedBy::Dedent, first_group(&found), "")
        } else if let Some(found) = COLONS.captures(content) {
            (ClosedBy::Colons, first_group(&found), "")
        } else if let Some(level) = heading_level(content).filter(|_| is_in_steps) {
            (ClosedBy::Heading(level), content[level..].trim(), "")
        } else {
            let tag = OPENING_TAG.captures(content).filter(|tag| !tag[0].ends_with("/>"))?;
            let name = self.closed_tags.get(&first_group(&tag).to_lowercase())?.clone();
            let (written, rest) = content.split_at(tag[0].len());
            if name == "summary" {
                let (label, rest) = rest.split_once("</summary>")?;
                self.write_label(label);
                return Some(rest);
            }
            (ClosedBy::Tag(name), TITLE.captures(written).map_or("", |title| first_group(&title)), rest)
        };

        self.write("");
        let is_step = matches!(&closed_by, ClosedBy::Heading(_)) || closed_by == ClosedBy::Tag("step".into());
        let marker = match self.open.last_mut() {
            _ if is_steps(&closed_by) => String::new(),
            Some(outer) if is_step => {
                outer.steps_so_far += 1;
                format!("{}. ", outer.steps_so_far)
            }
            None if is_step => "1. ".into(),
            _ => "> ".into(),
        };
        let marker = format!("{:indent$}{marker}", "");
        self.open.push(Container { closed_by, indent, content_indent: None, marker, steps_so_far: 0 });
        self.write_label(label);
        Some(rest)
    }

    /// Returns what precedes the closing of a container, and that container's depth.
    fn closing_at_end_of<'a>(&self, content: &'a str) -> Option<(&'a str, usize)> {
        let (closed_by, rest) = if content.starts_with(":::") && content.trim_matches(':').is_empty() {
            (ClosedBy::Colons, "")
        } else {
            // No tag is longer than this, and a search of the whole line for each tag would be quadratic.
            let tail = content.floor_char_boundary(content.len().saturating_sub(100));
            let tag = CLOSING_TAG.captures_at(content, tail).filter(|_| !self.open.is_empty())?;
            (ClosedBy::Tag(first_group(&tag).to_lowercase()), &content[..tag.get_match().start()])
        };
        Some((rest, self.open.iter().rposition(|container| container.closed_by == closed_by)?))
    }

    fn close(&mut self, depth: usize) {
        self.open.truncate(depth);
        self.write("");
    }

    fn write_label(&mut self, label: &str) {
        if !label.trim().is_empty() {
            self.write(&format!("###### {label} {{.{LABEL}}}"));
            self.write("");
        }
    }

    fn write(&mut self, line: &str) {
        for container in &mut self.open {
            let is_item_marker = container.marker.ends_with(". ");
            if is_item_marker && line.trim().is_empty() {
                break;
            }
            self.out.text += &container.marker;
            if is_item_marker {
                container.marker = " ".repeat(container.marker.len());
            }
        }
        self.out.text += line;
        self.out.text.push('\n');
        self.out.source_lines.push(self.line_number);
    }
}

/// Whether it is the container around steps, which leaves no trace of its own.
fn is_steps(closed_by: &ClosedBy) -> bool {
    matches!(closed_by, ClosedBy::Tag(name) if ["steps", "stepper"].contains(&name.as_str()))
}

fn first_group<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |group| group.as_str())
}

fn heading_level(line: &str) -> Option<usize> {
    let (marks, _) = line.trim_start().split_once(' ')?;
    ((1..=6).contains(&marks.len()) && marks.bytes().all(|mark| mark == b'#')).then_some(marks.len())
}

fn width_of(blank: u8) -> Option<usize> {
    match blank {
        b' ' => Some(1),
        b'\t' => Some(4),
        _ => None,
    }
}

/// In spaces. Indentation beyond this limit would only be copied to every line of a container.
fn indent_of(line: &str) -> usize {
    line.bytes().map_while(width_of).sum::<usize>().min(32)
}

fn dedented(line: &str, mut spaces: usize) -> &str {
    let is_removed = |width: &usize| spaces.checked_sub(*width).inspect(|&left| spaces = left).is_some();
    &line[line.bytes().map_while(width_of).take_while(is_removed).count()..]
}
