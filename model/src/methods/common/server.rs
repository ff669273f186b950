//! The interface to a chat server.

use anyhow::Result;
use hvo_core::question::ContentPart;

pub trait Server: Send + Sync {
    /// The model's reply, or `None` if that is not `valid`. An error is the server's, and not the model's.
    fn ask(&self, question: &[ContentPart], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>>;
}
