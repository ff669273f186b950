use anyhow::{Result, ensure};
use hvo_core::console::{count, table};
use hvo_data::build::lock;
use hvo_data::store::{Store, block_on};
use indicatif::HumanBytes;
use serde_json::json;

use super::context::Context;
use crate::maintenance::Garbage;

/// Free what nothing refers to. Datasets, runs and the media of stored procedures always stay
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo gc --dry-run")]
pub struct Args {
    /// Say what would be freed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Declare that no other workspace uses the blobs folder, where that is outside this one
    #[arg(long)]
    unshared: bool,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let workspace = &context.workspace;
        let garbage = block_on(async {
            // Without a store every blob would count as garbage.
            drop(Store::read(workspace).await?);
            let root = workspace.root.canonicalize()?;
            ensure!(
                self.unshared || workspace.blobs.canonicalize().map_or(true, |blobs| blobs.starts_with(root)),
                "{} is outside the workspace, so another may keep its media there too. If none does, pass --unshared",
                workspace.blobs.display()
            );
            let mut store = Store::write(workspace).await?;
            let _datasets = lock(workspace)?;
            let garbage = Garbage::find(&mut store, workspace, &context.settings).await?;
            if !self.dry_run {
                garbage.free(&mut store).await?;
            }
            Ok(garbage)
        })?;
        let sets = [
            ("media that no procedure names", &garbage.blobs),
            ("cached samples and features", &garbage.cache),
            ("replaced and unfinished datasets", &garbage.leftovers),
        ];
        let bytes: u64 = sets.iter().map(|(_, set)| set.bytes).sum();
        context.out.result(&json!({"bytes": bytes, "dry_run": self.dry_run, "found": garbage}), || {
            let rows =
                sets.map(|(what, set)| [what.into(), count(set.files, "file"), HumanBytes(set.bytes).to_string()]);
            format!("{} {}.\n{}", if self.dry_run { "Would free" } else { "Freed" }, HumanBytes(bytes), table(1, rows))
        })
    }
}
