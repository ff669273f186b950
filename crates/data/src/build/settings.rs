//! The part of the settings that a build reads.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use hvo_media::MediaSettings;
use hvo_source::read_text;

use crate::curate::{DatasetSettings, LeaveOutList, SplitSettings};

#[derive(Clone, Copy)]
pub struct DataSettings<'a> {
    pub media: &'a MediaSettings,
    pub split: &'a SplitSettings,
    pub datasets: &'a BTreeMap<String, DatasetSettings>,
}

impl<'a> DataSettings<'a> {
    /// Reads the files that the enabled datasets' `filters.leave_out` name.
    pub fn marks(self) -> Result<BTreeMap<&'a Path, LeaveOutList>> {
        let mut files = BTreeMap::new();
        for (name, dataset) in self.datasets {
            let file = dataset.filters.leave_out.as_path();
            if dataset.enabled && !file.as_os_str().is_empty() {
                let marked = read_text(file).and_then(|text| LeaveOutList::parse(&text));
                let setting = || format!("dataset.{name}.filters.leave_out is {}", file.display());
                files.insert(file, marked.with_context(setting)?);
            }
        }
        Ok(files)
    }
}
