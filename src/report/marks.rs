//! The view of marks: what the workspace's files of marks hold, and how to build again with a new one.

use std::collections::BTreeMap;

use anyhow::Result;
use hvo_core::settings::table::leaves;
use hvo_data::curate::{DatasetSettings, LeaveOutList, SplitSettings};
use hvo_data::dataset::Dataset;
use hvo_media::MediaSettings;
use hvo_run::settings::Settings;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;

use super::views::list;

pub struct Marks {
    /// The name of the workspace's file of marks, and the lines of all such files, which a new file must keep.
    filed: Option<(String, Vec<String>)>,
    is_named_for_every_dataset: bool,
    /// The settings that a plain `hvo build` would use.
    plain_build: Vec<(String, toml::Value)>,
}

#[derive(Serialize)]
struct Recipe<'a> {
    dataset: BTreeMap<&'a String, &'a DatasetSettings>,
    media: &'a MediaSettings,
    split: &'a SplitSettings,
}

impl Recipe<'_> {
    /// A manifest holds no path, so the split's table cannot be compared.
    fn values(&self) -> Result<Vec<(String, toml::Value)>> {
        Ok(leaves(&toml::Table::try_from(self)?).into_iter().filter(|(key, _)| key != "split.table").collect())
    }
}

impl Marks {
    pub fn of(settings: &Settings) -> Result<Self> {
        let files = settings.data().marks()?;
        let name = files.keys().find_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
        let lines = files.values().flat_map(LeaveOutList::lines).unique().map(String::from).collect();
        let mut enabled = settings.datasets.values().filter(|dataset| dataset.enabled);
        let recipe =
            Recipe { dataset: settings.datasets.iter().collect(), media: &settings.media, split: &settings.split };
        Ok(Self {
            filed: name.map(|name| (name, lines)),
            is_named_for_every_dataset: enabled.all(|dataset| !dataset.filters.leave_out.as_os_str().is_empty()),
            plain_build: recipe.values()?,
        })
    }

    /// Passes the marks that are already in files to site/marks.js.
    pub fn script(&self) -> String {
        format!("marks.take({});\n", json!(self.filed.as_ref().map(|(_, lines)| lines)))
    }

    pub fn section(&self, datasets: &[Dataset]) -> Result<Markup> {
        let name = self.filed.as_ref().map_or("marks.jsonl", |(name, _)| name);
        Ok(html! {
            p {
                "These are marked to be left out. The browser remembers them until you save them, and then the file is what counts. "
                @if self.filed.is_some() { "Save it over your " (name) "." } @else { "Save it beside the workspace's hvo.toml." }
            }
            @if !self.is_named_for_every_dataset {
                p { "Add these lines to the end of hvo.toml:" }
                pre.lines { "[marks]\nleave_out = " (toml::Value::from(name)) }
            }
            p { "Then build the datasets again, with the settings that they have now:" }
            pre.command { (self.build_command(datasets)?) }
            (list(html! { button name="save" type="button" value=(name) { "Save " (name) } }))
        })
    }

    fn build_command(&self, datasets: &[Dataset]) -> Result<String> {
        let mut values = Vec::new();
        for manifest in datasets.iter().map(|dataset| &dataset.manifest) {
            let dataset = [(&manifest.name, &manifest.recipe.dataset)].into();
            values.extend(Recipe { dataset, media: &manifest.recipe.media, split: &manifest.recipe.split }.values()?);
        }
        let changed = values.iter().filter(|value| !self.plain_build.contains(value)).unique_by(|(key, _)| key);
        let flags = changed.flat_map(|(key, value)| ["--set".into(), format!("{key}={value}")]).collect_vec();
        Ok(shlex::try_join(["hvo", "build"].into_iter().chain(flags.iter().map(String::as_str)))?)
    }
}
