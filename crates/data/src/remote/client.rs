//! Creates the S3 or HTTP client for a URL, and describes its errors without revealing credentials.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region};
use object_store::client::HttpError;
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, Error, ObjectStore, RetryConfig, RetryError};
use url::Url;

use super::RUNTIME;
use crate::requests::{BACKOFF, RATE_LIMIT_BACKOFF, waiting_for};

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
    // The client has one policy for all failures, so it gets the tries that a rate limit needs.
    let [init_backoff, max_backoff] = [BACKOFF.first_delay, BACKOFF.max_delay].map(Duration::from_secs_f64);
    let retry = RetryConfig {
        backoff: BackoffConfig { init_backoff, max_backoff, base: 2.0 },
        max_retries: RATE_LIMIT_BACKOFF.tries as usize - 1,
        retry_timeout: 2 * max_backoff,
    };
    let options = [(ClientConfigKey::Timeout, TIMEOUT), (ClientConfigKey::ReadTimeout, READ_TIMEOUT)];
    let unusable = |error| anyhow!("{url} {}", describe_error(&error, true));
    match url.scheme() {
        "s3" => {
            let bucket = url.host_str().context("a URL in S3 is s3://BUCKET/FOLDER")?;
            // Without credentials the client would query the cloud metadata service, even outside a cloud, so it skips
            // signing. Plain HTTP is allowed because only the user can set the endpoint.
            let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
            let builder = builder.with_skip_signature(!has_credentials()).with_allow_http(true);
            let builder = with_region(builder, bucket).map_err(unusable)?;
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

/// Asks Amazon for the bucket's region, unless the user has set a region or another endpoint.
fn with_region(builder: AmazonS3Builder, bucket: &str) -> Result<AmazonS3Builder, Error> {
    use AmazonS3ConfigKey::{DefaultRegion, Endpoint, Region, S3Endpoint};
    if [Region, DefaultRegion, Endpoint, S3Endpoint].iter().any(|key| builder.get_config_value(key).is_some()) {
        return Ok(builder);
    }
    let options = ClientOptions::new();
    let region = RUNTIME.block_on(waiting_for("the bucket's region", resolve_bucket_region(bucket, &options)))?;
    Ok(builder.with_region(region))
}

fn cause<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    anyhow::Chain::new(error).find_map(|cause| cause.downcast_ref())
}

/// Whether the response began well, and the connection failed within its body.
pub fn is_broken_body(error: &Error) -> bool {
    cause::<HttpError>(error).is_some() && cause::<RetryError>(error).is_none()
}

pub fn is_not_implemented(error: &Error) -> bool {
    matches!(error, Error::NotImplemented { .. })
        || cause::<RetryError>(error).and_then(RetryError::status).is_some_and(|status| status == 501)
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
