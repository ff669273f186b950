//! A model behind the OpenAI-compatible chat protocol, as llama.cpp, Ollama, vLLM and hosted services speak it.

mod completion;
mod server_url;
mod transport;

use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use anyhow::{Result, bail};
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

use self::completion::{Completion, Parameters};
use self::server_url::ServerUrl;
pub use self::server_url::is_server_url;
use self::transport::{ApiError, Transport};

/// hvo has its own variable, since another program's key would otherwise go to every server that the user tries.
const KEY_VARIABLE: &str = "HVO_API_KEY";
/// Increase this whenever a reply that was cached as valid may no longer be.
const CACHE_VERSION: u32 = 2;

pub struct Chat {
    /// The model's name is always filled in.
    server_url: ServerUrl,
    transport: Transport,
    replies: PathBuf,
    first_bad_reply: Once,
    /// These are the first parameters with which the server has answered.
    accepted: OnceLock<Parameters>,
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
        Ok(Self { server_url, transport, replies, first_bad_reply: Once::new(), accepted: OnceLock::new() })
    }

    fn complete(&self, request: &Value) -> Result<Completion> {
        let url = self.server_url.endpoint("chat/completions");
        let mut parameters = self.accepted.get().copied().unwrap_or(Parameters::ALL);
        loop {
            match self.transport.post(&url, &parameters.added_to(request)) {
                Ok(answer) => {
                    self.accepted.get_or_init(|| parameters);
                    return Completion::of(&answer);
                }
                Err(error) => {
                    let fewer = error.downcast_ref().and_then(|refusal| parameters.after(refusal));
                    parameters = fewer.ok_or(error)?;
                }
            }
        }
    }
}

impl Server for Chat {
    fn ask(&self, question: &[ContentPart], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>> {
        let content = content_of(question);
        let has_images = content.is_array();
        let request = json!({"model": self.server_url.model, "messages": [{"role": "user", "content": content}]});
        let cached = CacheEntry::nested(&self.replies, Digest::of_json(&(CACHE_VERSION, &request)));
        if let Some(reply) = cached.read().and_then(|bytes| String::from_utf8(bytes).ok()).filter(|reply| valid(reply))
        {
            return Ok(Some(reply));
        }
        let reply = self.complete(&request).map_err(|error| match error.is::<ApiError>() && has_images {
            true => error.context("it was sent images, which the setting inputs.vision turns off"),
            false => error,
        });
        let fault = match reply.map_err(|error| explained(error, &self.server_url))? {
            Completion::Whole(reply) if valid(&reply) => return cached.write(reply.as_bytes()).map(|()| Some(reply)),
            Completion::Whole(reply) => format!("{:?}", self.transport.quote(&reply)),
            Completion::CutOff(cause) => cause,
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
