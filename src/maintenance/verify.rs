//! Checks stored data against its checksums, and says how to repair what fails.

use std::path::Path;

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::Location;
use hvo_data::store::{MediaRow, Store};
use serde::Serialize;
use url::Url;

const RESTORE: &str = "restore store.sqlite from a backup, or move it away and crawl and import again";
const FETCH_AGAIN: &str = "run `hvo verify --mend`, then `hvo crawl`";
const REBUILD: &str = "run `hvo build` again, or copy the dataset again";

#[derive(Debug, Serialize)]
pub struct Problem {
    pub what: String,
    pub remedy: String,
    /// The URL that `--mend` queues for another download.
    #[serde(skip)]
    pub fetch_again: Option<Url>,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// The number of procedures, pages, media, dataset files and runs that were checked.
    pub checked: usize,
    pub problems: Vec<Problem>,
}

/// Returns `None` if the file has the expected hash.
fn fault_of(path: &Path, expected: Digest) -> Option<String> {
    fault_in(path, Digest::of_file(path), expected)
}

fn fault_in(path: &Path, found: std::io::Result<Digest>, expected: Digest) -> Option<String> {
    match found {
        Ok(found) => (found != expected).then(|| format!("{} has changed", path.display())),
        Err(cause) => Some(format!("{} cannot be read: {cause}", path.display())),
    }
}

impl Findings {
    fn add(&mut self, what: String, remedy: impl Into<String>, fetch_again: Option<Url>) {
        self.problems.push(Problem { what, remedy: remedy.into(), fetch_again });
    }

    /// A store that is too damaged to read is reported as a problem, not as an error.
    pub async fn check_store(&mut self, workspace: &Workspace) {
        if let Err(cause) = self.scan_store(workspace).await {
            self.add(format!("{} cannot be read: {cause:#}", Store::path(workspace).display()), RESTORE, None);
        }
    }

    async fn scan_store(&mut self, workspace: &Workspace) -> Result<()> {
        let mut store = Store::read(workspace).await?;
        for fault in store.structural_faults().await? {
            self.add(format!("{} is damaged: {fault}", Store::path(workspace).display()), RESTORE, None);
        }
        self.checked += store.totals().await?.procedures as usize;
        for (id, origin) in store.damaged_procedures().await? {
            let remedy = if origin.starts_with("file:") {
                format!("import {origin} again")
            } else {
                "run `hvo crawl --reparse`".into()
            };
            self.add(format!("the store's record of {id} is damaged"), remedy, None);
        }

        let progress = Progress::unbounded("checking pages and media");
        let mut page_cursor = 0;
        let mut media_cursor = String::new();
        loop {
            let pages = store.next_pages(&mut page_cursor, None).await?;
            let media = store.next_media(&mut media_cursor).await?;
            let batch = pages.len() + media.len();
            if batch == 0 {
                return Ok(());
            }
            for page in pages.into_iter().filter(|page| page.body().is_err()) {
                self.add(format!("the stored copy of {} is damaged", page.url), FETCH_AGAIN, Some(page.url));
            }
            for (url, row) in media {
                self.check_medium(workspace, url.parse()?, row);
            }
            self.checked += batch;
            progress.advance(batch);
        }
    }

    fn check_medium(&mut self, workspace: &Workspace, url: Url, row: Option<MediaRow>) {
        let fault = match row {
            Some(MediaRow { digest, is_blob: true }) => fault_of(&digest.path_in(&workspace.blobs), digest)
                .map(|fault| format!("{fault}; it is the copy of {url}")),
            Some(MediaRow { digest, is_blob: false }) => fault_of(&url.to_file_path().unwrap_or_default(), digest),
            None => Some(format!("the store's record of {url} is damaged")),
        };
        match (fault, url.scheme(), row) {
            (None, ..) => {}
            (Some(fault), "file", Some(MediaRow { is_blob: true, .. })) => {
                self.add(fault, "import its procedures again with --copy", None)
            }
            (Some(fault), "file", _) => {
                self.add(fault, "restore the file, or import its procedures again to take it as it is", None)
            }
            (Some(fault), ..) => self.add(fault, FETCH_AGAIN, Some(url)),
        }
    }

    pub fn check_runs(&mut self, workspace: &Workspace) {
        for verdict in super::models::verify_runs(workspace) {
            self.checked += 1;
            if let Err(cause) = verdict {
                self.add(format!("{cause:#}"), "copy the run again, or train it anew", None);
            }
        }
    }

    pub fn check_dataset(&mut self, place: &Location) {
        let manifest = match place.manifest() {
            Ok(manifest) => manifest,
            Err(cause) => return self.add(format!("{cause:#}"), REBUILD, None),
        };
        let files: Vec<_> = manifest.listed().collect();
        let progress = Progress::new(&format!("checking {}", manifest.name), files.len());
        for file in files {
            if let Some(fault) = fault_in(&place.path().join(&file.path), place.digest_of(file), file.sha256) {
                self.add(fault, REBUILD, None);
            }
            self.checked += 1;
            progress.advance(1);
        }
    }
}
