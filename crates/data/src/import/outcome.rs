//! The summary of an import, as JSON and as text.

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, ensure};
use hvo_core::console::count;
use hvo_core::workspace::digest::Digest;
use serde::Serialize;

use super::importer::Summary;
use crate::release::Release;
use crate::store::Totals;

#[derive(Serialize)]
pub struct Imported {
    #[serde(flatten)]
    pub(super) totals: Totals,
    #[serde(flatten)]
    pub(super) found: Details,
    #[serde(skip)]
    pub(super) is_dry_run: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Details {
    Records(Box<Summary>),
    Release { release: ReleaseSummary },
}

#[derive(Serialize)]
pub(super) struct ReleaseSummary {
    name: String,
    fingerprint: Digest,
    listed: usize,
    pages: usize,
    no_url: usize,
}

impl ReleaseSummary {
    pub fn of(release: &Release, pages: usize) -> Self {
        Self {
            name: release.name.clone(),
            fingerprint: release.fingerprint,
            listed: release.procedures.len(),
            pages,
            no_url: release.without_url(),
        }
    }
}

impl Imported {
    pub fn ensure_any(&self) -> Result<()> {
        ensure!(
            !matches!(&self.found, Details::Records(summary) if summary.imported == 0),
            "nothing could be imported"
        );
        Ok(())
    }

    pub fn has_rejections(&self) -> bool {
        matches!(&self.found, Details::Records(summary) if summary.rejected + summary.unreadable_files > 0)
    }

    /// Suggests the next command, choosing the one that keeps most of what was imported.
    pub fn next_command(&self) -> &'static str {
        let summary = match &self.found {
            Details::Records(summary) => summary,
            Details::Release { release } => return if release.pages > 0 { "crawl" } else { "build" },
        };
        let is_most = |procedures: usize| 2 * procedures >= summary.imported;
        match &**summary {
            Summary { queued_media: 1.., .. } => "crawl",
            _ if is_most(summary.with_clips) => "build",
            _ if is_most(summary.with_pictures) => "build --require image",
            Summary { missing_media: 1.., .. } => "import PATH --media DIR",
            _ => "build --require text",
        }
    }
}

impl Display for Imported {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let summary = match &self.found {
            Details::Records(summary) => summary,
            Details::Release { release } => return release.fmt(out),
        };
        if let Some(first) = &summary.first {
            writeln!(out, "{}", super::preview::of(first))?;
        }
        let verb = if self.is_dry_run { "Would import" } else { "Imported" };
        writeln!(out, "{verb} {} with {}.", count(summary.imported, "procedure"), count(summary.steps, "step"))?;
        for (number, noun, what) in [
            (summary.aligned, "procedure", "timed by the alignment"),
            (summary.cut, "procedure", "cut by rule"),
            (summary.untimed, "procedure", "with a recording and no times, which --align would find"),
            (summary.rejected, "record", "rejected"),
            (summary.unreadable_files, "file", "not read"),
            (
                summary.replaced_from_other_files as usize,
                "procedure",
                "replaced, which this material had given from another place",
            ),
            (summary.missing_media, "media file", "not found (--media names their folder)"),
            (summary.queued_media as usize, "media file", "to be downloaded"),
        ] {
            if number > 0 {
                writeln!(out, "{} {what}.", count(number, noun))?;
            }
        }
        if !self.is_dry_run {
            write!(out, "The store has {}.", count(self.totals.procedures, "procedure"))?;
        }
        Ok(())
    }
}

impl Display for ReleaseSummary {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let procedures = count(self.listed, "procedure");
        writeln!(out, "The release {} lists {procedures}, with {} to crawl.", self.name, count(self.pages, "page"))?;
        if self.no_url > 0 {
            write!(out, "{} of them never had a URL, and come back only if you import their files.", self.no_url)?;
        }
        Ok(())
    }
}
