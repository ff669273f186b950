//! A repository's files, from the Hub into its cache.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_model::encoders::{CONFIG, TORCH_WEIGHTS, WEIGHTS};
use reqwest::{Client, Response, StatusCode, header};
use url::Url;

use super::{Modality, Repository, is_plain, variable};
use crate::console::Progress;
use crate::workspace::digest::Hashing;
use crate::workspace::files::{Durability, create_folder, partial_file, write_atomically};

const MAX_REDIRECTS: usize = 5;

impl Repository {
    pub(super) async fn download(&self, modality: Modality) -> Result<PathBuf> {
        // The first answer carries the commit and the hash, and only it may see the token.
        let client = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("hvo/", env!("CARGO_PKG_VERSION")));
        let client =
            client.no_gzip().connect_timeout(Duration::from_secs(30)).read_timeout(Duration::from_secs(300)).build()?;
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let mut revision = self.revision.replace('/', "%2F");
        let mut commit = self.cached_commit();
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
                revision = stated.clone();
                commit = stated;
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
    let hub = url.origin();
    let mut commit = None;
    let mut hash = None;
    for _ in 0..=MAX_REDIRECTS {
        let is_hub = url.origin() == hub;
        let request = client.get(url.clone());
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
