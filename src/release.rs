//! A links-only release: a dataset published without its text and media, and rebuilt from its sources.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::crawl::is_plainly_private;
use crate::curate::{DatasetSettings, Requirement};
use crate::dataset::{Link, Manifest, Recipe, RejectedEntry};
use crate::digest::Digest;
use crate::files::{Durability, ensure_format, read_versioned, write_atomically, write_json};
use crate::pipeline::Layers;
use crate::procedure::Split;
use crate::source::page::{group_of, web_link};
use crate::source::{head_of, read_document};
use crate::store::Store;
use crate::workspace::{Workspace, is_name};

pub const FILE: &str = "release.json";
const FORMAT: u32 = 1;
/// Within a workspace: NAME.json as it was imported, and NAME.toml, its settings as a pipeline.
const FOLDER: &str = "releases";

#[derive(Serialize, Deserialize)]
pub struct Release {
    format: u32,
    /// Its key is how `import` tells a release from records.
    #[serde(rename = "links_only_release")]
    pub name: String,
    pub fingerprint: Digest,
    pub recipe: Recipe,
    pub procedures: Vec<Link>,
}

/// How a rebuilt dataset stands to its release.
#[derive(Default, Serialize)]
pub struct Comparison {
    pub same_fingerprint: bool,
    pub same_settings: bool,
    pub changed: Vec<Difference>,
    pub gone: Vec<Difference>,
    pub no_url: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub id: String,
    pub detail: String,
}

/// The page that gives a procedure of this id when it is crawled. A `url` that a file stated gives other ids.
fn page_of(link: &Link) -> Option<Url> {
    web_link(None, &link.url).filter(|url| group_of(url) == link.group)
}

impl Release {
    pub fn of(manifest: &Manifest, folder: &Path) -> Result<Self> {
        let (name, fingerprint, mut recipe) =
            (manifest.name.clone(), manifest.stats.fingerprint, manifest.recipe.clone());
        recipe.dataset.collections.clear();
        Ok(Self { format: FORMAT, name, fingerprint, recipe, procedures: Link::read_all(folder)? })
    }

    /// `None` unless `path` is a release, or the folder of one.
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

    /// The one that the workspace's dataset of this name rebuilds.
    pub fn imported(workspace: &Workspace, name: &str) -> Result<Option<Self>> {
        let file = workspace.root.join(FOLDER).join(format!("{name}.json"));
        file.exists().then(|| read_versioned(&file, FORMAT)).transpose()
    }

    /// The settings of the releases that were imported into the workspace at `root`.
    pub fn pipelines(root: &Path) -> BTreeSet<PathBuf> {
        let files = root.join(FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "toml")).collect()
    }

    pub fn splits(&self) -> HashMap<String, Split> {
        self.procedures.iter().map(|link| (link.id.clone(), link.split)).collect()
    }

    pub fn without_url(&self) -> usize {
        self.procedures.iter().filter(|link| page_of(link).is_none()).count()
    }

    /// Makes its settings the workspace's, and queues its pages. Returns how many those are.
    pub async fn import(&self, store: &mut Store, workspace: &Workspace) -> Result<usize> {
        ensure!(
            !Self::pipelines(&workspace.root).is_empty() || store.totals().await?.procedures == 0,
            "a release brings its own settings and datasets, so it needs a workspace of its own: name a new one with --workspace"
        );
        let pipeline = self.pipeline().context("the release's settings cannot be used")?;
        let pages: BTreeSet<Url> = self.procedures.iter().filter_map(page_of).collect();
        let mut change = store.change().await?;
        for page in &pages {
            change.put_seed(page, None, None).await?;
        }
        let media = self.procedures.iter().flat_map(|link| &link.media).flat_map(|medium| &medium.url);
        let private = pages.iter().chain(media).filter(|url| is_plainly_private(url)).flat_map(Url::host_str);
        for host in private.collect::<BTreeSet<_>>() {
            change.name_host(host).await?;
        }
        let file = |extension| workspace.root.join(FOLDER).join(format!("{}.{extension}", self.name));
        write_json(&file("json"), self)?;
        write_atomically(&file("toml"), pipeline.as_bytes(), Durability::Synced)?;
        change.commit().await.map(|()| pages.len())
    }

    /// Requires all that the dataset holds, since a crawl fetches only what is required.
    fn pipeline(&self) -> Result<String> {
        let Recipe { contents, dataset, media, split } = &self.recipe;
        let mut dataset = DatasetSettings { require: Requirement::of(*contents), ..dataset.clone() };
        dataset.filters.require_text |= contents.text;
        let pipeline = toml::Table::from_iter([
            ("media".into(), toml::Value::try_from(media)?),
            ("split".into(), toml::Value::try_from(split)?),
            ("dataset".into(), toml::Value::try_from(HashMap::from([(&self.name, dataset)]))?),
        ]);
        let mut layers = Layers::default();
        layers.add(pipeline.clone())?;
        layers.resolve().map(|_| pipeline.to_string())
    }

    /// `folder` holds the dataset of `built`, unless that came out empty.
    pub fn compare(&self, built: &Manifest, folder: &Path) -> Result<Comparison> {
        let links = if built.stats.kept() > 0 { Link::read_all(folder)? } else { Vec::new() };
        let links: HashMap<&str, &Link> = links.iter().map(|link| (&*link.id, link)).collect();
        let rejected: HashMap<String, String> =
            RejectedEntry::read_all(folder)?.into_iter().map(|entry| (entry.id, entry.rejection.detail)).collect();
        let mut found = Comparison {
            same_fingerprint: built.stats.fingerprint == self.fingerprint,
            same_settings: Digest::of_json(&built.recipe.shaping()) == Digest::of_json(&self.recipe.shaping()),
            ..Comparison::default()
        };
        for before in &self.procedures {
            let (list, detail) = match (links.get(&*before.id), rejected.get(&before.id), page_of(before)) {
                (Some(now), ..) => (&mut found.changed, now.changes_since(before).join(", ")),
                (None, Some(cause), _) => (&mut found.gone, cause.clone()),
                (None, None, Some(page)) => (&mut found.gone, format!("{page} has not given it; see `hvo status`")),
                (None, None, None) => (&mut found.no_url, "it came from a file, which you can import too".into()),
            };
            list.extend((!detail.is_empty()).then(|| Difference { id: before.id.clone(), detail }));
        }
        Ok(found)
    }
}
