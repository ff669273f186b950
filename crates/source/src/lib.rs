//! Reads procedures from web pages, documents, tables and folders of media.
//!
//! Each format has a module of its own, and a row in format.rs that says how it is recognized. Nothing here touches
//! the network or SQL.

mod budget;
pub mod corpus;
mod cut;
mod folder;
mod format;
pub mod html;
mod json;
mod links;
pub mod listing;
mod markdown;
mod names;
pub mod page;
mod parquet;
pub mod predictions;
mod schema;
mod sentences;
mod step_list;
mod table;
mod text;
mod time;
mod timed;
mod units;
mod unpacked;
mod wikihow;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::note;
use hvo_core::procedure::{Procedure, Recording, Split, Step, shortened};
use hvo_core::workspace::digest::Digest;
use hvo_media::MeasuredVideos;
use url::Url;

use self::budget::Budget;
pub use self::cut::{Cut, CutRule, Gap};
pub use self::folder::{is_folder_of_videos, steps_of_files};
pub use self::format::Format;
pub use self::json::read_document;
use self::links::MediaFolders;
pub use self::links::{file_url, path_from, portable_record};
pub use self::names::{MediaKind, extension_of, name_of};
pub use self::table::{Column, Columns, SplitTable};
pub use self::text::{for_each_line, head_of, read_text};
pub use self::time::parse_seconds;
pub use self::timed::cues::speech_in_track;
pub use self::timed::narrated::{CHAPTERS_HEADER, NarrationOptions, PAGE_GENERATOR, speech_in, steps_for};
pub use self::units::{Unit, Units, UsedFiles, units_of};
pub use self::unpacked::UnpackedMedia;

/// A file that starts with this many bad records is assumed to be in another format.
const MAX_BAD_AT_THE_START: usize = 10_000;
/// The most ignored columns and keys that are reported for one file.
const IGNORED_SHOWN: usize = 16;
const REMARKS_SHOWN: usize = 5;

/// What decides the order, if a folder or a table gives two.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum OrderBy {
    /// The files' names, or a table's rows
    #[value(alias = "row")]
    Name,
    /// When the files were recorded, or when a table's steps start
    Time,
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub format: Option<Format>,
    /// A folder in which to look for media, in addition to the file's own.
    pub media: Option<PathBuf>,
    /// The imported folder that contains the file. Its media may be anywhere below this.
    pub root: Option<PathBuf>,
    pub columns: Columns,
    /// The URL of a saved page.
    pub url: Option<Url>,
    /// Allows media outside those folders. Only commands that store nothing set this.
    pub is_unconfined: bool,
    /// The input's order is not a label, so a folder's media need no numbers and nothing is sorted by time.
    pub is_shuffled: bool,
    pub order_by: Option<OrderBy>,
    /// The video that a file of timed steps refers to.
    pub video: Option<PathBuf>,
    /// Selects the subtitles, if a video has several.
    pub language: Option<String>,
    /// Selects the tier of labels, if a file has several.
    pub tier: Option<String>,
    /// Converts times that are given in frames.
    pub frame_rate: Option<f64>,
    pub unpacked: UnpackedMedia,
    /// This is set for alignment. A video's subtitles then become its speech, and a procedure needs no steps.
    pub narrated: Option<NarrationOptions>,
    /// If this is set, each video is cut by rule. It must be in `footage`, which is measured in parallel beforehand.
    pub cut: Option<Cut>,
    pub footage: Arc<MeasuredVideos>,
}

/// A document that is readable, and has no list of steps.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoList(String);

pub struct ParsedRecord {
    /// The location in the file, such as "line 12".
    pub location: String,
    pub procedure: Result<Procedure>,
}

pub struct ReadSummary {
    pub read_as: &'static str,
    /// Columns or keys that hvo does not know, and that may be misspelt.
    pub ignored: BTreeSet<String>,
    /// Notes for the user on what the reader skipped or chose.
    pub remarks: Vec<String>,
}

impl ReadSummary {
    pub fn report_remarks(&self, path: &Path) {
        self.remarks.iter().for_each(|remark| note!("{}: {remark}", path.display()));
    }
}

