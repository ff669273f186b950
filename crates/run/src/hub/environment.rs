//! Reads the variables and files that configure Hugging Face's libraries, with the same precedence.

use std::path::PathBuf;

fn variable(names: &[&str]) -> Option<String> {
    names.iter().flat_map(std::env::var).find(|value| !value.is_empty())
}

/// Expands `~` and `$USER`, which a job script or a service file may leave unexpanded.
fn folder(names: &[&str]) -> Option<PathBuf> {
    let home = || Some(std::env::home_dir()?.to_string_lossy().into_owned());
    let written = variable(names)?;
    Some(shellexpand::full_with_context_no_errors(&written, home, |name| variable(&[name])).into_owned().into())
}

pub fn user_cache() -> Option<PathBuf> {
    folder(&["XDG_CACHE_HOME"]).or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

fn home() -> Option<PathBuf> {
    folder(&["HF_HOME"]).or_else(|| Some(user_cache()?.join("huggingface")))
}

pub fn cache() -> Option<PathBuf> {
    folder(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).or_else(|| Some(home()?.join("hub")))
}

pub fn endpoint() -> String {
    variable(&["HF_ENDPOINT"]).unwrap_or("https://huggingface.co".into()).trim_end_matches('/').to_owned()
}

/// The file is the one that `hf auth login` writes.
pub fn token() -> Option<String> {
    let stored = || std::fs::read_to_string(folder(&["HF_TOKEN_PATH"]).or_else(|| Some(home()?.join("token")))?).ok();
    let token = variable(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(stored)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty() && !is_on(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]))
}

pub fn is_offline() -> bool {
    is_on(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
}

fn is_on(names: &[&str]) -> bool {
    variable(names).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}
