use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use hvo_core::console::note;
use hvo_core::ordering::Shuffle;
use hvo_core::procedure::{Procedure, Split, Step};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::{Durability, remove_files, remove_folder, write_atomically};
use hvo_data::dataset::Dataset;
use hvo_data::store::{Store, block_on};
use hvo_run::run::Model;
use hvo_source::file_url;

use super::demo_site::DemoSite;
use crate::cli::context::{Caller, Context, UsageError};

/// This file marks a folder as the demo's own, so that it is safe to clear.
const MARKER: &str = ".hvo-demo";

/// The drawn clips are slow enough for 4 frames, and the usual 16 would take most of the demo's time.
const SMALL: [&str; 4] = ["--pipeline", "cpu", "--set", "media.frames=4"];
const NEXT_STEPS: &str = "
That was a toy: a few dozen articles written for hvo, with drawn clips that are easy to order. On real material:

  hvo import steps.jsonl         your own procedures, in the record of docs/formats.md
  hvo crawl URL                  or a site's sitemap; wikiHow's terms require its written permission
  hvo build                      add --require image or --require text if the steps have no clips
  hvo train joint                at the paper's size on a GPU, and at a laptop's without one
  hvo eval joint
  hvo order joint shuffled.jsonl";

/// Run the whole main job on a small built-in site, served on loopback
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hvo demo\n\nIt works in hvo-data/demo, and downloads two small encoders (140 MB) the first time."
)]
pub struct Args {}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        if context.out.is_json {
            return Err(UsageError(anyhow::anyhow!("the demo is for reading, and has no --json")).into());
        }
        let workspace = Workspace::within(&context.workspace.root.join("demo"));
        let root = &workspace.root;
        ensure!(
            !root.exists() || root.join(MARKER).exists(),
            "{} exists and is not the demo's; choose another --workspace",
            root.display()
        );
        for folder in [&workspace.blobs, &workspace.cache, &workspace.datasets, &workspace.splits()] {
            remove_folder(folder)?;
        }
        Model::usual().try_for_each(|model| remove_folder(&workspace.runs.join(model.name())))?;
        remove_files([Store::path(&workspace)], root)?;
        write_atomically(&root.join(MARKER), b"", Durability::Disposable)?;

        let hvo = |arguments: &[&str]| {
            note!("\n$ hvo {}", shlex::try_join(SMALL.iter().chain(arguments).copied())?);
            let own = ["hvo"].iter().chain(&SMALL).map(OsString::from).chain(context.globals.settings_flags());
            // The user's own [folders] would put the demo's datasets and runs among theirs.
            let own = own.chain(
                ["blobs", "cache", "datasets", "runs"].map(|name| format!("--set=folders.{name}={name}").into()),
            );
            let workspace = [OsString::from("--workspace"), root.into()];
            crate::cli::run_line::<crate::cli::Full>(
                own.chain(workspace).chain(arguments.iter().map(OsString::from)),
                Caller::Demo,
            )
        };
        let site = DemoSite::serve()?;
        hvo(&["crawl", &site.sitemap(), "--delay", "0"])?;
        drop(site);
        hvo(&["build", "--split", "8:1:1"])?;
        let models: Vec<&str> = Model::usual().map(Model::name).collect();
        for model in &models {
            hvo(&["train", model, "--epochs", "10"])?;
            hvo(&["eval", model])?;
        }
        hvo(&["report"])?;
        let shuffled = root.join("shuffled.jsonl");
        write_shuffled_test_procedure(&workspace, &shuffled)?;
        hvo(&["order", models[0], &shuffled.to_string_lossy()])?;
        note!("{NEXT_STEPS}");
        Ok(())
    }
}

/// Writes the longest test procedure as a user would: its steps out of order, each with the path of its clip.
fn write_shuffled_test_procedure(workspace: &Workspace, path: &Path) -> Result<()> {
    let dataset = Dataset::find(workspace, Path::new("wikihvo"))?;
    let tested = dataset.entries.iter().filter(|entry| entry.record.split == Some(Split::Test));
    let id = &tested.max_by_key(|entry| entry.samples.len()).context("the demo has no test split")?.record.id;
    let procedure = block_on(async {
        let mut store = Store::read(workspace).await?;
        let mut procedure = Procedure::default();
        store
            .for_each_procedure(|stored| {
                if stored.procedure.id == *id {
                    procedure = stored.procedure
                }
            })
            .await?;
        let blobs = store.media(&procedure.media().collect::<Vec<_>>()).await?;
        let local = |step: &Step| {
            let blob = step.video.as_ref().and_then(|url| blobs.get(url)).context("a step of the demo has no clip")?;
            Ok(Step { video: Some(file_url(&blob.digest.path_in(&workspace.blobs))?), image: None, ..step.clone() })
        };
        Ok(Procedure { steps: procedure.steps.iter().map(local).collect::<Result<_>>()?, ..procedure })
    })?;
    let shuffled =
        Procedure { steps: Shuffle::for_scoring(id, procedure.steps.len()).apply(procedure.steps), ..procedure };
    note!("\nThe steps of a test procedure, shuffled into {}:", path.display());
    (1..).zip(&shuffled.steps).for_each(|(number, step)| note!("{number:>4}. {}", step.headline));
    write_atomically(path, (serde_json::to_string(&shuffled)? + "\n").as_bytes(), Durability::Disposable)
}
