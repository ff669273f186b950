//! One request to a chat server, with the time-outs that the protocol's own clients use.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hvo_core::procedure::{is_loopback, may_receive_secrets, shortened};
use hvo_core::retry::Backoff;
use hvo_data::requests::{self, BACKOFF, waiting_for, with_retries};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{KEY_VARIABLE, ServerUrl};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(600);
const SERVER: &str = "the chat server";
const MAX_BYTES: usize = 8 << 20;

/// An error that the server reports.
#[derive(Debug, thiserror::Error)]
#[error("it answers {status}: {message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
    /// This is the request's faulty parameter, if the server names it.
    pub parameter: Option<String>,
    backoff: Option<Backoff>,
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
        self.runtime.block_on(waiting_for(SERVER, self.send(self.client.get(url))))
    }

    pub fn post(&self, url: &str, body: &Value) -> Result<Value> {
        let request = || self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string());
        let backoff = |error: &anyhow::Error| match error.downcast_ref::<ApiError>() {
            Some(api_error) => api_error.backoff,
            None => error.is::<reqwest::Error>().then_some(BACKOFF),
        };
        self.runtime.block_on(with_retries(SERVER, || waiting_for(SERVER, self.send(request())), backoff))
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
        let body = serde_json::from_str::<Value>(&text);
        let error = body.as_ref().ok().and_then(error_in);
        if response.status().is_success() && error.is_none() {
            return body.context("its answer is not JSON");
        }
        let error = error.or(body.as_ref().ok()).unwrap_or(&Value::Null);
        // A server that has already sent the status 200 puts the true one in the body.
        let code = error["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let status = code.filter(|_| response.status().is_success()).unwrap_or(response.status());
        let is_out_of_quota = error["code"] == "insufficient_quota";
        Err(anyhow!(ApiError {
            status,
            message: self.quote(error["message"].as_str().or(error.as_str()).unwrap_or(&text)),
            parameter: error["param"].as_str().map(String::from),
            backoff: requests::backoff_after(status, response.headers(), &text).filter(|_| !is_out_of_quota),
        }))
    }

    /// Shortens a server's message and masks the API key, which some servers repeat when they refuse it.
    pub fn quote(&self, said: &str) -> String {
        shortened(&self.key.as_ref().map_or(said.to_owned(), |key| said.replace(key, "…")), 300)
    }
}

/// Gemini wraps its body in a list, and OpenRouter reports an error during generation within the choice.
fn error_in(body: &Value) -> Option<&Value> {
    let places = ["/error", "/0/error", "/choices/0/error"];
    places.into_iter().filter_map(|place| body.pointer(place)).find(|error| error.is_object() || error.is_string())
}
