//! The optional parameters of a chat completion, and the forms of its answer. Servers differ in both.

use anyhow::{Context, Result};
use reqwest::StatusCode;
use serde_json::Value;

use super::transport::ApiError;

/// This leaves room for the longest order, and for some reasoning before it.
const MAX_REPLY_TOKENS: usize = 8_192;
/// These values of `finish_reason` say that the model did not end the reply itself.
const OUT_OF_TOKENS: [&str; 3] = ["length", "model_length", "max_tokens"];
const STOPPED: [&str; 3] = ["content_filter", "error", "abort"];

#[derive(Clone, Copy)]
pub struct Parameters {
    has_temperature: bool,
    /// These are the names still to try for the limit on a reply. With none left, no limit is sent.
    limit_names: &'static [&'static str],
}

impl Parameters {
    /// Ollama knows only the first name of the limit, and OpenAI's reasoning models only the second.
    pub const ALL: Self = Self { has_temperature: true, limit_names: &["max_tokens", "max_completion_tokens"] };

    pub fn added_to(self, request: &Value) -> Value {
        let mut request = request.clone();
        if self.has_temperature {
            request["temperature"] = 0.into();
        }
        if let Some(name) = self.limit_names.first() {
            request[name] = MAX_REPLY_TOKENS.into();
        }
        request
    }

    /// Returns what to try next. The limit is suspected of any refusal, since vLLM does not name it when it exceeds
    /// the context.
    pub fn after(self, refusal: &ApiError) -> Option<Self> {
        if ![StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY].contains(&refusal.status) {
            return None;
        }
        let blames_temperature =
            refusal.parameter.as_deref() == Some("temperature") || refusal.message.contains("temperature");
        if self.has_temperature && blames_temperature {
            return Some(Self { has_temperature: false, ..self });
        }
        Some(Self { limit_names: self.limit_names.get(1..)?, ..self })
    }
}

pub enum Completion {
    Whole(String),
    /// This holds the cause. The text is dropped, since a draft in it can pass for an answer.
    CutOff(String),
}

impl Completion {
    pub fn of(answer: &Value) -> Result<Self> {
        let message = answer.pointer("/choices/0/message").context("its answer is no chat completion")?;
        let text: String = match &message["content"] {
            Value::Array(parts) => {
                parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
            }
            content => content.as_str().unwrap_or_default().into(),
        };
        let reason = answer["choices"][0]["finish_reason"].as_str().unwrap_or_default().to_lowercase();
        let cause = match OUT_OF_TOKENS.contains(&&*reason) {
            true if text.trim().is_empty() => "it ran out of tokens while thinking",
            true => "it ran out of tokens",
            false if STOPPED.contains(&&*reason) => "it was cut off",
            false => return Ok(Self::Whole(text)),
        };
        Ok(Self::CutOff(format!("{cause} (finish_reason is {reason})")))
    }
}
