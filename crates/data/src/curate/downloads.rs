//! Decides which remote media the pipeline's datasets need.

use std::collections::BTreeMap;

use hvo_core::procedure::Procedure;
use hvo_media::ImageSource;
use url::Url;

use super::{DatasetSettings, MediaInfo, Requirement, curate};

#[derive(Clone, Copy)]
pub struct DownloadPolicy<'a> {
    pub datasets: &'a BTreeMap<String, DatasetSettings>,
    pub image: ImageSource,
}

impl DownloadPolicy<'_> {
    /// Returns the media URLs to fetch for `procedure`, ignoring datasets that would reject it anyway.
    pub fn downloads(self, collection: &str, procedure: &Procedure) -> Vec<Url> {
        let mut urls = Vec::new();
        if procedure.media().all(|url| url.scheme() == "file") {
            return urls;
        }
        for dataset in
            self.datasets.values().filter(|dataset| dataset.takes(collection) && dataset.downloads(Requirement::Image))
        {
            // A procedure without text is kept if no other has text either. That is not known yet, so assume it.
            let dataset = if dataset.finds_text_in(procedure) { dataset } else { &dataset.without_text() };
            let kept = curate(procedure, dataset, self.image, &|_, _| Ok(MediaInfo::default()));
            for step in kept.map(|kept| kept.steps).unwrap_or_default() {
                let clip = step.clip.filter(|_| dataset.downloads(Requirement::Video));
                for medium in clip.into_iter().chain(step.image) {
                    if medium.url.scheme() != "file" && !urls.contains(medium.url) {
                        urls.push(medium.url.clone());
                    }
                }
            }
        }
        urls
    }
}
