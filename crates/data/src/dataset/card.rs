//! The dataset card. Its front matter is what lets `datasets.load_dataset` open the folder.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use hvo_core::console::{count, printable};
use hvo_core::procedure::{Split, tidy};
use hvo_core::settings::DatasetKind;
use hvo_core::workspace::digest::Digest;

use super::Manifest;
use crate::curate::Reason;

/// Image licences often name their author, so there can be thousands. The manifest has them all.
const ROWS_SHOWN: usize = 20;

const SHARDS: &str = "\
The shards in data/ hold a WebDataset sample for each step. In its JSON, `procedure` says which steps belong
together, and `position` is the label: the step's true place, from 0. index.jsonl has each sample's offset.
";
const MODEL_TIMES: &str = "\
Where a procedure is timed by a model, its steps' times are model-labelled: `hvo align` has placed them from a video's
narration, and may have taken their text from it too. Nobody has checked them.";
const RULE_TIMES: &str = "\
Where a procedure is cut by rule, its steps are equal parts or shots of a video. Their order is the recording's own, and
nobody has labelled them as steps.";
const PAIRS: &str = "pairs.csv lists pairs of keys, with the label 0 if the first step comes first and 1 if not.\n";

pub(crate) fn of_shards(manifest: &Manifest) -> Result<String> {
    let pairs = if manifest.stats.kind == DatasetKind::Pairs { PAIRS } else { "" };
    let hashes: Vec<Digest> = manifest.shards.iter().map(|shard| shard.file.sha256).collect();
    render(manifest, "tar", &hashes, &format!("{SHARDS}{pairs}"))
}

/// `hashes` are those of the Parquet files.
pub(crate) fn of_parquet(manifest: &Manifest, hashes: &[Digest]) -> Result<String> {
    render(
        manifest,
        "parquet",
        hashes,
        "The files in data/ have a row for each procedure, with its `steps` in true order.\n",
    )
}

fn render(manifest: &Manifest, extension: &str, hashes: &[Digest], layout: &str) -> Result<String> {
    let Manifest { name, stats, recipe, .. } = manifest;
    let mut card = String::from("---\nconfigs:\n- config_name: default\n");
    // `datasets` keys its cache by the folder's name and this configuration, and never looks at the files themselves.
    writeln!(card, "  description: The data files have the hash {}.", Digest::of_json(&hashes))?;
    writeln!(card, "  data_files:")?;
    for split in Split::ALL.into_iter().filter(|&split| manifest.shards.iter().any(|shard| shard.split == split)) {
        writeln!(card, "  - split: {split}\n    path: data/{split}-*.{extension}")?;
    }
    writeln!(card, "---\n\n# {name}\n")?;
    writeln!(card, "A step-ordering dataset built by hvo, with {}.", stats.describe_contents())?;
    if stats.partial.has_media() {
        writeln!(
            card,
            "In the shards, a step whose `has_picture` or `has_clip` is false has a black pixel in its place."
        )?;
    }
    write!(card, "Its fingerprint is `{}`.\n\n{layout}", stats.fingerprint)?;

    writeln!(card, "\n## Statistics\n\n| | Train | Validation | Test |\n|---|--:|--:|--:|")?;
    for row in stats.table() {
        writeln!(card, "| {} |", row.join(" | "))?;
    }
    if stats.splits.values().any(|split| split.timed_by_model.is_some()) {
        writeln!(card, "\n{MODEL_TIMES}")?;
    }
    if stats.splits.values().any(|split| split.cut_by_rule.is_some()) {
        writeln!(card, "\n{RULE_TIMES}")?;
    }
    if stats.kept_leaks > 0 {
        let leaks = count(stats.kept_leaks, "training procedure");
        writeln!(card, "\nIts given splits leak, and were kept: validation or test repeats {leaks}.")?;
    }
    let named = |counts: &BTreeMap<Reason, usize>| counts.iter().map(|(reason, &n)| (reason.to_string(), n)).collect();
    table(&mut card, "Rejected", "Reason | Procedures", &named(&stats.rejected))?;
    table(&mut card, "Dropped from kept procedures", "Reason | Steps", &named(&stats.dropped_steps))?;
    table(&mut card, "Sources", "Collection | Procedures", &manifest.collections)?;
    table(&mut card, "Licences of the text", "As the source states it | Procedures", &manifest.licences)?;
    table(&mut card, "Licences of the images", "As the source states it | Images", &manifest.picture_licences)?;
    writeln!(card, "\nThe text and media belong to their sources. Where no licence is stated, none is granted.")?;
    writeln!(card, "\n## Settings\n\n~~~~toml\n{}~~~~", toml::to_string(recipe)?)?;
    Ok(card)
}

fn table(card: &mut String, title: &str, header: &str, counts: &BTreeMap<String, usize>) -> std::fmt::Result {
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if !rows.is_empty() {
        writeln!(card, "\n## {title}\n\n| {header} |\n|---|--:|")?;
    }
    for (label, count) in rows.iter().take(ROWS_SHOWN) {
        writeln!(card, "| {} | {count} |", if label.is_empty() { "Not stated".into() } else { as_plain_text(label) })?;
    }
    match rows.get(ROWS_SHOWN..).unwrap_or_default() {
        [] => Ok(()),
        rest => {
            writeln!(card, "| Others, in manifest.json | {} |", rest.iter().map(|(_, count)| **count).sum::<usize>())
        }
    }
}

/// Escapes text from a source, so that it has no meaning as Markdown or HTML.
fn as_plain_text(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|&!~#$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(&tidy(text)).chars().flat_map(escape).collect()
}