/// Calls `each` with every record of `path`, good or bad. An error means that the whole file cannot be read.
pub fn read(
    path: &Path,
    options: &ReadOptions,
    each: &mut dyn FnMut(ParsedRecord) -> Result<()>,
) -> Result<ReadSummary> {
    let media = MediaFolders::new(path, options)?;
    // Readers look at a file's start before they read it, which a pipe does not allow.
    let copy = (path == Path::new("-") || !(path.is_file() || path.is_dir()))
        .then(|| text::copy_of_stream(path))
        .transpose()?;
    let path = copy.as_ref().map_or(path, |(_, file)| file);
    let of_audio = Format::for_audio(path).filter(|_| options.narrated.is_some());
    let format = options.format.or(of_audio).map_or_else(|| Format::of(path, &options.columns), Ok)?;
    let mut source = Source::new(path, format, options, media, Budget::of_file(path)?, each);
    (format.read)(&mut source)?;
    Ok(ReadSummary { read_as: source.read_as, ignored: source.ignored, remarks: source.remarks })
}

/// Reads all procedures of a file that will not be stored, so its media may be anywhere. One bad record fails it.
pub fn read_whole(path: &Path, options: &ReadOptions) -> Result<Vec<Procedure>> {
    let mut procedures = Vec::new();
    let mut keep = |ParsedRecord { location, procedure }: ParsedRecord| {
        procedure.map(|procedure| procedures.push(procedure.redacted())).context(location)
    };
    read(path, &ReadOptions { is_unconfined: true, ..options.clone() }, &mut keep)
        .with_context(|| path.display().to_string())?
        .report_remarks(path);
    ensure!(!procedures.is_empty(), "{} holds no procedure", path.display());
    Ok(procedures)
}

/// Reads one line of JSON that will not be stored. Its media may be anywhere, and are found from the working folder.
pub fn read_record(json: &str, options: &ReadOptions) -> Result<Procedure> {
    let options = ReadOptions { is_unconfined: true, ..options.clone() };
    let path = Path::new("input.jsonl");
    let mut procedures = Vec::new();
    let mut keep = |record: ParsedRecord| record.procedure.map(|procedure| procedures.push(procedure.redacted()));
    let format = Format::of(path, &options.columns)?;
    let media = MediaFolders::new(path, &options)?;
    let mut source = Source::new(path, format, &options, media, Budget::of_record(), &mut keep);
    json::Reader::default().emit(&mut source, String::new(), "", Ok(json))?;
    ensure!(procedures.len() == 1, "it holds {} procedures, and a line takes one", procedures.len());
    Ok(procedures.remove(0))
}

/// Reads the number in a location such as "line 12" or "line 12, element 3".
fn line_in(location: &str) -> Option<usize> {
    location.strip_prefix("line ")?.split(',').next()?.parse().ok()
}

/// The context of a format's reader, which holds its file and the callback for the records that it finds.
struct Source<'a> {
    path: &'a Path,
    format: Format,
    options: &'a ReadOptions,
    media: MediaFolders,
    each: &'a mut dyn FnMut(ParsedRecord) -> Result<()>,
    /// The reader sets this description of the format, which `--dry-run` shows.
    read_as: &'static str,
    ignored: BTreeSet<String>,
    remarks: Vec<String>,
    ids_made: HashMap<Digest, usize>,
    /// Counts the bad records before the first good one, and is `None` after that.
    bad_at_the_start: Option<usize>,
    budget: Budget,
    /// The split for records that state none.
    split: Option<Split>,
}

impl<'a> Source<'a> {
    fn new(
        path: &'a Path,
        format: Format,
        options: &'a ReadOptions,
        media: MediaFolders,
        budget: Budget,
        each: &'a mut dyn FnMut(ParsedRecord) -> Result<()>,
    ) -> Self {
        Self {
            path,
            format,
            options,
            media,
            each,
            read_as: "JSON",
            ignored: BTreeSet::new(),
            remarks: Vec::new(),
            ids_made: HashMap::new(),
            bad_at_the_start: Some(0),
            budget,
            split: format.split_by_name(path, options),
        }
    }

