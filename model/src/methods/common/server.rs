//! The interface to a chat server.

use anyhow::Result;

/// A part of a message, as in OpenAI's chat API.
pub enum ContentPart<'a> {
    Text(String),
    Jpeg(&'a [u8]),
}

pub trait Server: Send + Sync {
    /// The model's reply, or `None` if that is not `valid`. An error is the server's, and not the model's.
    fn ask(&self, question: &[ContentPart], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>>;
}
