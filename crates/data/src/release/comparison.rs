//! What differs between a release and the dataset that was rebuilt from it.

use std::collections::HashMap;

use anyhow::Result;
use hvo_core::workspace::digest::Digest;
use serde::Serialize;

use super::{Release, page_of};
use crate::dataset::{Dataset, Link};

#[derive(Default, Serialize)]
pub struct Comparison {
    pub same_fingerprint: bool,
    pub same_settings: bool,
    pub changed: Vec<Difference>,
    pub gone: Vec<Difference>,
    pub no_url: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub id: String,
    pub detail: String,
}

impl Release {
    pub fn compare(&self, dataset: &Dataset) -> Result<Comparison> {
        let built = &dataset.manifest;
        let links = dataset.links()?;
        let links: HashMap<&str, &Link> = links.iter().map(|link| (&*link.id, link)).collect();
        let rejected: HashMap<String, String> =
            dataset.rejected()?.into_iter().map(|entry| (entry.id, entry.rejection.detail)).collect();
        let mut found = Comparison {
            same_fingerprint: built.stats.fingerprint == self.fingerprint,
            same_settings: Digest::of_json(&built.recipe.fingerprinted_settings())
                == Digest::of_json(&self.recipe.fingerprinted_settings()),
            ..Comparison::default()
        };
        for before in &self.procedures {
            let (list, detail) = match (links.get(&*before.id), rejected.get(&before.id), page_of(before)) {
                (Some(now), ..) => (&mut found.changed, now.changes_since(before).join(", ")),
                (None, Some(cause), _) => (&mut found.gone, cause.clone()),
                (None, None, Some(page)) => (&mut found.gone, format!("{page} has not given it; see `hvo status`")),
                (None, None, None) => (&mut found.no_url, "it came from a file, which you can import too".into()),
            };
            if !detail.is_empty() {
                list.push(Difference { id: before.id.clone(), detail });
            }
        }
        Ok(found)
    }
}

impl Comparison {
    pub fn describe(&self, name: &str) -> String {
        if self.same_fingerprint {
            return format!("{name} has the fingerprint of its release.\n");
        }
        let settings = if self.same_settings { "" } else { "  It was built with other settings.\n" };
        let lists = [("changed", &self.changed), ("gone", &self.gone), ("never had a URL", &self.no_url)];
        let lines = lists
            .into_iter()
            .flat_map(|(what, list)| list.iter().map(move |one| format!("  {what}: {}: {}\n", one.id, one.detail)));
        let totals = lists.map(|(what, list)| format!("{} {what}", list.len())).join(", ");
        format!("{}{name} differs from its release: {totals}.\n{settings}", lines.collect::<String>())
    }
}
