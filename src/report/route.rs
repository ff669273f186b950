//! Routes to the report's views, as URL fragments. site/route.js parses them.

use std::fmt;

use hvo_core::procedure::Procedure;
use url::form_urlencoded::byte_serialize;

/// A route looks like `#procedures/dataset=wikihvo/split=test`. It avoids query syntax, which the secret filter
/// removes.
#[derive(Clone)]
pub struct Route {
    view: &'static str,
    query: Vec<(&'static str, String)>,
}

impl Route {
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
        collection.iter().fold(Self::of("procedure").with("dataset", dataset).with("id", &record.id), |route, name| {
            route.with("collection", name)
        })
    }

    pub fn run(name: &str) -> Self {
        Self::of("run").with("name", name)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "#{}", self.view)?;
        self.query
            .iter()
            .try_for_each(|(key, value)| write!(out, "/{key}={}", String::from_iter(byte_serialize(value.as_bytes()))))
    }
}
