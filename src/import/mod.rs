//! Files, folders and links-only releases into the store.

mod importer;
mod outcome;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::importer::Importer;
pub use self::outcome::Imported;
use self::outcome::{Found, Listed};
use crate::release::Release;
use crate::settings::Settings;
use crate::source::{ReadOptions, name_of};
use crate::store::{Blobs, Store, block_on};
use crate::workspace::Workspace;

#[derive(Default)]
pub struct Request {
    pub paths: Vec<PathBuf>,
    /// By default each path has its own, under its name.
    pub collection: Option<String>,
    pub copies_media: bool,
    pub is_dry_run: bool,
    pub options: ReadOptions,
}

pub fn import(workspace: &Workspace, settings: &Settings, request: Request) -> Result<Imported> {
    for path in &request.paths {
        ensure!(path.exists(), "there is no file or folder {}", path.display());
    }
    let release = release_among(&request.paths)?;
    // A dry run is a real import into a workspace that is thrown away.
    let scratch = request.is_dry_run.then(tempfile::tempdir).transpose()?;
    let target = scratch.as_ref().map_or(workspace.clone(), |folder| Workspace::within(folder.path()));
    block_on(async {
        let mut store = Store::write(&target).await?;
        let found = if let Some(release) = release {
            let pages = release.import(&mut store, &target).await?;
            Found::Release { release: Listed::of(&release, pages) }
        } else {
            let copy_to =
                (request.copies_media && !request.is_dry_run).then(|| Blobs::for_writing(&target)).transpose()?;
            let mut importer = Importer::new(request.options, settings.wants(), copy_to, request.is_dry_run);
            for path in &request.paths {
                let collection = request.collection.clone().unwrap_or_else(|| name_of(path));
                importer.import(&mut store, path, &collection).await?;
            }
            if request.is_dry_run && Store::path(workspace).exists() {
                importer.count_replaced_in(&mut Store::read(workspace).await?).await?;
            }
            Found::Records(importer.summary)
        };
        Ok(Imported { totals: store.totals().await?, found, is_dry_run: request.is_dry_run })
    })
}

fn release_among(paths: &[PathBuf]) -> Result<Option<Release>> {
    for path in paths {
        if let Some(release) = Release::at(path)? {
            ensure!(paths.len() == 1, "{} is a release, which is imported by itself", path.display());
            return Ok(Some(release));
        }
    }
    Ok(None)
}
