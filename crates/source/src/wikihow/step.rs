//! One step of a wikiHow article: its headline, description, image and clip.

use anyhow::{Result, bail};
use hvo_core::procedure::Step;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use scraper::{ElementRef, Html};
use serde::Deserialize;
use url::Url;

use crate::html::{has_class, join, pieces, selector, text_of};
use crate::page::web_link;

/// Classes within a step whose text is not the step's: references, adverts, tip boxes, captions and polls.
const NOT_STEP_TEXT: [&str; 12] = [
    "reference",
    "ts_popup",
    "wh_ad_inner",
    "al_method",
    "image_details",
    "step_num",
    "scrolltomarker",
    "green_box",
    "green_tips_box_inline",
    "video-player",
    "largeimage",
    "dynamic_poll_link",
];

/// A clip's `data-src` is a raw path, so these characters must be percent-encoded.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Links<'a> {
    pub base: Option<&'a Url>,
    pub video_root: Option<Url>,
}

/// `None` for an item with nothing in it, or that holds only an advert.
pub fn read(item: ElementRef, links: &Links) -> Result<Option<Step>> {
    let Some(body) = item.select(selector!("div.step")).next() else { return Ok(None) };
    let (headline, text) = split_headline(body);
    // Images and clips inside the text belong to its bullets, or are icons.
    let frames = || {
        item.child_elements().filter(|child| has_class(child.value(), "mwimg") && !has_class(child.value(), "techicon"))
    };
    let step_clip = selector!("video.m-video[data-src]:not([data-summary]):not(.m-video-summary)");
    // A frame with a player is preferred, because an image's frame may carry a second copy of a clip.
    let players = || frames().filter(|frame| frame.select(selector!(".video-player")).next().is_some());
    let clip = players().chain(frames()).find_map(|frame| frame.select(step_clip).next()?.attr("data-src"));
    let framed_image = frames().find_map(|frame| {
        Some((frame, frame.select(selector!("img:not(.m-video-wm-img):not(.video-player img)")).next()?))
    });
    let details = framed_image.and_then(|(frame, _)| details_of(frame)).unwrap_or_default();

    let choices = framed_image.map(|(_, image)| image_links(image, &details)).unwrap_or_default();
    let image = choices.iter().find_map(|link| web_link(links.base, link));
    let video = clip.and_then(|file| clip_url(links.video_root.as_ref().map_or("", Url::as_str), file));
    if links.base.is_none() && (image.is_none() != choices.is_empty() || video.is_none() != clip.is_none()) {
        bail!("its media have relative URLs, and the page does not state its own: give that with --url");
    }
    let step = Step { headline, text, image, image_licence: plain_text(&details.licensing), video, ..Step::default() };
    Ok((step.has_text() || step.media().next().is_some()).then_some(step))
}

/// The headline is the bold text that opens the step. Links, keys and buttons may break it into several `b.whb`.
fn split_headline(body: ElementRef) -> (String, String) {
    let pieces = pieces(body, |element| element.value().classes().any(|class| NOT_STEP_TEXT.contains(&class)));
    let is_bold = |node: ego_tree::NodeRef<scraper::Node>| {
        let mut wrappers = node.ancestors().take_while(|above| above.id() != body.id()).filter_map(ElementRef::wrap);
        let is_bullet = wrappers.clone().any(|wrapper| wrapper.value().name() == "li");
        !is_bullet && wrappers.any(|wrapper| wrapper.value().name() == "b")
    };
    let opening =
        pieces.iter().position(|&(node, text)| !text.trim().is_empty() && !is_bold(node)).unwrap_or(pieces.len());
    // Bold that merely follows the headline, such as a stressed first word of the description, is not part of it.
    let in_headline = |node: ego_tree::NodeRef<scraper::Node>| {
        let outermost_bold = node.ancestors().take_while(|above| above.id() != body.id()).filter_map(ElementRef::wrap);
        outermost_bold
            .filter(|wrapper| wrapper.value().name() == "b")
            .last()
            .is_some_and(|bold| has_class(bold.value(), "whb") || bold.select(selector!("b.whb")).next().is_some())
    };
    let end = pieces[..opening].iter().rposition(|&(node, _)| in_headline(node)).map_or(opening, |last| last + 1);
    (join(&pieces[..end]), join(&pieces[end..]))
}

/// The video root and `data-src` are concatenated: joining them as URLs would drop the root's path.
pub fn clip_url(root: &str, file: &str) -> Option<Url> {
    let path = utf8_percent_encode(file.trim_start_matches('/'), ENCODED);
    web_link(None, file).or_else(|| web_link(None, &format!("{}/{path}", root.trim_end_matches('/'))))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    big_url: String,
    licensing: String,
}

fn details_of(frame: ElementRef) -> Option<Details> {
    serde_json::from_str(&frame.select(selector!(".image_details")).next()?.text().collect::<String>()).ok()
}

/// Returns the image's URLs, the largest first.
fn image_links<'a>(image: ElementRef<'a>, details: &'a Details) -> Vec<&'a str> {
    let attribute = |name| image.attr(name);
    let links = [attribute("data-srclarge"), Some(&*details.big_url), attribute("data-src"), attribute("src")];
    links.into_iter().flatten().filter(|link| !link.is_empty()).collect()
}

fn plain_text(markup: &str) -> String {
    /// A licence notice is a paragraph; anything longer is not one.
    const MAX_NOTICE_BYTES: usize = 4 << 10;
    if markup.is_empty() || markup.len() > MAX_NOTICE_BYTES {
        return String::new();
    }
    let notice = Html::parse_fragment(markup);
    let link = notice.select(selector!("a[href*='/licenses/']")).find_map(|link| link.attr("href"));
    link.map_or_else(|| text_of(notice.root_element()), str::to_owned)
}
