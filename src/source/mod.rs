//! Bytes to procedures, a file for each format. Nothing here touches the network or SQL.

mod format;
pub mod html;
mod json_ld;
mod links;
pub mod listing;
pub mod page;
pub mod predictions;
mod record;
mod step_list;
mod text;
mod time;
mod wikihow;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use url::Url;

pub use self::format::{Format, name_of};
use self::links::MediaFolders;
pub use self::links::file_url;
pub use self::text::{NOT_UTF8, read_text};
pub use self::time::parse_seconds;
use crate::digest::Digest;
use crate::procedure::{Procedure, Step};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Detected if not given.
    pub format: Option<Format>,
    /// A folder in which to look for media, beside the file's own.
    pub media: Option<PathBuf>,
    /// The address of a saved page.
    pub url: Option<Url>,
    /// Lets a file name media anywhere. For commands that store nothing.
    pub is_unconfined: bool,
}

/// One record of a file.
pub struct Reading {
    /// Such as "line 12".
    pub place: String,
    pub procedure: Result<Procedure>,
}

/// Gives each record of `path` to `each`, good or bad. An error means that the file as a whole cannot be read.
pub fn read(path: &Path, options: &ReadOptions, each: &mut dyn FnMut(Reading) -> Result<()>) -> Result<Format> {
    let format = options.format.map_or_else(|| Format::of(path), Ok)?;
    let mut source = Source { path, options, media: MediaFolders::new(path, options)?, each };
    format.read(&mut source).map(|()| format)
}

/// All the procedures of a file that is used and not stored, so its media may be anywhere. One bad record fails it.
pub fn read_whole(path: &Path, options: &ReadOptions) -> Result<Vec<Procedure>> {
    let mut procedures = Vec::new();
    let mut keep = |Reading { place, procedure }| procedure.map(|procedure| procedures.push(procedure)).context(place);
    read(path, &ReadOptions { is_unconfined: true, ..options.clone() }, &mut keep)
        .with_context(|| path.display().to_string())?;
    ensure!(!procedures.is_empty(), "{} holds no procedure", path.display());
    Ok(procedures)
}

/// What a format's reader is given: its file, and the way out for what it finds.
struct Source<'a> {
    path: &'a Path,
    options: &'a ReadOptions,
    media: MediaFolders,
    each: &'a mut dyn FnMut(Reading) -> Result<()>,
}

impl Source<'_> {
    fn give(&mut self, place: String, procedure: Result<Procedure>) -> Result<()> {
        let procedure = procedure.and_then(|procedure| self.complete(procedure));
        (self.each)(Reading { place, procedure })
    }

    /// Applies the defaults and limits that all formats share.
    fn complete(&self, mut procedure: Procedure) -> Result<Procedure> {
        let Procedure { id, group, title, section, steps, .. } = &mut procedure;
        let texts = steps.iter_mut().flat_map(|step| [&mut step.headline, &mut step.text]);
        for text in texts.chain([id, group, title, section]).filter(|text| text.trim().len() < text.len()) {
            *text = text.trim().to_owned();
        }
        procedure.validate()?;
        if procedure.id.is_empty() {
            procedure.id = self.content_id(&procedure);
        }
        if procedure.group.is_empty() {
            procedure.group = procedure.id.clone();
        }
        Ok(procedure)
    }

    /// The same wherever the file and its media are kept.
    fn content_id(&self, procedure: &Procedure) -> String {
        let content = |step: &Step| {
            let media: Vec<String> = step.media().map(|url| self.media.portable_name(url)).collect();
            (step.headline.clone(), step.text.clone(), media, step.start, step.end)
        };
        let steps: Vec<_> = procedure.steps.iter().map(content).collect();
        Digest::of_json(&(&procedure.title, &procedure.section, steps)).short()
    }
}
