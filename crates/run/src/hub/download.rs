//! Downloads a repository's files from the Hub into its cache.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::Progress;
use hvo_core::procedure::{is_loopback, may_receive_secrets};
use hvo_core::retry::Backoff;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{Durability, create_folder, is_partial, paths_in, write_atomically};
use hvo_data::requests::{BACKOFF, backoff_after, waiting_for, with_retries};
use hvo_model::encoders::{CONFIG, WEIGHT_FORMS, weight_files};
use reqwest::{Client, Response, StatusCode, header};
use url::Url;

use super::{Modality, Repository, environment, is_plain};

/// The extension of a file that has not wholly arrived.
const PARTIAL: &str = "hvo-partial";
const MAX_REDIRECTS: usize = 5;

impl Repository {
    pub(super) async fn download(&self, modality: Modality) -> Result<PathBuf> {
        // Redirects are followed by hand, since only the Hub may get the token, and its response names the commit.
        let builder = || {
            Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("hvo/", env!("CARGO_PKG_VERSION")))
                .no_gzip()
                .no_brotli()
                .no_deflate()
                .connect_timeout(Duration::from_secs(30))
                .read_timeout(Duration::from_secs(300))
        };
        let client = builder().build()?;
        let loopback_client = builder().no_proxy().build()?;
        let revision = self.revision.replace('/', "%2F");
        let mut download =
            Download { repository: self, client, loopback_client, revision, commit: self.cached_commit() };

        ensure!(download.fetch_file(CONFIG).await?, "the hub has no {CONFIG} for it. Check the name");
        for file in &modality.files()[1..] {
            download.fetch_file(file).await?;
        }
        download.fetch_weights().await?;
        let blobs = paths_in(&self.folder.join("blobs"));
        for leftover in blobs.filter(|blob| is_partial(blob) || blob.extension() == Some(PARTIAL.as_ref())) {
            fs::remove_file(leftover)?;
        }
        if download.commit != self.revision {
            write_atomically(&self.reference(), download.commit.as_bytes(), Durability::Synced)?;
        }
        match modality.missing_file(&download.snapshot()) {
            Some(file) => bail!("it lacks {file}; is it the right kind of encoder?"),
            None => Ok(download.snapshot()),
        }
    }
}

struct Download<'a> {
    repository: &'a Repository,
    client: Client,
    /// This bypasses any proxy, which would see the token.
    loopback_client: Client,
    revision: String,
    commit: String,
}

/// A file that is being downloaded.
struct Transfer {
    /// What has arrived stays at this path if hvo is stopped, and the next download goes on from there.
    path: PathBuf,
    file: File,
    bytes: u64,
    /// This is the hash that the Hub states.
    hash: Option<String>,
}