    /// Returns the file's path from the imported folder, without extensions.
    fn name(&self) -> String {
        let relative = self.options.root.as_ref().and_then(|root| self.path.strip_prefix(root).ok()?.parent());
        relative.unwrap_or(Path::new("")).join(name_of(self.path)).to_string_lossy().into_owned()
    }

    /// Numbers the repeats of an id that hvo derives from names, since names may repeat legitimately.
    fn unique_id(&mut self, id: String) -> String {
        match self.ids_made.entry(Digest::of(&id)).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => id,
            uses => format!("{id} ({uses})"),
        }
    }

    fn ignore<'n>(&mut self, names: impl Iterator<Item = &'n String>) {
        for name in names.filter(|name| !name.is_empty()) {
            if self.ignored.len() < IGNORED_SHOWN {
                self.ignored.insert(shortened(name, 30));
            }
        }
    }

    /// Writes an image or a clip that is embedded in the file to a file of its own.
    fn unpack(&mut self, bytes: &[u8], extension: &str) -> Result<PathBuf> {
        let file = self.options.unpacked.put(bytes, extension)?;
        self.media.admit(&file);
        Ok(file)
    }

    fn remark(&mut self, remark: String) {
        if self.remarks.len() < REMARKS_SHOWN && !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    fn remark_on_several_images(&mut self) {
        self.remark("where a step has several images, the first is taken".into());
    }

    fn emit(&mut self, location: String, procedure: Result<Procedure>) -> Result<()> {
        let mut procedure = procedure.and_then(|procedure| self.complete(procedure));
        let line_of_record = line_in(&location);
        for step in procedure.iter_mut().flat_map(|procedure| &mut procedure.steps) {
            step.line = step.line.or(line_of_record);
        }
        procedure.iter().try_for_each(|procedure| self.budget.charge(procedure))?;
        self.bad_at_the_start = self.bad_at_the_start.filter(|_| procedure.is_err()).map(|bad| bad + 1);
        if let (Some(MAX_BAD_AT_THE_START), Err(cause)) = (self.bad_at_the_start, &procedure) {
            bail!(
                "none of its first {MAX_BAD_AT_THE_START} records can be read, which is the limit. At {location}: {cause:#}"
            );
        }
        (self.each)(ParsedRecord { location, procedure })
    }

    /// Applies the defaults and limits that all formats share.
    fn complete(&mut self, mut procedure: Procedure) -> Result<Procedure> {
        let Procedure { id, group, title, section, steps, .. } = &mut procedure;
        let texts = steps.iter_mut().flat_map(|step| [&mut step.headline, &mut step.text]);
        for text in texts.chain([id, group, title, section]).filter(|text| text.trim().len() < text.len()) {
            *text = text.trim().to_owned();
        }
        if self.options.narrated.is_some() && procedure.is_narrated() && procedure.steps.is_empty() {
            procedure.validate_names()?;
        } else {
            procedure.validate()?;
        }
        if self.options.narrated.is_some_and(|narrated| narrated.wants_subtitles_for(&procedure)) {
            timed::narrated::add_subtitles(self, &mut procedure)?;
        }
        procedure.split = procedure.split.or(self.split);
        if procedure.id.is_empty() {
            procedure.id = self.content_id(&procedure);
        }
        if procedure.group.is_empty() {
            procedure.group = procedure.id.clone();
        }
        Ok(procedure)
    }

    /// Derives an id from the content, which does not change when the file and its media are moved.
    fn content_id(&self, procedure: &Procedure) -> String {
        let content = |step: &Step| {
            let media: Vec<String> = step.media().map(|url| self.media.portable_name(url)).collect();
            (step.headline.clone(), step.text.clone(), media, step.start, step.end)
        };
        let steps: Vec<_> = procedure.steps.iter().map(content).collect();
        if steps.is_empty() {
            let Recording { video, speech, .. } = &procedure.recording;
            return Digest::of_json(&(video.as_ref().map(|url| self.media.portable_name(url)), speech)).short();
        }
        Digest::of_json(&(&procedure.title, &procedure.section, steps)).short()
    }
}
