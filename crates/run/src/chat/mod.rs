//! A model behind the OpenAI-compatible chat protocol, as llama.cpp, Ollama, vLLM and hosted services speak it.

mod address;
mod transport;

use std::path::PathBuf;
use std::sync::Once;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hvo_core::console::note;
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_model::methods::{Part, Server};
use itertools::Itertools;
use reqwest::StatusCode;
use serde_json::{Value, json};

use self::address::Address;
pub use self::address::is_address;
use self::transport::{Refusal, Transport};

/// Not another program's variable, whose key would then go to every server that the user tries.
const KEY_VARIABLE: &str = "HVO_API_KEY";
/// Room for the numbers of the most steps, and for some thinking before them.
const MAX_REPLY_TOKENS: usize = 8_192;
/// Some models refuse these, and are then asked without.
const OPTIONAL: [&str; 2] = ["temperature", "max_completion_tokens"];

pub struct Chat {
    /// With its model.
    address: Address,
    transport: Transport,
    replies: PathBuf,
    first_bad_reply: Once,
}

/// Takes an address that the user has typed, and returns it with the name of its model.
pub fn allow(address: &str) -> Result<String> {
    Address::parse(address)?.allow()?;
    Ok(Chat::open(address)?.address.to_string())
}

impl Chat {
    /// Fails for a server that the user has never named.
    pub fn open(address: &str) -> Result<Self> {
        let mut address = Address::parse(address)?;
        let replies = address.replies()?;
        let transport = Transport::to(&address)?;
        if address.model.is_none() {
            address.model = Some(only_model(&address, &transport).map_err(|error| explained(error, &address))?);
        }
        Ok(Self { address, transport, replies, first_bad_reply: Once::new() })
    }

    fn complete(&self, mut request: Value) -> Result<String> {
        loop {
            let error = match self.transport.post(&self.address.endpoint("chat/completions"), &request) {
                Ok(answer) => {
                    let message = answer.pointer("/choices/0/message").context("its answer is no chat completion")?;
                    return Ok(message["content"].as_str().unwrap_or_default().to_owned());
                }
                Err(error) => error,
            };
            let refusal = error.downcast_ref::<Refusal>().filter(|refusal| refusal.status.is_client_error());
            let is_blamed = |name: &&str| {
                refusal
                    .is_some_and(|refusal| refusal.parameter.as_deref() == Some(name) || refusal.message.contains(name))
            };
            let mut blamed = OPTIONAL.into_iter().filter(is_blamed);
            if !blamed.any(|name| request.as_object_mut().is_some_and(|fields| fields.remove(name).is_some())) {
                return Err(error);
            }
        }
    }
}

impl Server for Chat {
    fn ask(&self, question: &[Part], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>> {
        let content = content_of(question);
        let has_pictures = content.is_array();
        let request = json!({
            "model": self.address.model, "messages": [{"role": "user", "content": content}],
            "temperature": 0, "max_completion_tokens": MAX_REPLY_TOKENS,
        });
        let cached = CacheEntry::nested(&self.replies, Digest::of_json(&request));
        if let Some(reply) = cached.read().and_then(|bytes| String::from_utf8(bytes).ok()).filter(|reply| valid(reply))
        {
            return Ok(Some(reply));
        }
        let reply = self.complete(request).map_err(|error| match error.is::<Refusal>() && has_pictures {
            true => error.context("it was sent pictures, which the setting inputs.vision turns off"),
            false => error,
        });
        let reply = reply.map_err(|error| explained(error, &self.address))?;
        if !valid(&reply) {
            self.first_bad_reply.call_once(|| note!("A bad reply from the model: {:?}", self.transport.quote(&reply)));
            return Ok(None);
        }
        cached.write(reply.as_bytes())?;
        Ok(Some(reply))
    }
}

/// One string where there is no picture, since servers of text take nothing else.
fn content_of(question: &[Part]) -> Value {
    let texts = question.iter().map(|part| if let Part::Text(text) = part { Some(&**text) } else { None });
    if let Some(text) = texts.collect::<Option<String>>() {
        return text.into();
    }
    let block = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Jpeg(jpeg) => {
            let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
            json!({"type": "image_url", "image_url": {"url": url}})
        }
    };
    question.iter().map(block).collect()
}

/// A server that lists none takes any name.
fn only_model(address: &Address, transport: &Transport) -> Result<String> {
    let listed = match transport.get(&address.endpoint("models")) {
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

fn explained(error: anyhow::Error, address: &Address) -> anyhow::Error {
    let wants_a_key = error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == StatusCode::UNAUTHORIZED);
    let remedy = if wants_a_key { format!(", whose key goes in {KEY_VARIABLE}") } else { String::new() };
    error.context(format!("cannot ask {address}{remedy}"))
}
