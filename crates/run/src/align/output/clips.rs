//! Cuts a video file for each step.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use hvo_core::procedure::{Step, full_text};
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::output::{InputFiles, Output};
use hvo_media::{MediaError, Span};
use itertools::Itertools;

use crate::align::Aligned;

/// A file's name holds at most this many bytes of its caption.
const NAME_BYTES: usize = 80;

pub struct Clips(Output);

impl Clips {
    pub fn new(folder: &Path) -> Result<Self> {
        Output::new(folder, "clips").map(Self)
    }

    /// Several procedures get a folder each. Returns the number of files.
    pub fn write(self, all: &[Aligned], inputs: &InputFiles) -> Result<usize> {
        let mut files = 0;
        for (at, Aligned { procedure, video, .. }) in all.iter().enumerate() {
            let name = procedure.name();
            let video = video.as_ref().with_context(|| format!("{name} has no video here to cut clips from"))?;
            let own_folder = (all.len() > 1).then(|| numbered(at, all.len(), &name));
            let folder = self.0.staging().join(own_folder.unwrap_or_default());
            create_folder(&folder)?;
            let clip = |(at, step): (usize, &Step)| -> (Span, PathBuf) {
                let name = numbered(at, procedure.steps.len(), &full_text(&step.headline, &step.text));
                (Span::from_seconds(step.start, step.end), folder.join(name + ".mp4"))
            };
            let clips = procedure.steps.iter().enumerate().filter(|(_, step)| step.is_timed()).map(clip).collect_vec();
            files += clips.len();
            video.write_clips(clips).map_err(|fault| match fault {
                MediaError::Unreadable(reason) => anyhow!("cannot cut {}: {reason}", video.path.display()),
                MediaError::Fatal(error) => error,
            })?;
        }
        self.0.publish(inputs)?;
        Ok(files)
    }
}

/// Makes a name such as `03-Boil-the-egg`, which `hvo import` reads as the third step with that caption.
fn numbered(at: usize, among: usize, text: &str) -> String {
    let digits = among.to_string().len().max(2);
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join("-");
    let name = format!("{:0digits$}-{}", at + 1, &words[..words.floor_char_boundary(NAME_BYTES)]);
    name.trim_end_matches('-').to_owned()
}
