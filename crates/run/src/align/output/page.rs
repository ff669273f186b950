//! One file that shows each video with its steps on its timeline, and lets the reader correct them.
//!
//! The script fills in all that depends on a span, since the reader can change it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use hvo_core::console::printable;
use hvo_core::procedure::{Cue, Step, full_text, url_without_secrets};
use hvo_source::{PAGE_GENERATOR, path_from};
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use url::Url;

use super::line_of;
use crate::align::Aligned;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn of(all: &[Aligned], folder: &Path) -> Result<String> {
    let sections: Vec<Markup> = (1..).zip(all).map(|(number, one)| section(number, one, folder)).try_collect()?;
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
                @for section in sections { (section) }
                script { (PreEscaped(include_str!("spans.js"))) (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    Ok(page.into_string())
}

fn section(number: usize, one: &Aligned, folder: &Path) -> Result<Markup> {
    let steps = &one.procedure.steps;
    let video = one.procedure.recording.video.as_ref();
    let made = if one.is_proposed { "proposed these steps" } else { "placed these steps" };
    // A remote video is not requested until the reader plays it.
    let preload = if video.is_some_and(|url| url.scheme() == "file") { "metadata" } else { "none" };
    let shown = |cue: &Cue| Cue { text: printable(&cue.text), ..*cue };
    let speech = serde_json::to_string(&one.procedure.recording.speech.iter().map(shown).collect_vec())?;
    let prefix = if number == 1 { String::new() } else { format!("video-{number}-") };
    Ok(html! {
        section data-record=(line_of(&one.procedure, folder)?) data-speech=(speech) {
            header {
                h1 { (printable(&one.procedure.name())) }
                p.note {
                    "A model has " (made) " from the narration. The percentage is its estimate that a span is right, "
                    "and a step below 50% is marked as unsure." @if video.is_some() { " Click a step to play it." }
                }
            }
            .player {
                @if let Some(video) = video {
                    video controls preload=(preload) src=(link_to(video, folder)) {}
                    p.unplayable hidden { "The video has moved, or this browser cannot play its format." }
                }
                .timeline {
                    @for number in 1..=steps.len() { button tabindex="-1" aria-label={ "Play step " (number) } { (number) } }
                    .playhead {}
                }
            }
            div {
                ol { @for (number, step) in (1..).zip(steps) { li id={ (prefix) "step-" (number) } { (entry(step, video.is_some())) } } }
                button.save { "Save the record" }
                p.note { "Save it when you have checked every step. It is marked as timed by a person. Put it beside the video, and give it to " code { "hvo import" } "." }
            }
        }
    })
}

fn entry(step: &Step, has_video: bool) -> Markup {
    html! {
        button.play { (printable(&full_text(&step.headline, &step.text))) small.status {} }
        details {
            summary { "Edit the span" }
            @for (edge, label) in [("start", "Start"), ("end", "End")] {
                .edge data-edge=(edge) {
                    label { (label) input type="range" step="0.1"; }
                    button hidden[!has_video] { (label) " at the playhead" }
                }
            }
            label { input type="checkbox"; " Not shown in the video" }
            button.undo { "Undo" }
        }
        // The narration comes last, since its height changes while a slider is dragged.
        blockquote {}
    }
}

/// A local video gets a relative link, so that it can be moved together with the page.
fn link_to(video: &Url, folder: &Path) -> String {
    let encoded = |part: &std::ffi::OsStr| percent_encode(part.as_bytes(), ENCODED).to_string();
    path_from(folder, video)
        .map_or_else(|| url_without_secrets(video).into(), |path| path.iter().map(encoded).join("/"))
}
