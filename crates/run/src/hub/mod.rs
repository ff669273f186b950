//! Pretrained encoders by name, in the cache that Hugging Face's own libraries use.

mod download;
mod environment;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::note;
use hvo_core::settings::VisualInput;
use hvo_core::workspace::files::Lock;
use hvo_model::encoders::{
    CONFIG, TEXT_FILES, VISION_FILES, WEIGHTS, lack_of_preprocessing, lack_of_tokenizer, weight_files,
};
use hvo_model::methods::MethodSettings;

pub(crate) use self::environment::user_cache;
pub use self::environment::{cache, is_offline};

#[derive(Clone, Copy, PartialEq)]
pub enum Modality {
    Text,
    Vision,
}

impl Modality {
    /// Returns the files other than the weights. Only the first is required.
    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Text => &TEXT_FILES,
            Self::Vision => &VISION_FILES,
        }
    }

    /// The first file that `folder` lacks for loading.
    fn missing_file(self, folder: &Path) -> Option<String> {
        let weights = weight_files(folder).unwrap_or(vec![folder.join(WEIGHTS)]);
        match (self, weights.iter().find(|file| !file.exists())) {
            _ if !folder.join(CONFIG).exists() => Some(CONFIG.into()),
            (_, Some(file)) => Some(file.file_name()?.display().to_string()),
            (Self::Text, _) => lack_of_tokenizer(folder),
            (Self::Vision, _) => lack_of_preprocessing(folder),
        }
    }

    fn is_complete(self, folder: &Path) -> bool {
        self.missing_file(folder).is_none()
    }
}

/// Whether [`fetch`] would find the encoder without the network.
pub fn is_available_offline(encoder: &str, modality: Modality) -> bool {
    let cached = || Repository::named(encoder).ok()?.snapshot();
    let folder = Some(PathBuf::from(encoder)).filter(|folder| folder.is_dir()).or_else(cached);
    folder.is_some_and(|folder| modality.is_complete(&folder))
}

/// Yields the encoders that a method's settings name and do not turn off.
pub fn encoders_of(method: &MethodSettings) -> impl Iterator<Item = (&str, Modality)> {
    let inputs = method.inputs();
    let needs_vision = !matches!(method.visual_input(), None | Some(VisualInput::Regions(_)));
    let text = inputs.text_encoder.as_deref().filter(|_| inputs.text && inputs.server().is_none());
    let vision = inputs.vision_encoder.as_deref().filter(|_| needs_vision);
    text.map(|name| (name, Modality::Text)).into_iter().chain(vision.map(|name| (name, Modality::Vision)))
}

/// The folder of an encoder, given as a folder or as `owner/name` with an optional `@revision`. A cached one is used
/// without asking the network, so that a run does not change when its model is updated.
pub fn fetch(encoder: &str, modality: Modality) -> Result<PathBuf> {
    if Path::new(encoder).is_dir() {
        if let Some(file) = modality.missing_file(Path::new(encoder)) {
            bail!("{encoder} is not a whole encoder: it lacks {file}");
        }
        return Ok(encoder.into());
    }
    let repository = Repository::named(encoder)?;
    let cached = || repository.snapshot().filter(|folder| modality.is_complete(folder));
    if let Some(folder) = cached() {
        return Ok(folder);
    }
    ensure!(
        !is_offline(),
        "{encoder} is not in {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids downloading it. Get it with `hvo prefetch` where there is a network",
        repository.folder.display()
    );
    let _lock = Lock::wait(&repository.folder.join(".hvo-lock"), &format!("download {encoder}"))?;
    if let Some(folder) = cached() {
        return Ok(folder);
    }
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
        let folder = cache()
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
