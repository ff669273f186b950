//! A model behind the OpenAI-compatible chat protocol, as llama.cpp, Ollama, vLLM and hosted services speak it.

mod server_url;
mod transport;

use std::path::PathBuf;
use std::sync::Once;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hvo_core::console::note;
use hvo_core::procedure::{may_receive_secrets, without_secrets};
use hvo_core::question::ContentPart;
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_model::methods::Server;
use itertools::Itertools;
use reqwest::StatusCode;
use serde_json::{Value, json};

use self::server_url::ServerUrl;
pub use self::server_url::is_server_url;
use self::transport::{ApiError, Transport};

/// hvo has its own variable, since another program's key would otherwise go to every server that the user tries.
const KEY_VARIABLE: &str = "HVO_API_KEY";
/// This leaves room for the longest order, and for some reasoning before it.
const MAX_REPLY_TOKENS: usize = 8_192;
/// Some models refuse these, and are then asked without.
const OPTIONAL: [&str; 2] = ["temperature", "max_completion_tokens"];
/// These values of `finish_reason` say that the model did not end the reply itself.
const CUT_OFF: [&str; 6] = ["length", "model_length", "max_tokens", "content_filter", "error", "abort"];
/// Increase this whenever a reply that was cached as valid may no longer be.
const CACHE_VERSION: u32 = 2;

enum Completion {
    Whole(String),
    /// This holds the reason. The text is dropped, since a draft in it can pass for an answer.
    CutOff(&'static str),
}

impl Completion {
    fn of(answer: &Value) -> Result<Self> {
        let message = answer.pointer("/choices/0/message").context("its answer is no chat completion")?;
        let finish_reason = answer["choices"][0]["finish_reason"].as_str().unwrap_or_default();
        Ok(match CUT_OFF.into_iter().find(|reason| reason.eq_ignore_ascii_case(finish_reason)) {
            Some(reason) => Self::CutOff(reason),
            None => Self::Whole(message["content"].as_str().unwrap_or_default().to_owned()),
        })
    }
}

pub struct Chat {
    /// The model's name is always filled in.
    server_url: ServerUrl,
    transport: Transport,
    replies: PathBuf,
    first_bad_reply: Once,
}

/// Allows a URL that the user has typed, and returns it with the name of its model.
pub fn allow(server_url: &str) -> Result<String> {
    ServerUrl::parse(server_url)?.allow()?;
    Ok(Chat::open(server_url)?.server_url.to_string())
}

impl Chat {
    /// Fails for a server that the user has never named.
    pub fn open(server_url: &str) -> Result<Self> {
        let mut server_url = ServerUrl::parse(server_url)?;
        let replies = server_url.replies()?;
        let transport = Transport::to(&server_url)?;
        if server_url.model.is_none() {
            server_url.model =
                Some(only_model(&server_url, &transport).map_err(|error| explained(error, &server_url))?);
        }
        Ok(Self { server_url, transport, replies, first_bad_reply: Once::new() })
    }

    fn complete(&self, mut request: Value) -> Result<Completion> {
        loop {
            let error = match self.transport.post(&self.server_url.endpoint("chat/completions"), &request) {
                Ok(answer) => return Completion::of(&answer),
                Err(error) => error,
            };
            let api_error = error.downcast_ref::<ApiError>().filter(|api_error| api_error.status.is_client_error());
            let is_blamed = |name: &&str| {
                api_error.is_some_and(|api_error| {
                    api_error.parameter.as_deref() == Some(name) || api_error.message.contains(name)
                })
            };
            let mut blamed = OPTIONAL.into_iter().filter(is_blamed);
            if !blamed.any(|name| request.as_object_mut().is_some_and(|fields| fields.remove(name).is_some())) {
                return Err(error);
            }
        }
    }
}

impl Server for Chat {
    fn ask(&self, question: &[ContentPart], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>> {
        let content = content_of(question);
        let has_images = content.is_array();
        let request = json!({
            "model": self.server_url.model, "messages": [{"role": "user", "content": content}],
            "temperature": 0, "max_completion_tokens": MAX_REPLY_TOKENS,
        });
        let cached = CacheEntry::nested(&self.replies, Digest::of_json(&(CACHE_VERSION, &request)));
        if let Some(reply) = cached.read().and_then(|bytes| String::from_utf8(bytes).ok()).filter(|reply| valid(reply))
        {
            return Ok(Some(reply));
        }
        let reply = self.complete(request).map_err(|error| match error.is::<ApiError>() && has_images {
            true => error.context("it was sent images, which the setting inputs.vision turns off"),
            false => error,
        });
        let fault = match reply.map_err(|error| explained(error, &self.server_url))? {
            Completion::Whole(reply) if valid(&reply) => return cached.write(reply.as_bytes()).map(|()| Some(reply)),
            Completion::Whole(reply) => format!("{:?}", self.transport.quote(&reply)),
            Completion::CutOff(reason) => format!("it was cut off (finish_reason is {reason})"),
        };
        self.first_bad_reply.call_once(|| note!("A bad reply from the model: {fault}"));
        Ok(None)
    }
}

/// Without images the content is one string, since text-only servers take nothing else.
fn content_of(question: &[ContentPart]) -> Value {
    let texts = question.iter().map(|part| if let ContentPart::Text(text) = part { Some(&**text) } else { None });
    if let Some(text) = texts.collect::<Option<String>>() {
        return without_secrets(&text).into();
    }
    let block = |part: &ContentPart| match part {
        ContentPart::Text(text) => json!({"type": "text", "text": without_secrets(text)}),
        ContentPart::Jpeg(jpeg) => {
            let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
            json!({"type": "image_url", "image_url": {"url": url}})
        }
    };
    question.iter().map(block).collect()
}

/// Returns the server's only model. A server that lists none accepts any name.
fn only_model(server_url: &ServerUrl, transport: &Transport) -> Result<String> {
    let listed = match transport.get(&server_url.endpoint("models")) {
        Err(error) if error.is::<reqwest::Error>() => return Err(error),
        listed => listed.unwrap_or_default(),
    };
    let names: Vec<&str> =
        listed["data"].as_array().into_iter().flatten().filter_map(|one| one["id"].as_str()).collect();
    match names[..] {
        [] => Ok("default".into()),
        [only] => Ok(only.into()),
        _ => bail!("it has several models. Name one after a #: {}", transport.quote(&names.iter().join(", "))),
    }
}

fn explained(error: anyhow::Error, server_url: &ServerUrl) -> anyhow::Error {
    let wants_a_key =
        error.downcast_ref::<ApiError>().is_some_and(|api_error| api_error.status == StatusCode::UNAUTHORIZED);
    let remedy = match (wants_a_key, may_receive_secrets(&server_url.base)) {
        (false, _) => String::new(),
        (true, true) => format!(", whose key goes in {KEY_VARIABLE}"),
        (true, false) => format!(", since {KEY_VARIABLE} is sent only over HTTPS or to loopback"),
    };
    error.context(format!("cannot ask {server_url}{remedy}"))
}
