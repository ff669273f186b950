//! Prints a procedure as it was parsed, so that a mistake is seen before anything is trained on it.

use hvo_core::console::{clock, printable, table};
use hvo_core::procedure::{Procedure, Step, full_text, shortened};
use percent_encoding::percent_decode_str;
use url::Url;

/// A step's text and a file's name are shortened to these lengths.
const TEXT_CHARS: usize = 60;
const NAME_CHARS: usize = 48;

pub fn of(procedure: &Procedure) -> String {
    let row = |(number, step): (usize, &Step)| {
        let text = shortened(&full_text(&step.headline, &step.text), TEXT_CHARS);
        let media: Vec<String> = step.media().map(name_of).collect();
        [number.to_string(), text, media.join(", "), span_of(step)].map(|cell| printable(&cell))
    };
    let steps = table(4, (1..).zip(&procedure.steps).map(row));
    format!("The first procedure is {:?}:\n\n{steps}", shortened(&procedure.name(), TEXT_CHARS))
}

fn name_of(medium: &Url) -> String {
    let name = medium.path_segments().and_then(|mut segments| segments.next_back()).unwrap_or_default();
    let name = shortened(&percent_decode_str(name).decode_utf8_lossy(), NAME_CHARS);
    match medium.host_str() {
        Some(host) => format!("{name} at {host}"),
        None if medium.to_file_path().is_ok_and(|file| file.exists()) => name,
        None => format!("{name} (not found)"),
    }
}

fn span_of(step: &Step) -> String {
    match (step.start, step.end) {
        (None, None) => String::new(),
        (Some(start), None) => format!("from {}", clock(start)),
        (start, Some(end)) => format!("{} to {}", clock(start.unwrap_or(0.0)), clock(end)),
    }
}
