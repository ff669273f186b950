//! A model that runs elsewhere.

use anyhow::Result;

/// Of a question.
pub enum Part<'a> {
    Text(String),
    Jpeg(&'a [u8]),
}

pub trait Server: Send + Sync {
    /// The model's reply, or `None` if that is not `valid`. An error is the server's, and not the model's.
    fn ask(&self, question: &[Part], valid: &dyn Fn(&str) -> bool) -> Result<Option<String>>;
}
