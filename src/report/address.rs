//! The addresses of the report's views. site/address.js reads them.

use std::fmt;

use hvo_core::procedure::Procedure;
use url::form_urlencoded::byte_serialize;

/// Such as `#procedures/dataset=wikihvo/split=test`. It is no query, since those are taken out of the page as secrets.
#[derive(Clone)]
pub struct Address {
    view: &'static str,
    query: Vec<(&'static str, String)>,
}

impl Address {
    pub fn of(view: &'static str) -> Self {
        Self { view, query: Vec::new() }
    }

    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.query.push((key, value.to_string()));
        self
    }

    pub fn procedures(dataset: &str) -> Self {
        Self::of("procedures").with("dataset", dataset)
    }

    pub fn procedure(dataset: &str, record: &Procedure, collection: Option<&str>) -> Self {
        collection
            .iter()
            .fold(Self::of("procedure").with("dataset", dataset).with("id", &record.id), |address, name| {
                address.with("collection", name)
            })
    }

    pub fn run(name: &str) -> Self {
        Self::of("run").with("name", name)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "#{}", self.view)?;
        self.query
            .iter()
            .try_for_each(|(key, value)| write!(out, "/{key}={}", String::from_iter(byte_serialize(value.as_bytes()))))
    }
}
