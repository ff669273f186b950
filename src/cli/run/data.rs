//! The stages of `hvo run` that fill the store and build the datasets.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Runner;
use super::forecast::Forecast;
use crate::cli::context::{Context, block_on};
use crate::dataset::MANIFEST;
use crate::digest::Digest;
use crate::source::name_of;
use crate::stamps::{Stamp, inputs_of_build, state_of_files};
use crate::store::Store;
use crate::workspace::names_in;

impl Runner {
    pub(super) fn note_missing_sources(&mut self) {
        let Context { workspace, settings, .. } = &self.context;
        for path in settings.sources.import.iter().filter(|path| !path.exists()) {
            self.needs.lack(
                format!("sources.import names {}, which is not there", path.display()),
                &settings.needs.procedures,
            );
        }
        if self.has_no_source()
            && !Store::path(workspace).exists()
            && names_in(&workspace.datasets, MANIFEST).is_empty()
        {
            self.needs.lack("there is nothing to start from".into(), &settings.needs.procedures);
        }
    }

    fn has_no_source(&self) -> bool {
        let sources = &self.context.settings.sources;
        sources.import.is_empty() && sources.crawl.is_empty()
    }

    /// `None` without a store.
    fn ask<T>(&self, question: impl AsyncFnOnce(&mut Store) -> Result<T>) -> Result<Option<T>> {
        let workspace = &self.context.workspace;
        let answer = || block_on(async { question(&mut Store::read(workspace).await?).await });
        Store::path(workspace).exists().then(answer).transpose()
    }

    pub(super) fn import(&mut self) -> Result<()> {
        let sources = self.context.settings.sources.clone();
        let media = Some(&*sources.media).filter(|folder| !folder.as_os_str().is_empty());
        for path in &sources.import {
            let stamp = |runner: &Self| runner.stamp_of_import(path, media);
            self.stage(format!("import {}", name_of(path)), path.exists() && stamp(self)?.is_current(), |runner| {
                let media = media.into_iter().flat_map(|folder| [Path::new("--media"), folder]);
                runner.hvo([Path::new("import")].into_iter().chain(media).chain([Path::new("--"), path]))?;
                stamp(runner)?.put()
            })?;
        }
        Ok(())
    }

    /// Follows the source, the local media that it named, and what the store still has of it.
    fn stamp_of_import(&self, path: &Path, media: Option<&Path>) -> Result<Stamp> {
        let (collection, mut named, mut procedures) = (name_of(path), Vec::new(), 0);
        self.ask(async |store| {
            let note = |stored: crate::store::Stored| {
                if stored.collection == collection {
                    let local = stored.procedure.media().filter(|url| url.scheme() == "file");
                    named.extend(local.flat_map(url::Url::to_file_path));
                    procedures += 1;
                }
            };
            store.for_each_procedure(note).await
        })?;
        let (source, workspace) = (path.canonicalize()?, &self.context.workspace);
        let media = media.map(std::path::absolute).transpose()?;
        let files = state_of_files([&source].into_iter().chain(&media).chain(&named).map(PathBuf::as_path));
        let stage = format!("import-{}", Digest::of(source.as_os_str().as_encoded_bytes()).short());
        Ok(Stamp::new(workspace, &stage, &(files, procedures)))
    }

    /// Only from the pipeline's own addresses, or to finish what the store has queued: never from `crawl.start`.
    pub(super) fn crawl(&mut self) -> Result<()> {
        let starts = self.context.settings.sources.crawl.clone();
        let tallies = self.ask(async |store| store.tallies().await)?.unwrap_or_default();
        if starts.is_empty() && tallies.is_empty() {
            return Ok(());
        }
        let Context { workspace, settings, .. } = &self.context;
        let lists = state_of_files(starts.iter().map(Path::new));
        let stamp = Stamp::new(workspace, "crawl", &(&starts, lists, &settings.datasets, settings.media.picture));
        let is_finished =
            !tallies.is_empty() && tallies.iter().all(|tally| tally.state != crate::store::State::Waiting);
        self.stage("crawl".into(), is_finished && stamp.is_current(), |runner| {
            runner.hvo(["crawl", "--"].into_iter().chain(starts.iter().map(String::as_str)))?;
            stamp.put()
        })
    }

    pub(super) fn build(&mut self) -> Result<()> {
        let Context { workspace, settings, .. } = &self.context;
        let inputs = self.ask(async |store| inputs_of_build(store, workspace, settings).await)?;
        if inputs.is_none() && !self.is_due("") && !names_in(&workspace.datasets, MANIFEST).is_empty() {
            return Ok(());
        }
        let is_current = inputs.is_some_and(|inputs| Stamp::of_build(workspace, settings, inputs).is_current());
        if self.is_dry_run && !is_current && !self.is_due("") {
            self.forecasts = self.ask(async |store| Forecast::of(store, settings).await)?.unwrap_or_default();
        }
        self.stage("build".into(), is_current && !self.is_due(""), |runner| runner.hvo(["build"]))
    }
}
