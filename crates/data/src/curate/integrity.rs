//! The paper's first filter, which checks that a step has text and the readable media that its dataset requires.

use std::borrow::Cow;

use hvo_core::procedure::{Procedure, without_secrets};
use hvo_core::workspace::digest::Digest;
use hvo_media::{ImageSource, MediaPart, Sampled, Span};
use url::Url;

use super::{DatasetSettings, KeptStep, Reason, Rejection, Requirement};

/// What is known of a media file so far. It has a `digest` once it is fetched, and `sampled` once it is decoded.
#[derive(Clone, Copy, Default)]
pub struct MediaInfo<'a> {
    pub digest: Option<Digest>,
    pub sampled: Option<&'a Sampled>,
}

pub type LookUp<'a, 'f> = dyn Fn(&Url, MediaPart) -> Result<MediaInfo<'a>, MissingMedia<'a>> + 'f;

pub enum MissingMedia<'a> {
    Unavailable,
    Unreadable(&'a str),
}

#[derive(Clone, Copy)]
pub struct Medium<'a> {
    pub url: &'a Url,
    pub part: MediaPart,
    pub info: MediaInfo<'a>,
}

pub fn check<'a>(
    procedure: &'a Procedure,
    position: usize,
    [headline, text]: [Cow<'a, str>; 2],
    dataset: &DatasetSettings,
    choice: ImageSource,
    look_up: &LookUp<'a, '_>,
) -> Result<KeptStep<'a>, Rejection> {
    let step = &procedure.steps[position];
    Reason::MissingText.unless(!(dataset.filters.require_text && headline.is_empty() && text.is_empty()), || {
        "it has no text".into()
    })?;

    let medium =
        |url: &'a Url, part| match look_up(url, part) {
            Ok(info) => Ok(Medium { url, part, info }),
            Err(MissingMedia::Unreadable(cause)) => {
                Err(Reason::UnreadableMedia.because(format!("{}: {cause}", shown(url))))
            }
            Err(MissingMedia::Unavailable) if url.scheme() == "file" => Err(Reason::UnavailableMedia
                .because(format!("{} was not there to read; import again once it is", shown(url)))),
            Err(MissingMedia::Unavailable) => Err(Reason::UnavailableMedia
                .because(format!("{} is not downloaded; see `hvo status`, and run `hvo crawl`", shown(url)))),
        };
    let clip = step.video.as_ref().map(|url| medium(url, MediaPart::Clip(span_of(procedure, position)?)));
    let own =
        step.image.as_ref().filter(|_| choice != ImageSource::MiddleFrame).map(|url| medium(url, MediaPart::Picture));
    let good = |medium: &Option<Result<Medium<'a>, Rejection>>| medium.as_ref()?.as_ref().ok().copied();
    let frame = clip.clone().filter(|_| choice != ImageSource::OwnOnly);
    let kept = KeptStep { position, headline, text, image: good(&own).or(good(&frame)), clip: good(&clip) };

    match dataset.require {
        Requirement::Video => drop(clip.unwrap_or_else(|| Err(Reason::MissingVideo.because("it has no clip")))?),
        Requirement::Image if kept.image.is_none() => {
            let detail = match choice {
                ImageSource::Own => "it has no image or clip",
                ImageSource::OwnOnly => "it has no image",
                ImageSource::MiddleFrame => "it has no clip to take a frame from",
            };
            own.or(frame).unwrap_or_else(|| Err(Reason::MissingImage.because(detail)))?;
        }
        Requirement::Image | Requirement::Text => {}
    }
    Ok(kept)
}

/// Lists every image and clip that a dataset could sample from the procedure.
pub fn parts_of(procedure: &Procedure) -> impl Iterator<Item = (&Url, MediaPart)> {
    procedure.steps.iter().enumerate().flat_map(|(position, step)| {
        let clip = step.video.as_ref().zip(span_of(procedure, position).ok().map(MediaPart::Clip));
        step.image.iter().map(|url| (url, MediaPart::Picture)).chain(clip)
    })
}

/// Returns a step's span. Without an end time, it ends at the next step's start or at the end of the video.
pub(super) fn span_of(procedure: &Procedure, position: usize) -> Result<Span, Rejection> {
    let step = &procedure.steps[position];
    let sharing = || procedure.steps.iter().filter(|other| other.video == step.video);
    Reason::Untimed.unless(step.start.is_some() || sharing().count() == 1, || {
        "it shares a video with another step, and has no start".into()
    })?;
    let next_start =
        || sharing().filter_map(|other| other.start).filter(|&start| Some(start) > step.start).min_by(f64::total_cmp);
    Ok(Span::from_seconds(step.start, step.end.or_else(next_start)))
}

/// Returns the URL for a message. A local file is shown by its name alone, since datasets hold no local paths.
pub(super) fn shown(url: &Url) -> String {
    let name = url
        .to_file_path()
        .ok()
        .filter(|_| url.scheme() == "file")
        .and_then(|path| Some(path.file_name()?.display().to_string()));
    without_secrets(&name.unwrap_or_else(|| url.to_string())).into_owned()
}
