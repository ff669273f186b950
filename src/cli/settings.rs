use anyhow::{Result, anyhow};
use hvo_core::settings::table::{leaves, only, set};
use itertools::Itertools;
use toml::Table;

use super::context::{Context, WrongUsage};

/// Show the settings as they stand after every layer, in a form that a pipeline's file can hold
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo settings
  hvo settings media
  hvo settings berson.train --pipeline paper")]
pub struct Args {
    /// Only this table or key, such as a method's name
    key: Option<String>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let mut whole = context.layers.whole();
        whole.insert("size".into(), context.layers.size().name().into());
        // A dataset's own defaults are in no layer.
        let mut datasets = Table::new();
        for (name, dataset) in &context.settings.datasets {
            let mut own = Table::try_from(dataset)?;
            set(&mut own, "filters.leave_out", dataset.filters.leave_out.display().to_string());
            datasets.insert(name.clone(), own.into());
        }
        whole.insert("dataset".into(), datasets.into());
        if let Some(wanted) = &self.key {
            whole = only(&whole, |key| key == wanted || key.starts_with(&format!("{wanted}.")));
            if whole.is_empty() {
                return Err(WrongUsage(anyhow!("there is no setting {wanted}; `hvo settings` lists them all")).into());
            }
        }
        let lines = || leaves(&whole).iter().map(|(key, value)| format!("{key} = {value}")).join("\n");
        context.out.result(&whole, lines)
    }
}
