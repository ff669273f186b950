//! One file that shows each video with its steps on its timeline.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hvo_core::console::{clock, printable};
use hvo_core::procedure::{Step, full_text, url_without_secrets};
use hvo_source::{PAGE_GENERATOR, path_from};
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use url::Url;

use crate::align::Aligned;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn of(all: &[Aligned], folder: &Path) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content=(PAGE_GENERATOR);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (all.iter().take(3).map(|one| one.procedure.name()).join(", ")) }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                @for one in all { (section(one, folder)) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

fn section(one: &Aligned, folder: &Path) -> Markup {
    let steps = &one.procedure.steps;
    let video = one.procedure.recording.video.as_ref();
    let made = if one.is_proposed { "proposed these steps" } else { "placed these steps" };
    // A remote video is not requested until the reader plays it.
    let preload = if video.is_some_and(|url| url.scheme() == "file") { "metadata" } else { "none" };
    let percent = |seconds: f64| 100.0 * seconds / one.duration();
    html! {
        section data-duration=(one.duration()) {
            h1 { (printable(&one.procedure.name())) }
            .player {
                @if let Some(video) = video {
                    video controls preload=(preload) src=(link_to(video, folder)) {}
                    p.unplayable hidden { "The video has moved, or this browser cannot play its format." }
                }
                .timeline {
                    @for (number, step) in (1..).zip(steps) {
                        @if let Some((start, end)) = step.start.zip(step.end) {
                            button data-start=(start) data-end=(end) aria-label={ "Play step " (number) }
                                style=(format!("left: {:.2}%; width: {:.2}%", percent(start), percent(end - start))) { (number) }
                        }
                    }
                    .playhead {}
                }
                p.note { "A model has " (made) " from the narration." @if video.is_some() { " Click one to play it." } }
            }
            ol { @for step in steps { li { (entry(step)) } } }
        }
    }
}

fn entry(step: &Step) -> Markup {
    let text = printable(&full_text(&step.headline, &step.text));
    html! {
        @if let Some((start, end)) = step.start.zip(step.end) {
            button data-start=(start) data-end=(end) {
                (text)
                small { (clock(start)) " to " (clock(end)) ", " (format!("{:.0}%", 100.0 * step.confidence.unwrap_or(0.0))) " sure" }
            }
        } @else {
            .absent { (text) small { "Not found" } }
        }
    }
}

/// A local video gets a relative link, so that it can be moved together with the page.
fn link_to(video: &Url, folder: &Path) -> String {
    let encoded = |part: &std::ffi::OsStr| percent_encode(part.as_bytes(), ENCODED).to_string();
    path_from(folder, video)
        .map_or_else(|| url_without_secrets(video).into(), |path| path.iter().map(encoded).join("/"))
}
