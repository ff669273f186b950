//! One request to a chat server, with the retries and time-outs that the protocol's own clients use.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hvo_core::console::note;
use hvo_core::procedure::{is_loopback, may_receive_secrets, shortened};
use hvo_core::retry::{Backoff, retry};
use hvo_data::crawl::retry_after;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{KEY_VARIABLE, ServerUrl};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(600);
const BACKOFF: Backoff =
    Backoff { tries: 5, first_delay: 0.5, max_delay: 60.0, retry_after: None, made_progress: false };
const MAX_BYTES: usize = 8 << 20;

/// A response with an error status.
#[derive(Debug, thiserror::Error)]
#[error("it answers {status}: {message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
    /// This is the request's faulty parameter, if the server names it.
    pub parameter: Option<String>,
    is_out_of_quota: bool,
    /// This is in seconds.
    retry_after: Option<f64>,
}

pub struct Transport {
    runtime: Runtime,
    client: Client,
    key: Option<String>,
}

impl Transport {
    pub fn to(server_url: &ServerUrl) -> Result<Self> {
        // A redirect would take the steps to a host that the user has not named.
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.user_agent(concat!("hvo/", env!("CARGO_PKG_VERSION")));
        let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        let client = if is_loopback(&server_url.base) { client.no_proxy() } else { client };
        let key = std::env::var(KEY_VARIABLE).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let key = key.filter(|_| may_receive_secrets(&server_url.base));
        Ok(Self { runtime: Runtime::new()?, client: client.build()?, key })
    }

    pub fn get(&self, url: &str) -> Result<Value> {
        self.runtime.block_on(self.send(self.client.get(url)))
    }

    pub fn post(&self, url: &str, body: &Value) -> Result<Value> {
        let attempt =
            || self.send(self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string()));
        let pause = |error: &anyhow::Error, delay: f64, will_retry: bool| {
            if will_retry {
                note!("Asking the server again in {delay:.1} s, since {error:#}");
                std::thread::sleep(Duration::from_secs_f64(delay));
            }
        };
        self.runtime.block_on(retry(attempt, backoff_after, pause))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Value> {
        if let Some(key) = &self.key {
            let header = HeaderValue::try_from(format!("Bearer {key}"));
            let mut header = header.map_err(|_| anyhow!("{KEY_VARIABLE} holds characters that no key has"))?;
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            bytes.extend(chunk);
            anyhow::ensure!(bytes.len() <= MAX_BYTES, "its answer is over the limit of {MAX_BYTES} bytes");
        }
        let text = String::from_utf8_lossy(&bytes);
        if response.status().is_success() {
            return serde_json::from_str(&text).context("its answer is not JSON");
        }
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        let error = &body["error"];
        Err(anyhow!(ApiError {
            status: response.status(),
            message: self.quote(error["message"].as_str().or(error.as_str()).unwrap_or(&text)),
            parameter: error["param"].as_str().map(String::from),
            is_out_of_quota: error["code"] == "insufficient_quota",
            retry_after: response.headers().get(RETRY_AFTER).and_then(|header| retry_after(header.to_str().ok()?)),
        }))
    }

    /// Shortens a server's message and masks the API key, which some servers repeat when they refuse it.
    pub fn quote(&self, said: &str) -> String {
        shortened(&self.key.as_ref().map_or(said.to_owned(), |key| said.replace(key, "…")), 300)
    }
}

fn backoff_after(error: &anyhow::Error) -> Option<Backoff> {
    let Some(&ApiError { status, is_out_of_quota, retry_after, .. }) = error.downcast_ref() else {
        return error.is::<reqwest::Error>().then_some(BACKOFF);
    };
    let is_transient = status.is_server_error() || [408, 409, 429].contains(&status.as_u16());
    (is_transient && !is_out_of_quota).then_some(Backoff { retry_after, ..BACKOFF })
}
