//! Creates the S3 or HTTP client for a URL, and describes its errors without revealing credentials.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ClientOptions, Error, ObjectStore, RetryConfig};
use url::Url;

/// Each part of an upload must finish within this time.
const TIMEOUT: &str = "10min";
/// A request is retried if the server is silent for this long.
const READ_TIMEOUT: &str = "2min";

const SECRETS: [&str; 3] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"];

/// Each entry lists the environment variables of one way to get credentials.
const CREDENTIAL_SOURCES: [&[&str]; 5] = [
    &["AWS_ACCESS_KEY_ID"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    &["AWS_METADATA_ENDPOINT"],
];

pub fn has_credentials() -> bool {
    CREDENTIAL_SOURCES.iter().any(|source| source.iter().all(|name| std::env::var_os(name).is_some()))
}

/// Returns the object store, and the URL's folder within it.
pub fn open(url: &Url) -> Result<(Arc<dyn ObjectStore>, Key)> {
    let retry = RetryConfig { retry_timeout: Duration::from_secs(600), ..RetryConfig::default() };
    let options = [(ClientConfigKey::Timeout, TIMEOUT), (ClientConfigKey::ReadTimeout, READ_TIMEOUT)];
    let unusable = |error| anyhow!("{url} {}", describe_error(&error, true));
    match url.scheme() {
        "s3" => {
            let bucket = url.host_str().context("a URL in S3 is s3://BUCKET/FOLDER")?;
            // Without credentials the client would query the cloud metadata service, even outside a cloud, so it skips
            // signing. Plain HTTP is allowed because only the user can set the endpoint.
            let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
            let builder = builder.with_skip_signature(!has_credentials()).with_allow_http(true);
            let with =
                |builder: AmazonS3Builder, (key, value)| builder.with_config(AmazonS3ConfigKey::Client(key), value);
            let store = options.into_iter().fold(builder, with).build().map_err(unusable)?;
            Ok((Arc::new(store), Key::from_url_path(url.path())?))
        }
        scheme @ ("https" | "http") => {
            let client = ClientOptions::new().with_allow_http(scheme == "http");
            let client = options.into_iter().fold(client, |client, (key, value)| client.with_config(key, value));
            let builder = HttpBuilder::new().with_url(url.as_str().trim_end_matches('/')).with_client_options(client);
            Ok((Arc::new(builder.with_retry(retry).build().map_err(unusable)?), Key::default()))
        }
        other => bail!("hvo reads s3://, https:// and http://, and not {other}://"),
    }
}

/// Returns words that follow a URL in a sentence. Secrets are masked, because S3's errors repeat the key and token.
pub fn describe_error(error: &Error, is_of_a_bucket: bool) -> String {
    match error {
        Error::NotFound { .. } if is_of_a_bucket => "is not there, or its bucket is not".into(),
        Error::NotFound { .. } => "is not there".into(),
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } if is_of_a_bucket => {
            "is refused: check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy".into()
        }
        Error::NotSupported { .. } => "is on a server that does not answer requests for a range of bytes".into(),
        _ => {
            let secrets = SECRETS.into_iter().flat_map(std::env::var).filter(|secret| !secret.is_empty());
            secrets.fold(format!("cannot be reached: {error}"), |words, secret| words.replace(&secret, "***"))
        }
    }
}
