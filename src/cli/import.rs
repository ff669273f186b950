use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use hvo_core::console::note;
use hvo_data::import::{AlignFn, ImportOptions, import};
use hvo_run::settings::Layers;
use hvo_source::{Column, Cut, CutRule, Format, Gap, NarrationOptions, OrderBy, ReadOptions, UnpackedMedia};
use url::Url;

use super::context::{Context, DeviceFlag};
use super::{Program, models, with_models};

/// Read files and folders into the store
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo import procedures.jsonl
  hvo import steps.xlsx --column start=Begin --media clips --dry-run
  hvo import videos/ --cut 5
  hvo import videos/ --align")]
pub struct Args {
    /// Files or folders. The format is detected
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The collection to put the procedures in. If another file has the same name and ids, its folder's name is added,
    /// as in feb/steps [default: the file's or folder's name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    collection: Option<String>,
    /// Copy local media into the workspace, so that the originals can move
    #[arg(long)]
    copy: bool,
    /// Let `hvo crawl` fetch media from this host, though it is private or loopback
    #[arg(long, value_name = "HOST", value_parser = super::crawl::host_named)]
    allow_host: Vec<String>,
    /// Show the first procedure as it is read, and all that would be rejected, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Make each video a procedure of N equal clips, or of its shots. A long video becomes several
    #[arg(long, value_name = "N|shots", conflicts_with_all = ["align", "format"])]
    cut: Option<CutRule>,
    /// With --cut: the share of each span that is left out, half at each end [default: 0.2]
    #[arg(long, value_name = "SHARE", requires = "cut", value_parser = gap, allow_negative_numbers = true)]
    gap: Option<Gap>,
    /// Place steps that have no times in their video, as `hvo align` does. A video without steps gets proposed ones
    #[arg(long)]
    align: bool,
    /// With --align: a chat server that rewrites the proposed steps
    #[arg(long, value_name = "URL", requires = "align")]
    model: Option<String>,
    #[command(flatten)]
    device: DeviceFlag,
    #[command(flatten)]
    reading: ReadFlags,
}

// These flags are shared by every command that reads a file.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// The format, where it cannot be detected
    #[arg(long)]
    format: Option<Format>,
    /// A folder of the clips and images that the file names. To import a file again after its originals are gone, give
    /// the same folder, even if it is empty
    #[arg(long, value_name = "DIR")]
    media: Option<PathBuf>,
    /// Take a table's column under another header, as in start=Begin
    #[arg(long, value_name = "NAME=HEADER", value_parser = column)]
    column: Vec<(Column, String)>,
    /// The URL of a saved page, if the page does not state it
    #[arg(long)]
    url: Option<Url>,
    /// What gives the order, where names and recording times, or rows and starts, disagree. It also orders files that
    /// have no numbers
    #[arg(long, value_name = "WHAT")]
    order_by: Option<OrderBy>,
    /// The video that a file of subtitles or timed labels is about, if it is not named for it
    #[arg(long, value_name = "FILE")]
    video: Option<PathBuf>,
    /// The subtitles to take, where a video has several languages, or the language that is spoken
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// The tier of ELAN's or Label Studio's labels that has the steps
    #[arg(long, value_name = "NAME")]
    tier: Option<String>,
    /// Frames per second, for times that are frame numbers or time codes
    #[arg(long, value_name = "RATE", value_parser = frame_rate)]
    fps: Option<f64>,
    #[arg(skip)]
    unpacked: UnpackedMedia,
}

impl ReadFlags {
    /// Media that are unpacked with these options are deleted when the flags are dropped.
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            format: self.format,
            media: self.media.clone(),
            columns: self.column.iter().cloned().collect(),
            url: self.url.clone(),
            order_by: self.order_by,
            video: self.video.clone(),
            language: self.language.clone(),
            tier: self.tier.clone(),
            frame_rate: self.fps,
            unpacked: self.unpacked.clone(),
            ..ReadOptions::default()
        }
    }
}

fn frame_rate(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|rate| (0.01..=1_000.0).contains(rate))
        .ok_or("expected a number such as 25 or 29.97".into())
}

fn gap(text: &str) -> Result<Gap> {
    text.parse().unwrap_or(f64::NAN).try_into()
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
    pub fn run<P: Program>(self, context: Context) -> Result<()> {
        if !self.align {
            return self.import(&context, None);
        }
        with_models::<P>(|| {
            let timer = models::align_fn(
                &context,
                self.device.choice,
                self.reading.language.as_deref(),
                self.model.as_deref(),
            )?;
            self.import(&context, Some(timer))
        })
    }

    fn import(self, context: &Context, timer: Option<AlignFn>) -> Result<()> {
        let options = ReadOptions {
            narrated: self.align.then_some(NarrationOptions::FOR_IMPORT),
            cut: self.cut.map(|rule| Cut { rule, gap: self.gap.unwrap_or(context.settings.sources.gap) }),
            ..self.reading.options()
        };
        let request = ImportOptions {
            timer,
            timeout: context.settings.media.timeout,
            paths: self.paths,
            collection: self.collection,
            copies_media: self.copy,
            is_dry_run: self.dry_run,
            allowed_hosts: self.allow_host,
            options,
        };
        let imported = import(&context.workspace, context.settings.wants(), Layers::check, request)?;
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
