use anyhow::{Result, ensure};
use hvo_core::console::count;
use hvo_data::store::{Store, block_on};
use serde_json::json;

use super::context::Context;

/// Take collections out of the store. Your files, and the datasets built so far, stay as they are
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo remove steps\n\n`hvo crawl --reparse` brings a crawled collection back.")]
pub struct Args {
    /// As `hvo status` lists them
    #[arg(required = true, value_name = "COLLECTION")]
    collections: Vec<String>,
}

impl Args {
    pub fn run(mut self, context: Context) -> Result<()> {
        self.collections.sort();
        self.collections.dedup();
        let (removed, totals) = block_on(async {
            let stored = Store::read(&context.workspace).await?.collections().await?;
            let names: Vec<String> = stored.into_iter().map(|(name, _)| name).collect();
            let mut store = Store::write(&context.workspace).await?;
            let mut removed = 0;
            let mut change = store.begin().await?;
            for name in &self.collections {
                let (rejected, procedures) = change.forget_collection(name).await?;
                ensure!(rejected + procedures > 0, "there is no collection {name:?}; the store has {names:?}");
                removed += procedures;
            }
            change.commit().await?;
            Ok((removed, store.totals().await?))
        })?;
        let result = json!({"removed": removed, "procedures": totals.procedures, "failed": totals.failed});
        context.out.result(&result, || {
            format!("Removed {}. The store has {}.", count(removed, "procedure"), count(totals.procedures, "procedure"))
        })
    }
}
