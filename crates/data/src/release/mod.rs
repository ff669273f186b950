//! A links-only release: a dataset published without its text and media, and rebuilt from its sources.

mod comparison;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::had_secrets;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{Durability, ensure_format, paths_in, read_versioned, write_atomically, write_json};
use hvo_core::workspace::{Workspace, is_name};
use hvo_source::page::{group_of, web_link};
use hvo_source::{head_of, read_document};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::comparison::Comparison;
use crate::curate::{DatasetSettings, Requirement, SplitSettings};
use crate::dataset::{BuildSettings, Dataset, Link};
use crate::store::Store;

pub const FILE: &str = "release.json";
const FORMAT: u32 = 1;
/// This folder of the workspace holds NAME.json, the release itself, and NAME.toml, its settings as a pipeline.
const FOLDER: &str = "releases";

/// Refuses a pipeline whose settings are wrong. The caller supplies it, since this crate knows only some settings.
pub type CheckPipeline = fn(&toml::Table) -> Result<()>;

#[derive(Serialize, Deserialize)]
pub struct Release {
    format: u32,
    /// `import` recognizes a release by this key.
    #[serde(rename = "links_only_release")]
    pub name: String,
    pub fingerprint: Digest,
    pub recipe: BuildSettings,
    pub procedures: Vec<Link>,
}

/// Returns the URL to crawl for this procedure. A URL that an imported file merely stated would give other ids.
fn page_of(link: &Link) -> Option<Url> {
    web_link(None, &link.url).filter(|url| group_of(url) == link.group)
}

/// Refuses pages or media whose URLs differed only in their secrets, since nobody could fetch them from the release.
fn ensure_distinct_urls(links: &[Link]) -> Result<()> {
    const CAUSE: &str =
        "once what may be a secret is removed from it, so nobody could rebuild the release. Export another format";
    let pages = links.iter().filter(|link| !link.url.is_empty()).map(|link| (&link.url, &link.group));
    for (url, groups) in pages.unique().into_group_map().into_iter().sorted() {
        // Imported procedures of several groups may well state one URL.
        let has_collapsed = groups.len() > 1 && groups.iter().any(|group| had_secrets(group));
        ensure!(!has_collapsed, "{} pages have the URL {url} {CAUSE}", groups.len());
    }
    let media = links.iter().flat_map(|link| &link.media).filter_map(|one| Some((one.url.as_ref()?, one.sha256)));
    for (url, files) in media.unique().into_group_map().into_iter().sorted() {
        ensure!(files.len() == 1, "{} media files have the URL {url} {CAUSE}", files.len());
    }
    Ok(())
}

impl Release {
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let manifest = &dataset.manifest;
        let name = manifest.name.clone();
        let fingerprint = manifest.stats.fingerprint;
        let mut recipe = manifest.recipe.clone();
        recipe.dataset.collections.clear();
        let procedures = dataset.links()?;
        ensure_distinct_urls(&procedures)?;
        Ok(Self { format: FORMAT, name, fingerprint, recipe, procedures })
    }

    /// Returns `None` unless `path` is a release, or a folder that holds one.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let file = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
        if !(file.is_file() && head_of(&file).is_ok_and(|head| head.contains(r#""links_only_release":"#))) {
            return Ok(None);
        }
        let damaged = || format!("the release {} is damaged", file.display());
        let json: serde_json::Value = serde_json::from_str(&read_document(&file)?).with_context(damaged)?;
        ensure_format(
            &file,
            json["format"].as_u64().and_then(|format| format.try_into().ok()).unwrap_or(FORMAT),
            FORMAT,
        )?;
        let release = Self::deserialize(json).with_context(damaged)?;
        ensure!(is_name(&release.name), "{}: {:?} cannot name a dataset", damaged(), release.name);
        Ok(Some(release))
    }

    /// Returns the imported release that the dataset of this name is rebuilt from.
    pub fn imported(workspace: &Workspace, name: &str) -> Result<Option<Self>> {
        let file = workspace.root.join(FOLDER).join(format!("{name}.json"));
        file.exists().then(|| read_versioned(&file, FORMAT)).transpose()
    }

    /// Lists the pipeline files of the releases in the workspace at `root`.
    pub fn pipelines(root: &Path) -> BTreeSet<PathBuf> {
        let files = paths_in(&root.join(FOLDER));
        files.filter(|file| file.extension().is_some_and(|extension| extension == "toml")).collect()
    }

    pub fn by_id(self) -> HashMap<String, Link> {
        self.procedures.into_iter().map(|link| (link.id.clone(), link)).collect()
    }

    pub fn urls(&self) -> impl Iterator<Item = Url> {
        let media = self.procedures.iter().flat_map(|link| &link.media).filter_map(|medium| medium.url.clone());
        self.procedures.iter().filter_map(page_of).chain(media)
    }

    pub fn without_url(&self) -> usize {
        self.procedures.iter().filter(|link| page_of(link).is_none()).count()
    }

    /// Saves the release's settings in the workspace, queues its pages, and returns the number of pages.
    pub async fn import(&self, store: &mut Store, workspace: &Workspace, check: CheckPipeline) -> Result<usize> {
        ensure!(
            !Self::pipelines(&workspace.root).is_empty() || store.totals().await?.procedures == 0,
            "a release brings its own settings and datasets, so it needs a workspace of its own: name a new one with --workspace"
        );
        let pipeline = self.pipeline(check).context("the release's settings cannot be used")?;
        let pages: BTreeSet<Url> = self.procedures.iter().filter_map(page_of).collect();
        let mut tx = store.begin().await?;
        for page in &pages {
            tx.put_seed(page, None, None).await?;
        }
        let file = |extension| workspace.root.join(FOLDER).join(format!("{}.{extension}", self.name));
        write_json(&file("json"), self)?;
        write_atomically(&file("toml"), pipeline.as_bytes(), Durability::Synced)?;
        tx.commit().await?;
        Ok(pages.len())
    }

    /// The pipeline requests all the media that the dataset holds, since a crawl fetches only what is requested.
    fn pipeline(&self, check: CheckPipeline) -> Result<String> {
        let BuildSettings { contents, partial, dataset, media, split } = &self.recipe;
        let fetch = partial.has_media().then(|| Requirement::of(*partial));
        let mut dataset = DatasetSettings { require: Requirement::of(*contents), fetch, ..dataset.clone() };
        dataset.filters.require_text |= contents.text;
        let pipeline = toml::Table::from_iter([
            ("media".into(), toml::Value::try_from(media)?),
            // Splits are rebuilt as they were published, even if this version of hvo finds leaks in them.
            ("split".into(), toml::Value::try_from(SplitSettings { keep_leaks: true, ..split.clone() })?),
            ("dataset".into(), toml::Value::try_from(HashMap::from([(&self.name, dataset)]))?),
        ]);
        check(&pipeline).map(|()| pipeline.to_string())
    }
}
