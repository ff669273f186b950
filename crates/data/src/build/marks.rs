//! Extends each mark to the copies of its procedure, which would otherwise bring it back into the dataset.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::spool::{Item, Spool};
use crate::curate::SplitSettings;
use crate::curate::duplicates::{Material, MaterialIndex, SourceHashes, media_of, medium_key};

/// One shared image, or another part of the same video, is no copy of what was marked.
fn content_of(item: &Item) -> Material {
    let media = media_of(&item.procedure, |url| item.digest_of(url));
    let media = media.iter().map(|medium| medium_key(&medium.key)).collect();
    Material::of_content(&item.procedure, &SourceHashes { keys: Vec::new(), media })
}

/// Returns the spool with each item's `copy_of` filled in. `folder` holds the new spool.
pub fn with_copies_marked(spool: Spool, split: &SplitSettings, folder: &Path) -> Result<Spool> {
    let items = || (0..spool.count()).map(|number| spool.get(number));
    let marked: Vec<Item> = items().filter_ok(|item| !item.marked_in.is_empty()).try_collect()?;
    let contents = marked.iter().map(content_of).collect_vec();
    let articles = marked.iter().map(|item| Material::of_article(&item.procedure)).collect_vec();
    let [by_content, by_article] = [&contents, &articles].map(|known| MaterialIndex::new(known));

    let mut extended = Spool::new(folder)?;
    for item in items() {
        let mut item = item?;
        let content = content_of(&item);
        let article = Material::of_article(&item.procedure);
        let is_same_group = |&at: &usize| marked[at].procedure.group == item.procedure.group;
        // A title or a translation names a whole article. Of its procedures, the copy is one with as many steps.
        let is_counterpart =
            |at: &usize| !is_same_group(at) && marked[*at].procedure.steps.len() == item.procedure.steps.len();
        let originals =
            by_content.duplicates_of(&content).chain(by_article.duplicates_of(&article).filter(is_counterpart));
        for at in originals.filter(|at| split.duplicates || is_same_group(at)).unique().collect_vec() {
            let Item { collection, procedure, marked_in, .. } = &marked[at];
            for file in marked_in {
                if !item.copy_of.iter().any(|(listed, _)| listed == file) {
                    item.copy_of.push((file.clone(), format!("{} of {collection}", procedure.id)));
                }
            }
        }
        extended.push(&item)?;
    }
    Ok(extended)
}
