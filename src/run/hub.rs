//! Pretrained encoders by name, in the cache that Hugging Face's own libraries use.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_model::encoders::{
    CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, TORCH_WEIGHTS, VOCABULARY, WEIGHTS, weights_in,
};
use hvo_model::methods::{TextInput, VisualInput};
use hvo_model::settings::MethodSettings;
use reqwest::{Client, Response, StatusCode, header};
use url::Url;

use crate::console::{Progress, note};
use crate::digest::Hashing;
use crate::files::{Durability, create_folder, partial_file, write_atomically};

const MAX_REDIRECTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Modality {
    Text,
    Vision,
}

impl Modality {
    /// The weights come last, so that their presence marks a whole download. The first form of them will do.
    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Text => &[CONFIG, TOKENIZER, VOCABULARY, TOKENIZER_CONFIG, WEIGHTS, TORCH_WEIGHTS],
            Self::Vision => &[CONFIG, PREPROCESSOR, WEIGHTS, TORCH_WEIGHTS],
        }
    }

    /// Whether `folder` has enough to load. timm keeps its preprocessing in config.json.
    fn is_whole(self, folder: &Path) -> bool {
        let has = |name: &str| folder.join(name).exists();
        let is_timm =
            || std::fs::read_to_string(folder.join(CONFIG)).is_ok_and(|config| config.contains("pretrained_cfg"));
        has(CONFIG)
            && weights_in(folder).exists()
            && match self {
                Self::Text => has(TOKENIZER) || has(VOCABULARY),
                Self::Vision => has(PREPROCESSOR) || is_timm(),
            }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether [`fetch`] would find the encoder without the network.
pub fn is_at_hand(encoder: &str, modality: Modality) -> bool {
    let cached = || Repository::named(encoder).ok()?.snapshot();
    let folder = Some(PathBuf::from(encoder)).filter(|folder| folder.is_dir()).or_else(cached);
    folder.is_some_and(|folder| modality.is_whole(&folder))
}

/// Those that a method's settings name and do not turn off.
pub fn encoders_of(method: &MethodSettings) -> impl Iterator<Item = (&str, Modality)> {
    let text = method.text_input().filter(|&input| input == TextInput::Tokens);
    let vision = method.visual_input().filter(|&input| input != VisualInput::Regions);
    let text = text.map(|_| (&*method.inputs().text_encoder, Modality::Text));
    text.into_iter().chain(vision.map(|_| (&*method.inputs().vision_encoder, Modality::Vision)))
}

pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

/// The folder of an encoder, given as a folder or as `owner/name` with an optional `@revision`. A cached one is used
/// without asking the network, so that a run does not change when its model is updated.
pub fn fetch(encoder: &str, modality: Modality) -> Result<PathBuf> {
    if Path::new(encoder).is_dir() {
        let files = modality.files().join(", ");
        ensure!(modality.is_whole(Path::new(encoder)), "{encoder} is not a whole encoder; hvo looks for {files}");
        return Ok(encoder.into());
    }
    let repository = Repository::named(encoder)?;
    if let Some(folder) = repository.snapshot().filter(|folder| modality.is_whole(folder)) {
        return Ok(folder);
    }
    ensure!(
        !is_offline(),
        "{encoder} is not in {}, and HF_HUB_OFFLINE forbids downloading it. Get it with `hvo prefetch` where there is a network",
        repository.folder.display()
    );
    note!("Downloading {encoder} to {}", repository.folder.display());
    tokio::runtime::Runtime::new()?
        .block_on(repository.download(modality))
        .with_context(|| format!("cannot download {encoder}"))
}

struct Repository {
    name: String,
    revision: String,
    folder: PathBuf,
}

/// Names, revisions and the server's hashes all become parts of paths.
fn is_plain(part: &str) -> bool {
    !part.is_empty() && !part.starts_with('.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Repository {
    fn named(encoder: &str) -> Result<Self> {
        let (name, revision) = encoder.split_once('@').unwrap_or((encoder, "main"));
        let is_name = name.split('/').count() <= 2 && name.split('/').chain(revision.split('/')).all(is_plain);
        ensure!(is_name, "the encoder {encoder:?} is neither a folder nor a Hugging Face name such as owner/model");
        let user_cache =
            || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = || variable("HF_HOME").map(PathBuf::from).or_else(|| Some(user_cache()?.join("huggingface")));
        let cache = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
        let folder = cache
            .context("set HF_HOME to say where models are kept")?
            .join(format!("models--{}", name.replace('/', "--")));
        Ok(Self { name: name.to_owned(), revision: revision.to_owned(), folder })
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(&self.revision)
    }

    /// The commit that the cache has for the revision, or else the revision itself as a folder's name.
    fn cached_commit(&self) -> String {
        std::fs::read_to_string(self.reference()).map_or(self.revision.replace('/', "-"), |commit| commit.trim().into())
    }

    fn snapshot(&self) -> Option<PathBuf> {
        Some(self.folder.join("snapshots").join(self.cached_commit())).filter(|folder| folder.is_dir())
    }

    async fn download(&self, modality: Modality) -> Result<PathBuf> {
        // The first answer carries the commit and the hash, and only it may see the token.
        let client = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("hvo/", env!("CARGO_PKG_VERSION")));
        let client =
            client.no_gzip().connect_timeout(Duration::from_secs(30)).read_timeout(Duration::from_secs(300)).build()?;
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let (mut revision, mut commit) = (self.revision.replace('/', "%2F"), self.cached_commit());
        for &file in modality.files() {
            let url =
                Url::parse(&format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name))?;
            let (response, stated_commit, hash) = get(&client, url).await?;
            match response.status() {
                StatusCode::OK => {}
                StatusCode::NOT_FOUND if file == TORCH_WEIGHTS => bail!("it has neither {WEIGHTS} nor {TORCH_WEIGHTS}"),
                StatusCode::NOT_FOUND if file != CONFIG => continue,
                status => bail!(
                    "the hub answers {status} for {file}. Check the name, and HF_TOKEN if the model is private; \
                     `--pipeline cpu` uses small public encoders"
                ),
            }
            // The first answer settles the commit. A mirror may state none, and then completes what is cached.
            if let Some(stated) = stated_commit.filter(|_| file == CONFIG) {
                (revision, commit) = (stated.clone(), stated);
            }
            self.save(response, hash, &self.folder.join("snapshots").join(&commit).join(file), file).await?;
            if file == WEIGHTS {
                break;
            }
        }
        if commit != self.revision {
            write_atomically(&self.reference(), commit.as_bytes(), Durability::Synced)?;
        }
        let folder = self.snapshot().filter(|folder| modality.is_whole(folder));
        folder.context("it lacks a tokenizer or a picture preprocessor; is it the right kind of encoder?")
    }

    /// As Hugging Face's libraries do: the content in blobs/, and a link to it in the snapshot.
    async fn save(&self, mut response: Response, stated_hash: Option<String>, link: &Path, file: &str) -> Result<()> {
        if link.exists() {
            return Ok(());
        }
        let progress = Progress::new(&format!("{file} (kB)"), response.content_length().unwrap_or(0) as usize / 1_000);
        let mut blob = Hashing::new(partial_file(&self.folder.join("blobs"))?);
        while let Some(chunk) = response.chunk().await? {
            let before = blob.bytes() / 1_000;
            blob.write_all(&chunk)?;
            progress.advance((blob.bytes() / 1_000 - before) as usize);
        }
        let (blob, digest) = blob.finish();
        let name = stated_hash.unwrap_or(digest.to_string());
        // Large files are named by their SHA-256, and small ones by git's hash.
        ensure!(name.len() != 64 || name == digest.to_string(), "{file} arrived damaged; try again");
        blob.as_file().sync_all()?;
        blob.persist(self.folder.join("blobs").join(&name))?;
        create_folder(link.parent().unwrap_or(&self.folder))?;
        match std::os::unix::fs::symlink(Path::new("../../blobs").join(name), link) {
            Err(error) if !link.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Follows redirects. Also returns the commit and the file's hash, as the hub itself stated them.
async fn get(client: &Client, mut url: Url) -> Result<(Response, Option<String>, Option<String>)> {
    let (hub, mut commit, mut hash) = (url.origin(), None, None);
    for _ in 0..=MAX_REDIRECTS {
        let (is_hub, request) = (url.origin() == hub, client.get(url.clone()));
        let response = match variable("HF_TOKEN").filter(|_| is_hub) {
            Some(token) => request.bearer_auth(token).send().await?,
            None => request.send().await?,
        };
        let text = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
        let stated = |name: &str| {
            text(name)
                .map(|value| value.trim_start_matches("W/").trim_matches('"').to_owned())
                .filter(|value| is_hub && is_plain(value))
        };
        commit = commit.or(stated("x-repo-commit"));
        hash = hash.or(stated("x-linked-etag")).or(stated("etag").filter(|_| response.status().is_success()));
        match text(header::LOCATION.as_str()).filter(|_| response.status().is_redirection()) {
            Some(location) => url = url.join(location)?,
            None => return Ok((response, commit, hash)),
        }
    }
    bail!("the hub redirects over {MAX_REDIRECTS} times")
}
