//! The formats, and how a file's is told.

use std::path::Path;

use anyhow::{Result, bail};

use super::text::{is_gzipped, read_text};
use super::{Source, html, page, record, step_list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// hvo's record, one to a line
    Jsonl,
    /// A saved page: wikiHow, or any with schema.org HowTo or Recipe data
    Page,
    /// One procedure, a step to a line
    Lines,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match extension_of(path).as_str() {
            "jsonl" | "ndjson" | "json" => Ok(Self::Jsonl),
            "html" | "htm" | "xhtml" => Ok(Self::Page),
            "txt" | "md" | "" => Ok(Self::Lines),
            other => bail!("hvo does not know the extension .{other}; name the format with --format"),
        }
    }

    pub(super) fn read(self, source: &mut Source) -> Result<()> {
        match self {
            Self::Jsonl => record::read_lines(source),
            Self::Page => read_page(source),
            Self::Lines => step_list::read(source),
        }
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(clap::ValueEnum::to_possible_value(self).as_ref().map_or("", |value| value.get_name()))
    }
}

fn read_page(source: &mut Source) -> Result<()> {
    let article = page::read(&html::parse(&read_text(source.path)?)?, source.options.url.as_ref())?;
    (1..).zip(article.procedures).try_for_each(|(number, found)| source.give(format!("section {number}"), Ok(found)))
}

fn unzipped_name(path: &Path) -> &Path {
    Path::new(if is_gzipped(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// In lower case, and without a final `.gz`.
pub fn extension_of(path: &Path) -> String {
    unzipped_name(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A folder's name, or a file's without its extensions.
pub fn name_of(path: &Path) -> String {
    let folder = path.canonicalize().ok().filter(|path| path.is_dir());
    let name = folder.as_deref().map_or_else(|| unzipped_name(path).file_stem(), Path::file_name);
    name.unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
