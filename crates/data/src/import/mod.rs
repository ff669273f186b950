//! Imports files, folders and links-only releases into the store.

mod collection;
mod importer;
mod outcome;
mod preview;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::console::note;
use hvo_core::procedure::Procedure;
use hvo_core::workspace::Workspace;
use hvo_media::MediaError;
use hvo_source::ReadOptions;

use self::collection::CollectionChooser;
use self::importer::Importer;
pub(crate) use self::outcome::Imported;
use self::outcome::{Details, ReleaseSummary};
use crate::crawl::{allow_host, is_plainly_private, report_private_hosts};
use crate::curate::DownloadPolicy;
use crate::release::{CheckPipeline, Release};
use crate::store::{Blobs, Store, block_on};

/// Finds the times of a procedure's steps. An `Unreadable` error rejects the procedure.
pub type AlignFn = Box<dyn FnMut(Procedure) -> Result<Procedure, MediaError>>;

#[derive(Default)]
pub struct ImportOptions {
    pub paths: Vec<PathBuf>,
    /// By default each path gets its own collection, named after it.
    pub collection: Option<String>,
    pub copies_media: bool,
    pub is_dry_run: bool,
    /// Private hosts that a crawl may then contact.
    pub allowed_hosts: Vec<String>,
    pub options: ReadOptions,
    /// Aligns the procedures that have a recording and no times.
    pub timer: Option<AlignFn>,
    /// This is the setting `media.timeout`.
    pub timeout: u32,
}

pub fn import(
    workspace: &Workspace,
    policy: DownloadPolicy,
    check: CheckPipeline,
    mut request: ImportOptions,
) -> Result<Imported> {
    for path in &request.paths {
        ensure!(path.exists(), "there is no file or folder {}", path.display());
    }
    let release = release_among(&request.paths)?;
    // A dry run is a real import into a workspace that is thrown away.
    let scratch = request.is_dry_run.then(tempfile::tempdir).transpose()?;
    let target = scratch.as_ref().map_or(workspace.clone(), |folder| Workspace::within(folder.path()));
    block_on(async {
        let mut store = Store::write(&target).await?;
        let mut tx = store.begin().await?;
        for host in &request.allowed_hosts {
            allow_host(&mut tx, host).await?;
        }
        tx.commit().await?;

        let (found, private) = if let Some(release) = release {
            let pages = release.import(&mut store, &target, check).await?;
            let private = release.urls().filter(is_plainly_private).collect();
            (Details::Release { release: ReleaseSummary::of(&release, pages) }, private)
        } else {
            let blobs = (!request.is_dry_run).then(|| Blobs::for_writing(&target)).transpose()?;
            let mut importer = Importer::new(&mut request, policy, blobs);
            let is_beside_a_store = request.is_dry_run && Store::path(workspace).exists();
            let mut real_store = if is_beside_a_store { Some(Store::read(workspace).await?) } else { None };
            for path in &request.paths {
                let chooser = CollectionChooser { path, options: &request.options, renewed: &request.paths };
                let collection = chooser
                    .collection(real_store.as_mut().unwrap_or(&mut store), request.collection.as_deref())
                    .await?;
                importer.import(&mut store, path, &collection).await?;
            }
            if let Some(folder) = importer.uncut_folder {
                note!(
                    "{}: its videos are taken for the steps of one procedure. If each is a whole recording, --cut 5 or \
                     --cut shots makes a procedure of each.",
                    folder.display()
                );
            }
            (Details::Records(importer.summary.into()), importer.private_urls)
        };
        let allowed = store.named_hosts().await?;
        report_private_hosts(private.into_iter().filter(|url| !allowed.contains(url.host_str().unwrap_or_default())));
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
