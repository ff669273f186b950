//! The stages that need no model: import, crawl, build and report.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::note;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::names_in;
use hvo_core::workspace::stamps::{Stamp, state_of_files};
use hvo_data::build::{self, build_store, hash_inputs};
use hvo_data::crawl::{self, crawl};
use hvo_data::dataset::{MANIFEST, Manifest};
use hvo_data::import::{self, import};
use hvo_data::store::{State, Store, StoredProcedure, block_on};
use hvo_media::workers;
use hvo_run::settings::{Layers, Settings};
use hvo_source::{NarrationOptions, ReadOptions, name_of};
use url::Url;

use super::Project;
use super::build_preview::BuildPreview;
use super::dry_run::{DryRunPlan, Missing};
use super::stage::{Artifact, Stage};
use crate::report;

impl Project {
    /// Returns `None` if the workspace has no store.
    fn query_store<T>(&self, query: impl AsyncFnOnce(&mut Store) -> Result<T>) -> Result<Option<T>> {
        let answer = || block_on(async { query(&mut Store::read(&self.workspace).await?).await });
        self.has_store().then(answer).transpose()
    }

    pub(super) fn has_store(&self) -> bool {
        Store::path(&self.workspace).exists()
    }

    /// Reads the manifest of each built dataset. An unreadable one is `None`.
    pub(super) fn manifests(&self) -> Vec<Option<Manifest>> {
        let datasets = &self.workspace.datasets;
        names_in(datasets, MANIFEST).iter().map(|name| Manifest::read(&datasets.join(name)).ok()).collect()
    }

    fn status_command(&self) -> String {
        format!(
            "hvo status --workspace {}",
            shlex::try_quote(&self.workspace.root.to_string_lossy()).unwrap_or_default()
        )
    }

    fn media_folder(&self) -> Option<&Path> {
        Some(&*self.settings.sources.media).filter(|folder| !folder.as_os_str().is_empty())
    }
}

/// Prints a stage's result to stderr, since stdout is reserved for the result of the whole pipeline.
pub fn print_result(result: &impl ToString) {
    note!("{}", result.to_string().trim_end());
}

pub struct Import {
    pub path: PathBuf,
    pub device: DeviceChoice,
}

impl Import {
    /// The stamp changes with the source file, the local media that it names, the number of its stored procedures, and
    /// the way in which videos get their steps.
    fn stamp(&self, project: &Project) -> Result<Stamp> {
        let collection = name_of(&self.path);
        let mut named = Vec::new();
        let mut procedures = 0;
        let look_at = |stored: StoredProcedure| {
            if Path::new(&stored.collection).ends_with(&collection) {
                let local = stored.procedure.media().filter(|url| url.scheme() == "file");
                named.extend(local.flat_map(Url::to_file_path));
                procedures += 1;
            }
        };
        project.query_store(async |store| store.for_each_procedure(look_at).await)?;
        let source = self.path.canonicalize()?;
        let media = project.media_folder().map(std::path::absolute).transpose()?;
        let files = state_of_files([&source].into_iter().chain(&media).chain(&named).map(PathBuf::as_path));
        let stage = format!("import-{}", Digest::of(source.as_os_str().as_encoded_bytes()).short());
        let Settings { sources, speech, align, .. } = &project.settings;
        let cut = sources.cut()?.map(|cut| format!("{cut:?}"));
        let alignment = sources.align.then_some((&speech.model, align.min_confidence));
        Ok(Stamp::new(&project.workspace, &stage, &(files, procedures, cut, alignment)))
    }
}

impl Stage for Import {
    fn name(&self) -> String {
        format!("import {}", name_of(&self.path))
    }

    fn output(&self) -> Artifact {
        Artifact::Store
    }

    fn inputs(&self) -> Vec<Artifact> {
        Vec::new()
    }

    fn missing_files(&self, project: &Project) -> Vec<Missing> {
        if self.path.exists() {
            return Vec::new();
        }
        let input = format!("sources.import names {}, which is not there", self.path.display());
        vec![Missing::new(input, &project.settings.needs.procedures)]
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        Ok(self.path.exists() && self.stamp(project)?.is_current())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let sources = &project.settings.sources;
        let options = ReadOptions {
            media: project.media_folder().map(PathBuf::from),
            cut: sources.cut()?,
            narrated: sources.align.then_some(NarrationOptions::FOR_IMPORT),
            ..ReadOptions::default()
        };
        let request = import::ImportOptions {
            paths: vec![self.path.clone()],
            options,
            timer: sources.align.then(|| super::models::align_fn(project, self.device)).transpose()?,
            timeout: project.settings.media.timeout,
            ..import::ImportOptions::default()
        };
        let imported = import(&project.workspace, project.settings.wants(), Layers::check, request)?;
        print_result(&imported);
        imported.ensure_any()?;
        if imported.has_rejections() {
            note!("`{} --failed` lists all that was rejected.", project.status_command());
        }
        // It may have been a release, which brings settings of its own.
        project.layers.load_releases(&project.workspace.root)?;
        project.settings = project.layers.resolve()?;
        self.stamp(project)?.put()
    }
}

