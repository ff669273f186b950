//! Markdown: a procedure for each numbered list, and for each run of numbered headings.

mod blocks;
mod containers;
mod sections;

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hvo_core::procedure::{Procedure, Step, tidy};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use pulldown_cmark::HeadingLevel;
use regex::{Captures, Regex};
use url::Url;

use self::blocks::{Block, BlockKind, Document};
use self::containers::CommonMark;
use self::sections::{Section, sections_in};
use super::budget::{self, ensure_section_count};
use super::names::{MediaKind, extension_of, name_of};
use super::text::read_text;
use super::{NoList, Source};

/// The parser's tree can take a hundred times the memory of the text.
const MAX_BYTES: usize = 1 << 20;

/// An image in a `data:` URL, as Google Docs exports it.
struct EmbeddedImage {
    extension: String,
    base64: String,
}

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "Markdown";
    let text = read_text(source.path)?.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let (text, images) = without_embedded_images(&text);
    ensure!(text.len() <= MAX_BYTES, "it is over the limit of 1 MB for Markdown");
    let markdown = CommonMark::of(&text);
    let Document { title, blocks } = Document::of(&markdown);
    let sections = sections_in(&blocks);
    ensure_section_count(sections.len())?;
    if let Some(line) = first_unread_list(&markdown, &sections) {
        let remark = format!(
            "the numbered list at line {line} is no procedure, since it is in HTML, in indented code or in single items"
        );
        if sections.is_empty() {
            bail!(NoList(remark));
        }
        source.remark(remark);
    }
    ensure!(
        !sections.is_empty(),
        NoList(
            "it has no numbered list and no numbered headings. If each line is a step, say so with --format lines"
                .into()
        )
    );

    let first_heading = blocks.iter().find(|block| block.kind == BlockKind::Heading(HeadingLevel::H1));
    let titles = [title, first_heading.map(|block| tidy(&block.text)).unwrap_or_default(), name_of(source.path)];
    let title = titles.into_iter().find(|title| !title.is_empty()).unwrap_or_default();
    for Section { labels, steps } in sections {
        let section =
            labels.iter().map(|label| tidy(label)).filter(|label| !label.is_empty() && *label != title).join(": ");
        let group = source.name();
        let id = source.unique_id(if section.is_empty() { group.clone() } else { format!("{group}/{section}") });
        let location = format!("the section {:?}", if section.is_empty() { &title } else { &section });
        let steps = budget::steps(steps, |blocks| step_of(source, blocks, &images));
        source.emit(
            location,
            steps.map(|steps| Procedure { id, title: title.clone(), group, section, steps, ..Procedure::default() }),
        )?;
    }
    Ok(())
}

/// Replaces each image's URL by `data:` and its index, so that images do not count towards the limit on text.
fn without_embedded_images(text: &str) -> (String, Vec<EmbeddedImage>) {
    static DATA_URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"data:image/(png|jpe?g|gif|webp|bmp);base64,([A-Za-z0-9+/=]+)").expect("the pattern is valid")
    });
    let mut images = Vec::new();
    let text = DATA_URL.replace_all(text, |found: &Captures| {
        images.push(EmbeddedImage { extension: found[1].into(), base64: found[2].into() });
        format!("data:{}", images.len() - 1)
    });
    (text.into_owned(), images)
}

/// Returns the line of the first of two items in a row that are in no step.
fn first_unread_list(markdown: &CommonMark, sections: &[Section]) -> Option<usize> {
    let lines_of =
        |section: &Section| Some(section.steps.first()?.first()?.line..=section.steps.last()?.last()?.last_line);
    let read = sections.iter().filter_map(lines_of).collect_vec();
    let is_unread = |line: &usize| !read.iter().any(|lines| lines.contains(line));
    markdown.item_lines.windows(2).find(|pair| pair.iter().all(is_unread)).map(|pair| pair[0])
}

fn step_of(source: &mut Source, blocks: &[Block], images: &[EmbeddedImage]) -> Result<Step> {
    let text = blocks
        .iter()
        .flat_map(|block| block.text.lines())
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .join("\n");
    let (headline, text) = text.split_once('\n').unwrap_or((&text, ""));
    let mut step = Step { headline: tidy(headline), text: text.into(), line: Some(blocks[0].line), ..Step::default() };
    for link in blocks.iter().flat_map(|block| &block.media) {
        let Some(url) = url_of(source, link, images)? else { continue };
        let is_clip = MediaKind::of(url.path().as_ref()) == Some(MediaKind::Video);
        match if is_clip { &mut step.video } else { &mut step.image } {
            slot @ None => *slot = Some(url),
            Some(_) => source.remark_on_several_images(),
        }
    }
    Ok(step)
}

/// Returns `None` for SVG, which is used for icons and badges.
fn url_of(source: &mut Source, link: &str, images: &[EmbeddedImage]) -> Result<Option<Url>> {
    if let Some(index) = link.strip_prefix("data:") {
        let Some(image) = index.parse().ok().and_then(|index: usize| images.get(index)) else { return Ok(None) };
        let bytes = BASE64_STANDARD.decode(&image.base64).context("an embedded image is damaged")?;
        let file = source.unpack(&bytes, &image.extension)?;
        return source.media.locate(&file).map(Some);
    }
    let path = link.split(['?', '#']).next().unwrap_or_default();
    match link.split_once("//") {
        _ if extension_of(path.as_ref()) == "svg" => Ok(None),
        Some(("", _)) => source.media.resolve(&format!("https:{link}")),
        Some((scheme, _)) if scheme.ends_with(':') => source.media.resolve(link),
        // A path that starts with "/" is relative to the imported folder, or to `--media`.
        _ => source.media.resolve(percent_decode_str(path).decode_utf8_lossy().trim_start_matches('/')),
    }
}

#[cfg(test)]
mod tests;
