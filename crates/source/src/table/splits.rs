//! Reads a published split, which is a table of titles or URLs and their splits.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::{Procedure, Split, article_name, name_without_secrets};

use super::header::position;
use super::{Row, for_each_table};
use crate::page::{group_of, web_link};

#[derive(Default)]
pub struct SplitTable {
    by_path: HashMap<String, Split>,
    by_title: HashMap<String, Split>,
}

impl SplitTable {
    pub fn read(path: &Path) -> Result<Self> {
        let header = |row: &Row| {
            let names: Vec<usize> = ["url", "title", "group"].iter().filter_map(|name| position(row, name)).collect();
            Some((names, position(row, "split")?)).filter(|(names, _)| !names.is_empty())
        };
        let mut table = Self::default();
        let explain = |_| "it needs a column \"split\", and one of \"title\" and \"url\"".to_owned();
        let read = for_each_table(path, &header, explain, |body, (names, split)| {
            body.for_each_row(|row| {
                let name = names.iter().map(|&at| row.cell(Some(at))).find(|name| !name.is_empty());
                table
                    .add(name.unwrap_or_default(), row.cell(Some(*split)))
                    .with_context(|| body.sheet.location(row.number))
            })
        });
        read.with_context(|| format!("cannot read the splits in {}", path.display()))?;
        Ok(table)
    }

    fn add(&mut self, name: &str, split: &str) -> Result<()> {
        let split =
            Split::named(split).with_context(|| format!("the split {split:?} is not train, validation or test"))?;
        let (listed, key) = match web_link(None, name) {
            Some(url) => (&mut self.by_path, name_without_secrets(&group_of(&url))),
            None => (&mut self.by_title, article_name(name)),
        };
        ensure!(!key.is_empty(), "the row has no title or URL");
        let earlier = *listed.entry(key).or_insert(split);
        ensure!(earlier == split, "{name} is listed both in {earlier} and in {split}");
        Ok(())
    }

    pub fn split_of(&self, procedure: &Procedure) -> Option<Split> {
        let paths =
            web_link(None, &procedure.url).map(|url| group_of(&url)).into_iter().chain([procedure.group.clone()]);
        let titles = [&procedure.title, &procedure.group]
            .into_iter()
            .filter_map(|title| self.by_title.get(&article_name(title)));
        paths.filter_map(|path| self.by_path.get(&path)).chain(titles).next().copied()
    }
}