/// Crawls the pipeline's own URLs, or finishes the store's queue. It never starts from `crawl.start`.
pub struct Crawl {
    pub seeds: Vec<Url>,
}

impl Crawl {
    fn stamp(Project { workspace, settings, .. }: &Project) -> Stamp {
        let starts = &settings.sources.crawl;
        let lists = state_of_files(starts.iter().map(Path::new));
        Stamp::new(workspace, "crawl", &(starts, lists, &settings.datasets, settings.media.picture))
    }

    /// Lists the states that the store's crawl requests are in.
    fn states(project: &Project) -> Result<Vec<State>> {
        let tallies = project.query_store(async |store| store.tallies().await)?;
        Ok(tallies.iter().flatten().map(|tally| tally.state).collect())
    }
}

impl Stage for Crawl {
    fn name(&self) -> String {
        "crawl".into()
    }

    fn output(&self) -> Artifact {
        Artifact::Store
    }

    fn inputs(&self) -> Vec<Artifact> {
        Vec::new()
    }

    fn is_needed(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        Ok(!project.settings.sources.crawl.is_empty() || !Self::states(project)?.is_empty())
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        let states = Self::states(project)?;
        Ok(!states.is_empty() && !states.contains(&State::Waiting) && Self::stamp(project).is_current())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let Project { workspace, settings, .. } = &*project;
        let stamp = Self::stamp(project);
        let plan = crawl::CrawlOptions { seeds: self.seeds.clone(), ..crawl::CrawlOptions::default() };
        let crawled = crawl(workspace, &settings.crawl, settings.wants(), plan)?;
        print_result(&crawled);
        crawled.ensure_success(&project.status_command())?;
        stamp.put()
    }
}

pub struct Build;

impl Stage for Build {
    fn name(&self) -> String {
        "build".into()
    }

    fn output(&self) -> Artifact {
        Artifact::Datasets
    }

    fn inputs(&self) -> Vec<Artifact> {
        vec![Artifact::Store]
    }

    fn missing_files(&self, project: &Project) -> Vec<Missing> {
        let sources = &project.settings.sources;
        let has_source = !sources.import.is_empty() || !sources.crawl.is_empty();
        if has_source || project.has_store() || !project.manifests().is_empty() {
            return Vec::new();
        }
        vec![Missing::new("there is nothing to start from".into(), &project.settings.needs.procedures)]
    }

    /// A workspace of copied datasets has no store to build from.
    fn is_needed(&self, project: &Project, plan: &DryRunPlan) -> Result<bool> {
        Ok(project.has_store() || plan.is_due(&Artifact::Store) || project.manifests().is_empty())
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        let Project { workspace, settings, .. } = project;
        let inputs = project.query_store(async |store| hash_inputs(store, workspace, settings.data()).await)?;
        Ok(inputs.is_some_and(|inputs| build::stamp(workspace, settings.data(), inputs).is_current()))
    }

    fn add_to_plan(&self, project: &Project, plan: &mut DryRunPlan) -> Result<()> {
        if !plan.is_due(&Artifact::Store) {
            let previews = project.query_store(async |store| BuildPreview::of(store, &project.settings).await)?;
            plan.previews = previews.unwrap_or_default();
        }
        Ok(())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let options = build::Options { workers: workers(None), ..build::Options::default() };
        let built = build_store(&project.workspace, project.settings.data(), &options)?;
        print_result(&built);
        built.first_nonempty().map(drop)
    }
}

pub struct Report {
    /// The outputs of all other stages.
    pub inputs: Vec<Artifact>,
    pub device: DeviceChoice,
}

impl Report {
    fn stamp(project: &Project) -> Stamp {
        let workspace = &project.workspace;
        let files = state_of_files([&*workspace.runs, &workspace.report()]);
        Stamp::new(
            workspace,
            "report",
            &(project.manifests(), files, project.settings.score_on, project.settings.include_seen),
        )
    }
}

impl Stage for Report {
    fn name(&self) -> String {
        "report".into()
    }

    fn output(&self) -> Artifact {
        Artifact::Report
    }

    fn inputs(&self) -> Vec<Artifact> {
        self.inputs.clone()
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        Ok(Self::stamp(project).is_current())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let options = report::Options::new(&project.settings, self.device)?;
        let page = report::write(&project.workspace, &project.workspace.report(), &options)?;
        note!("Open {} in a browser.", page.display());
        Self::stamp(project).put()
    }
}
