use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use url::Url;

use super::context::Context;
use crate::console::note;
use crate::import::{Request, import};
use crate::source::{Column, Format, ReadOptions};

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
    /// Let `hvo crawl` fetch media from this host, though it is private or loopback
    #[arg(long, value_name = "HOST", value_parser = super::crawl::host_named)]
    allow_host: Vec<String>,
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

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let request = Request {
            paths: self.paths,
            collection: self.collection,
            copies_media: self.copy,
            is_dry_run: self.dry_run,
            allowed_hosts: self.allow_host,
            options: self.reading.options(),
        };
        let imported = import(&context.workspace, &context.settings, request)?;
        context.out.show(&imported)?;
        imported.ensure_any()?;
        if !self.dry_run {
            if imported.has_rejections() {
                note!("`{}` lists all that was rejected.", context.command_line("status --failed"));
            }
            context.suggest(imported.next_command());
        }
        Ok(())
    }
}
