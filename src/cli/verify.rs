use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::console::{count, note};
use hvo_core::workspace::names_in;
use hvo_data::dataset::{Location, MANIFEST};
use hvo_data::store::{Store, block_on};

use super::context::Context;
use crate::maintenance::Findings;

/// Check the store, its media, the datasets and the runs against their checksums
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo verify")]
pub struct Args {
    /// Check only this dataset, by name, path or URL
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// Queue damaged downloads, so that `hvo crawl` fetches them again
    #[arg(long, conflicts_with = "dataset")]
    mend: bool,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let workspace = &context.workspace;
        let mut findings = Findings::default();
        if let Some(wanted) = &self.dataset {
            findings.check_dataset(&Location::find(workspace, wanted)?);
        } else {
            let datasets = names_in(&workspace.datasets, MANIFEST);
            let has_store = Store::path(workspace).exists();
            ensure!(
                has_store || !datasets.is_empty(),
                "there is no store and no dataset in {}",
                workspace.root.display()
            );
            if has_store {
                block_on(async {
                    findings.check_store(workspace).await;
                    Ok(())
                })?;
            }
            datasets.iter().for_each(|name| findings.check_dataset(&Location::Folder(workspace.datasets.join(name))));
            findings.check_runs(workspace);
        }
        if self.mend {
            let downloads: Vec<_> = findings.problems.extract_if(.., |problem| problem.fetch_again.is_some()).collect();
            block_on(async {
                let mut store = Store::write(workspace).await?;
                let mut change = store.begin().await?;
                for url in downloads.iter().flat_map(|problem| &problem.fetch_again) {
                    change.fetch_again(url).await?;
                }
                change.commit().await
            })?;
            note!("Queued {} for `{}`.", count(downloads.len(), "damaged download"), context.command_line("crawl"));
        }

        context.out.result(&findings, || {
            let lines: String = findings
                .problems
                .iter()
                .map(|problem| format!("{}\n  To mend it, {}.\n", problem.what, problem.remedy))
                .collect();
            format!(
                "{lines}Checked {}: {}.",
                count(findings.checked, "item"),
                count(findings.problems.len(), "problem")
            )
        })?;
        ensure!(findings.problems.is_empty(), "the check found damage");
        Ok(())
    }
}
