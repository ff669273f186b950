//! Refuses to replace a dataset with a much smaller one, as would happen when a drive is not mounted.

use anyhow::{Result, bail};
use clap::ValueEnum;
use hvo_core::console::count;

use crate::curate::Reason;
use crate::dataset::{BuildSettings, Manifest};

pub struct DatasetSize {
    pub procedures: usize,
    pub steps: usize,
    /// The number of procedures and steps that are left out because a media file is missing or unreadable.
    pub bad_files: usize,
    /// The number of procedures that `filters.leave_out` lists.
    pub marked: usize,
}

impl DatasetSize {
    fn of(Manifest { stats, .. }: &Manifest) -> Self {
        let bad_files = [&stats.rejected, &stats.dropped_steps]
            .map(|counts| Reason::BAD_FILES.iter().filter_map(|reason| counts.get(reason)).sum::<usize>());
        let steps = stats.splits.values().map(|split| split.steps).sum();
        let marked = stats.rejected.get(&Reason::Marked).copied().unwrap_or_default();
        Self { procedures: stats.kept(), steps, bad_files: bad_files.iter().sum(), marked }
    }
}

/// Fails if the `new` dataset is smaller than the user's settings explain. `collections` are the store's.
pub fn ensure_no_shrinkage(
    earlier: &Manifest,
    recipe: &BuildSettings,
    new: &DatasetSize,
    collections: &[String],
) -> Result<()> {
    let old = DatasetSize::of(earlier);
    // The round trip through JSON drops `filters.leave_out`, which a manifest does not store either.
    let [before, now] = [&earlier.recipe.dataset, &serde_json::from_value(serde_json::to_value(&recipe.dataset)?)?];
    let is_still_taken = |name: &String| collections.contains(name) && now.takes(name);
    let expected: usize = earlier.collections.iter().filter(|(name, _)| is_still_taken(name)).map(|(_, n)| n).sum();
    let expected = expected.saturating_sub(new.marked.saturating_sub(old.marked));
    let has_new_filters = before.filters != now.filters && now.filters != Default::default();
    let lost_media =
        earlier.recipe.contents.without(recipe.contents).and(earlier.recipe.stored().without(recipe.stored()));
    // A build that finds no text turns `require_text` off by itself, so that is not a change by the user.
    let has_same_settings = before == now || (!recipe.stored().text && before.without_text() == *now);

    let cause = if new.bad_files > old.bad_files && new.steps < old.steps && before.require == now.require {
        "files that it was built from can no longer be read; `hvo verify` lists them".to_owned()
    } else if (2 * new.procedures < expected && !has_new_filters) || (new.procedures == 0 && old.procedures > 0) {
        match before.require.to_possible_value().filter(|_| before.require != now.require) {
            Some(flag) => format!("it was built with --require {}", flag.get_name()),
            None => "most of its procedures are rejected or gone".into(),
        }
    } else if !lost_media.is_nothing() && has_same_settings && expected > 0 {
        format!("most models would find it without {lost_media}, which not every step has any more")
    } else {
        return Ok(());
    };
    bail!(
        "{} has {} and would have {}: {cause}. Nothing was replaced. To replace it all the same, build with --allow-fewer",
        earlier.name,
        count(old.procedures, "procedure"),
        new.procedures
    )
}
