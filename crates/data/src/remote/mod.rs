//! Files in an S3 bucket or on a web server, and the cache through which they are read.

mod blocks;
mod client;

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow, ensure};
use hvo_core::console::note;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart};
use tokio::runtime::Runtime;
use url::Url;

pub(crate) use self::blocks::{BlockCache, CachedFile};
use crate::requests::{BACKOFF, waiting_for, with_retries};

/// The limit for a file that is read whole and uncached. The manifest of a million shards would fit.
const MAX_BYTES: u64 = 256 << 20;
/// S3 takes 10,000 parts, so a file may have 160 GB.
const PART_BYTES: usize = 16 << 20;
const PARTS_AT_ONCE: usize = 4;

/// One shared runtime lets any thread block on a request and reuse the connections.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the process can start threads"));

pub fn is_url(text: &std::path::Path) -> bool {
    text.to_string_lossy()
        .split_once("://")
        .is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric()))
}

/// A folder in a bucket or on a web server.
#[derive(Clone)]
pub struct Remote {
    /// The URL holds no credentials and has no trailing slash.
    pub url: String,
    store: Arc<dyn ObjectStore>,
    prefix: Key,
}

/// A small file, and its version for a later conditional write.
pub struct Download {
    pub bytes: Vec<u8>,
    version: UpdateVersion,
}

impl Remote {
    pub fn at(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(|cause| anyhow!("that is not a URL: {cause}"))?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "a dataset's URL is stored with each run, so it may hold no user, password or query. For S3, set \
             AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        ensure!(url.fragment().is_none(), "a dataset's URL may hold no #; in a folder's name, write it as %23");
        let (store, prefix) = client::open(&url)?;
        Ok(Self { url: url.as_str().trim_end_matches('/').into(), store, prefix })
    }

    pub fn is_bucket(&self) -> bool {
        self.url.starts_with("s3:")
    }

    pub fn subfolder(&self, path: &str) -> Self {
        Self { url: self.url_of(path), store: self.store.clone(), prefix: self.key_of(path) }
    }

    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    /// Segments such as `..` are escaped, so no name can lead out of the folder.
    fn key_of(&self, name: &str) -> Key {
        self.prefix.parts().chain(Key::from(name).parts()).collect()
    }

    fn explain(&self, name: &str, error: Error) -> anyhow::Error {
        anyhow!("{} {}", self.url_of(name), client::describe_error(&error, self.is_bucket()))
    }

    fn wait<T>(&self, name: &str, request: impl Future<Output = T>) -> T {
        RUNTIME.block_on(waiting_for(&self.url_of(name), request))
    }

    /// The client retries a request by itself, but not a body that breaks off, unless the server gave an ETag.
    fn download<T>(&self, name: &str, attempt: impl AsyncFn(&Key) -> Result<T, Error>) -> Result<T, Error> {
        let key = self.key_of(name);
        let url = self.url_of(name);
        let backoff = |error: &Error| client::is_broken_body(error).then_some(BACKOFF);
        RUNTIME.block_on(with_retries(&url, || waiting_for(&url, attempt(&key)), backoff))
    }

    /// Returns `None` if the file is missing, or needs credentials and there are none.
    pub fn fetch(&self, name: &str) -> Result<Option<Download>> {
        self.fetch_whole(name, !self.is_bucket() || !client::has_credentials())
    }

    /// For a file that is often absent, which S3 reports as "permission denied" to those who may not list the bucket.
    pub fn fetch_optional(&self, name: &str) -> Result<Option<Download>> {
        self.fetch_whole(name, true)
    }

    fn fetch_whole(&self, name: &str, is_absent_if_denied: bool) -> Result<Option<Download>> {
        let attempt = async |key: &Key| {
            let found = self.store.get(key).await?;
            if found.meta.size > MAX_BYTES {
                return Ok(Err(anyhow!("{} has over {} MB", self.url_of(name), MAX_BYTES >> 20)));
            }
            let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok(Ok(Download { bytes: found.bytes().await?.into(), version }))
        };
        match self.download(name, attempt) {
            Ok(download) => download.map(Some),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(Error::PermissionDenied { .. }) if is_absent_if_denied => Ok(None),
            Err(error) => Err(self.explain(name, error)),
        }
    }

    fn fetch_range(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let bytes = self.download(name, async |key| self.store.get_range(key, range.clone()).await);
        bytes.map(Vec::from).map_err(|error| self.explain(name, error))
    }

    pub fn has(&self, name: &str, bytes: u64) -> bool {
        self.wait(name, self.store.head(&self.key_of(name))).is_ok_and(|found| found.size == bytes)
    }

    /// Uploads atomically: if reading `content` or the upload fails, no file appears.
    pub fn upload(&self, name: &str, mut content: impl Read) -> Result<()> {
        let explain = |error| self.explain(name, error);
        let upload = self.wait(name, self.store.put_multipart(&self.key_of(name))).map_err(explain)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        let mut buffer = vec![0; 1 << 20];
        let mut send_all = || {
            while let length @ 1.. = content.read(&mut buffer)? {
                self.wait(name, upload.wait_for_capacity(PARTS_AT_ONCE)).map_err(explain)?;
                let _on_the_runtime = RUNTIME.enter();
                upload.write(&buffer[..length]);
            }
            anyhow::Ok(())
        };
        match send_all() {
            Ok(()) => self.wait(name, upload.finish()).map(drop).map_err(explain),
            Err(error) => {
                // The bucket would keep the parts, and charge for them.
                RUNTIME.block_on(upload.abort()).ok();
                Err(error)
            }
        }
    }

    /// Writes a small file, and fails if someone else has changed it since `before` was fetched.
    pub fn replace(&self, name: &str, before: Option<Download>, bytes: Vec<u8>) -> Result<()> {
        let conflict =
            || anyhow!("someone else has published at {} meanwhile; run this again to replace theirs", self.url);
        // Some stores ignore the condition of a write, so the file is compared as well.
        let now = self.fetch_optional(name)?;
        ensure!(now.as_ref().map(|now| &now.bytes) == before.as_ref().map(|before| &before.bytes), conflict());
        let put =
            |mode: PutMode| self.wait(name, self.store.put_opts(&self.key_of(name), bytes.clone().into(), mode.into()));
        let written = match put(before.map_or(PutMode::Create, |before| PutMode::Update(before.version))) {
            Err(error) if client::is_not_implemented(&error) => {
                note!("This store has no conditional writes, so of two exports at the same moment the last one wins.");
                put(PutMode::Overwrite)
            }
            written => written,
        };
        match written {
            Ok(_) => Ok(()),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Err(conflict()),
            Err(error) => Err(self.explain(name, error)),
        }
    }
}