impl Transfer {
    fn restart(&mut self) -> Result<()> {
        self.bytes = 0;
        Ok(self.file.set_len(0)?)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the hub is busy or down ({status})")]
struct Busy {
    status: StatusCode,
    backoff: Backoff,
}

/// A try that failed. One that added bytes does not count towards the limit on tries.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
struct Failure {
    error: anyhow::Error,
    made_progress: bool,
}

impl Failure {
    fn backoff(&self) -> Option<Backoff> {
        let backoff = self.error.downcast_ref::<Busy>().map(|busy| busy.backoff);
        let backoff = backoff.or(self.error.is::<reqwest::Error>().then_some(BACKOFF))?;
        Some(Backoff { made_progress: self.made_progress, ..backoff })
    }
}

impl Download<'_> {
    fn snapshot(&self) -> PathBuf {
        self.repository.folder.join("snapshots").join(&self.commit)
    }

    async fn fetch_weights(&mut self) -> Result<()> {
        for form in WEIGHT_FORMS {
            if self.fetch_file(form).await? {
                for part in weight_files(&self.snapshot())?.iter().skip(1) {
                    let name = part.file_name().unwrap_or_default().to_string_lossy();
                    ensure!(is_plain(&name) && self.fetch_file(&name).await?, "it lacks {name}, which {form} lists");
                }
                return Ok(());
            }
        }
        bail!("it has none of {}", WEIGHT_FORMS.join(", "))
    }

    /// Returns whether the repository has the file. An interrupted transfer resumes where it stopped.
    async fn fetch_file(&mut self, file: &str) -> Result<bool> {
        // The first file is always asked for, since its answer settles the commit.
        if file != CONFIG && self.snapshot().join(file).exists() {
            return Ok(true);
        }
        let mut transfer = self.start_transfer(file)?;
        let state = tokio::sync::Mutex::new((&mut *self, &mut transfer));
        let attempt = || async {
            let (download, transfer) = &mut *state.lock().await;
            let before = transfer.bytes;
            download
                .try_once(file, transfer)
                .await
                .map_err(|error| Failure { error, made_progress: transfer.bytes > before })
        };
        let outcome = with_retries(file, attempt, Failure::backoff).await;
        if transfer.bytes == 0 && !matches!(outcome, Ok(true)) {
            fs::remove_file(&transfer.path)?;
        }
        match outcome {
            Ok(true) => self.keep(file, transfer).map(|()| true),
            Ok(false) => Ok(false),
            Err(failure) if failure.backoff().is_some() => bail!("{file}: {failure}, at every try. Try again later"),
            Err(failure) => Err(failure.error),
        }
    }

    fn start_transfer(&self, name: &str) -> Result<Transfer> {
        let blobs = self.repository.folder.join("blobs");
        create_folder(&blobs)?;
        let path = blobs.join(Digest::of_json(&(&self.commit, name)).short()).with_extension(PARTIAL);
        let file = File::options().create(true).append(true).open(&path).context("cannot write to the cache")?;
        Ok(Transfer { bytes: file.metadata()?.len(), path, file, hash: None })
    }

    async fn try_once(&mut self, file: &str, transfer: &mut Transfer) -> Result<bool> {
        let what = format!("{file} from the hub");
        let mut response = waiting_for(&what, self.get(file, transfer)).await?;
        let status = response.status();
        match status {
            StatusCode::PARTIAL_CONTENT if transfer.bytes > 0 => {}
            StatusCode::OK => transfer.restart()?,
            StatusCode::RANGE_NOT_SATISFIABLE if transfer.bytes > 0 => {
                transfer.restart()?;
                bail!(Busy { status, backoff: Backoff { retry_after: Some(0.0), ..BACKOFF } });
            }
            StatusCode::NOT_FOUND => return Ok(false),
            _ if let Some(backoff) = backoff_after(status, response.headers(), "") => bail!(Busy { status, backoff }),
            _ => bail!(
                "the hub answers {status} for {file}. Check the name, and for a private model HF_TOKEN or `hf auth \
                 login`. A token is sent only over HTTPS or to loopback. `--pipeline cpu` uses small public encoders"
            ),
        }
        let kilobytes = |bytes: u64| (bytes / 1_000) as usize;
        let progress =
            Progress::new(&format!("{file} (kB)"), kilobytes(transfer.bytes + response.content_length().unwrap_or(0)));
        progress.resume_at(kilobytes(transfer.bytes));
        while let Some(chunk) = waiting_for(&what, response.chunk()).await.map_err(reqwest::Error::without_url)? {
            let before = kilobytes(transfer.bytes);
            transfer.file.write_all(&chunk).context("cannot write to the cache")?;
            transfer.bytes += chunk.len() as u64;
            progress.advance(kilobytes(transfer.bytes) - before);
        }
        Ok(true)
    }

    /// Follows redirects, and notes the commit and the file's hash as the hub itself states them.
    async fn get(&mut self, file: &str, transfer: &mut Transfer) -> Result<Response> {
        let text = format!("{}/{}/resolve/{}/{file}", environment::endpoint(), self.repository.name, self.revision);
        let mut url = Url::parse(&text).context("HF_ENDPOINT is not a URL")?;
        let hub = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = url.origin() == hub;
            let client = if is_loopback(&url) { &self.loopback_client } else { &self.client };
            let mut request = client.get(url.clone());
            if let Some(token) = environment::token().filter(|_| is_hub && may_receive_secrets(&url)) {
                request = request.bearer_auth(token);
            }
            if transfer.bytes > 0 {
                request = request.header(header::RANGE, format!("bytes={}-", transfer.bytes));
            }
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            let stated = |name| {
                let value = header_of(&response, name)?.trim_start_matches("W/").trim_matches('"');
                (is_hub && is_plain(value)).then(|| value.to_owned())
            };
            // A mirror may state no commit, and then completes what is cached.
            if let Some(commit) = stated("x-repo-commit").filter(|_| file == CONFIG) {
                self.revision = commit.clone();
                self.commit = commit;
            }
            let own_hash = stated("etag").filter(|_| response.status().is_success());
            transfer.hash = transfer.hash.take().or(stated("x-linked-etag")).or(own_hash);
            match header_of(&response, header::LOCATION.as_str()).filter(|_| response.status().is_redirection()) {
                Some(location) => url = url.join(location).context("the hub redirects to no URL")?,
                None => return Ok(response),
            }
        }
        bail!("the hub redirects over {MAX_REDIRECTS} times")
    }

    /// Stores the content in blobs/ and links to it from the snapshot, as Hugging Face's libraries do.
    fn keep(&self, file: &str, transfer: Transfer) -> Result<()> {
        let digest = Digest::of_file(&transfer.path)?.to_string();
        let name = transfer.hash.unwrap_or(digest.clone());
        // Large files are named by their SHA-256, and small ones by git's hash.
        if name.len() == 64 && name != digest {
            fs::remove_file(&transfer.path)?;
            bail!("{file} arrived damaged; try again");
        }
        transfer.file.sync_all()?;
        fs::rename(&transfer.path, self.repository.folder.join("blobs").join(&name))?;
        create_folder(&self.snapshot())?;
        let link = self.snapshot().join(file);
        match std::os::unix::fs::symlink(Path::new("../../blobs").join(name), &link) {
            Err(error) if !link.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn header_of<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
