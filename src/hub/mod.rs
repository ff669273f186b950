//! Pretrained encoders by name, in the cache that Hugging Face's own libraries use.

mod download;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_model::encoders::{
    CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, TORCH_WEIGHTS, VOCABULARY, WEIGHTS, weights_in,
};
use hvo_model::methods::MethodSettings;
use hvo_model::settings::VisualInput;

use crate::console::note;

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
    let inputs = method.inputs();
    let needs_vision = !matches!(method.visual_input(), None | Some(VisualInput::Regions(_)));
    let text = inputs.text_encoder.as_deref().filter(|_| inputs.text);
    let vision = inputs.vision_encoder.as_deref().filter(|_| needs_vision);
    text.map(|name| (name, Modality::Text)).into_iter().chain(vision.map(|name| (name, Modality::Vision)))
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
}
