use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use hvo_core::settings::table::{leaves_with, only, quoted, set};
use hvo_run::settings::describe;
use itertools::Itertools;
use toml::{Table, Value};

use super::context::{Context, UsageError};

/// Describe each setting and show its current value, as TOML that --pipeline can read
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
        // A dataset's defaults come from its type, so no layer holds them.
        let mut datasets = Table::new();
        for (name, dataset) in &context.settings.datasets {
            let mut own = Table::try_from(dataset)?;
            set(&mut own, "filters.leave_out", dataset.filters.leave_out.display().to_string());
            datasets.insert(name.clone(), own.into());
        }
        whole.insert("dataset".into(), datasets.into());
        let is_wanted =
            |key: &str| self.key.as_ref().is_none_or(|wanted| key == wanted || key.starts_with(&format!("{wanted}.")));
        let mut values: BTreeMap<_, _> = context.settings.optional_keys().map(|key| (key, None)).collect();
        values.extend(leaves_with(&whole, quoted).into_iter().map(|(key, value)| (key, Some(value))));
        values.retain(|key, _| is_wanted(&key.replace('"', "")));
        if let Some(wanted) = &self.key {
            ensure!(
                !values.is_empty(),
                UsageError(anyhow!("there is no setting {wanted}; `hvo settings` lists them all"))
            );
            whole = only(&whole, is_wanted);
        }
        let paragraph = |(key, value): (&String, &Option<Value>)| {
            let comment = describe(key).map(|description| format!("# {description}\n")).unwrap_or_default();
            match value {
                Some(value) => format!("{comment}{key} = {value}"),
                None => format!("{comment}# {key} is not set"),
            }
        };
        context.out.result(&whole, || values.iter().map(paragraph).join("\n\n"))
    }
}
