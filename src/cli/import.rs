use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::json;
use url::Url;

use super::context::{Context, block_on};
use crate::console::{count, note};
use crate::curate::Wants;
use crate::import::{Importer, Summary};
use crate::release::Release;
use crate::source::{Column, Format, ReadOptions, name_of};
use crate::store::{Blobs, Store, Totals};
use crate::workspace::Workspace;

/// Read files and folders into the store
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo import procedures.jsonl
  hvo import steps.xlsx --column start=Begin --media clips --dry-run")]
pub struct Args {
    /// Files or folders. The format is detected
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The collection to put the procedures in [default: the file's or folder's name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    collection: Option<String>,
    /// Copy local media into the workspace, so that the originals can move
    #[arg(long)]
    copy: bool,
    /// Show what is understood and what would be rejected, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: ReadFlags,
}

// How to read a file, for every command that does.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// The format, where it cannot be detected
    #[arg(long)]
    format: Option<Format>,
    /// A folder of the clips and pictures that the file names
    #[arg(long, value_name = "DIR")]
    media: Option<PathBuf>,
    /// Take a table's column under another header, as in start=Begin
    #[arg(long, value_name = "NAME=HEADER", value_parser = column)]
    column: Vec<(Column, String)>,
    /// The address of a saved page, if the page does not state it
    #[arg(long)]
    url: Option<Url>,
}

impl ReadFlags {
    pub fn options(self) -> ReadOptions {
        let columns = self.column.into_iter().collect();
        ReadOptions { format: self.format, media: self.media, columns, url: self.url, ..ReadOptions::default() }
    }
}

fn column(assignment: &str) -> Result<(Column, String), String> {
    let parts = assignment
        .split_once('=')
        .and_then(|(name, header)| Some((Column::from_str(name.trim(), true).ok()?, header.into())));
    parts.ok_or_else(|| {
        let names: Vec<String> = Column::value_variants().iter().map(|column| column.name()).collect();
        format!("expected NAME=HEADER, where NAME is one of {}", names.join(", "))
    })
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    totals: Totals,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        for path in &self.paths {
            ensure!(path.exists(), "there is no file or folder {}", path.display());
        }
        // A dry run is a real import into a workspace that is thrown away.
        let scratch = self.dry_run.then(tempfile::tempdir).transpose()?;
        let workspace = scratch.as_ref().map_or(context.workspace.clone(), |folder| Workspace::within(folder.path()));
        for path in &self.paths {
            if let Some(release) = Release::at(path)? {
                ensure!(self.paths.len() == 1, "{} is a release, which is imported by itself", path.display());
                return import_release(&release, &workspace, &context, self.dry_run);
            }
        }
        let options = self.reading.options();
        let (summary, totals) = block_on(async {
            let mut store = Store::write(&workspace).await?;
            let copy_to = (self.copy && !self.dry_run).then(|| Blobs::for_writing(&workspace)).transpose()?;
            let mut importer = Importer::new(options, Wants(&context.settings), copy_to, self.dry_run);
            for path in &self.paths {
                importer.import(&mut store, path, &self.collection.clone().unwrap_or_else(|| name_of(path))).await?;
            }
            if self.dry_run && Store::path(&context.workspace).exists() {
                importer.count_replaced_in(&mut Store::read(&context.workspace).await?).await?;
            }
            Ok((importer.summary, store.totals().await?))
        })?;

        context
            .out
            .result(&Report { totals, summary: &summary }, || describe(&summary, (!self.dry_run).then_some(totals)))?;
        ensure!(summary.imported > 0, "nothing could be imported");
        if !self.dry_run {
            if summary.rejected + summary.unreadable_files > 0 {
                note!("`{}` lists all that was rejected.", context.command_line("status --failed"));
            }
            context.suggest(next_command(&summary));
        }
        Ok(())
    }
}

fn import_release(release: &Release, workspace: &Workspace, context: &Context, is_dry_run: bool) -> Result<()> {
    let (pages, totals) = block_on(async {
        let mut store = Store::write(workspace).await?;
        Ok((release.import(&mut store, workspace).await?, store.totals().await?))
    })?;
    let (listed, no_url) = (release.procedures.len(), release.without_url());
    let found = json!({"name": release.name, "fingerprint": release.fingerprint, "listed": listed, "pages": pages, "no_url": no_url});
    context.out.result(&json!({"procedures": totals.procedures, "failed": totals.failed, "release": found}), || {
        let (listed, pages) = (count(listed, "procedure"), count(pages, "page"));
        let no_url = (no_url > 0)
            .then(|| format!("\n{no_url} of them never had a URL, and come back only if you import their files."));
        format!("The release {} lists {listed}, with {pages} to crawl.{}", release.name, no_url.unwrap_or_default())
    })?;
    if !is_dry_run {
        context.suggest(if pages > 0 { "crawl" } else { "build" });
    }
    Ok(())
}

/// `totals` is `None` for a dry run.
fn describe(summary: &Summary, totals: Option<Totals>) -> String {
    let verb = if totals.is_some() { "Imported" } else { "Would import" };
    let mut text = format!("{verb} {} with {}.\n", count(summary.imported, "procedure"), count(summary.steps, "step"));
    for (number, noun, what) in [
        (summary.rejected, "record", "rejected"),
        (summary.unreadable_files, "file", "not read"),
        (
            summary.replaced_from_other_files as usize,
            "procedure",
            "from other files replaced, having the same ids (--collection keeps files apart)",
        ),
        (summary.missing_media, "media file", "not found (--media names their folder)"),
        (summary.queued_media as usize, "media file", "to be downloaded"),
    ] {
        if number > 0 {
            text += &format!("{} {what}.\n", count(number, noun));
        }
    }
    text + &totals.map(|totals| format!("The store has {}.", count(totals.procedures, "procedure"))).unwrap_or_default()
}

/// The command that keeps most of what was imported.
fn next_command(summary: &Summary) -> &'static str {
    let is_most = |procedures: usize| 2 * procedures >= summary.imported;
    match summary {
        Summary { queued_media: 1.., .. } => "crawl",
        _ if is_most(summary.with_clips) => "build",
        _ if is_most(summary.with_pictures) => "build --require image",
        Summary { missing_media: 1.., .. } => "import PATH --media DIR",
        _ => "build --require text",
    }
}
