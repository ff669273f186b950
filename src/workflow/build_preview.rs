//! Predicts how many stored procedures a build would keep, without decoding any media.

use std::collections::BTreeMap;

use anyhow::Result;
use hvo_core::console::count;
use hvo_data::curate::{MediaInfo, MissingMedia, Reason, curate};
use hvo_data::store::{Store, StoredProcedure};
use hvo_run::settings::Settings;

#[derive(Default)]
pub struct BuildPreview {
    kept: usize,
    rejected: BTreeMap<Reason, usize>,
}

impl BuildPreview {
    /// Returns a preview of each enabled dataset, by name.
    pub async fn of(store: &mut Store, settings: &Settings) -> Result<BTreeMap<String, Self>> {
        let enabled = settings.datasets.iter().filter(|(_, dataset)| dataset.enabled);
        let mut each: Vec<_> = enabled.map(|named| (named, Self::default())).collect();
        let media = store.all_media().await?;
        let add = |StoredProcedure { collection, procedure }: StoredProcedure| {
            for ((_, dataset), preview) in each.iter_mut().filter(|((_, dataset), _)| dataset.takes(&collection)) {
                let find_media =
                    &|url: &_, _| media.get(url).map(|_| MediaInfo::default()).ok_or(MissingMedia::Unavailable);
                match curate(&procedure, dataset, settings.media.picture, find_media) {
                    Ok(_) => preview.kept += 1,
                    Err(rejection) => *preview.rejected.entry(rejection.reason).or_default() += 1,
                }
            }
        };
        store.for_each_procedure(add).await?;
        Ok(each.into_iter().map(|((name, _), preview)| (name.clone(), preview)).collect())
    }

    /// Returns `None` if the build would keep any procedure.
    pub fn why_empty(&self) -> Option<String> {
        let commonest = self.rejected.iter().max_by_key(|(_, procedures)| **procedures);
        let why = commonest
            .map(|(reason, &procedures)| format!(", with {} rejected as {reason}", count(procedures, "procedure")));
        (self.kept == 0).then(|| format!("would be empty{}", why.unwrap_or_default()))
    }
}
