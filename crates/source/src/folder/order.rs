//! Orders files by their names, using numbers, dates and times, copy marks and sub-steps.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use hvo_core::procedure::tidy;
use itertools::Itertools;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::timestamp::{self, Timestamp};
use crate::names::{MediaKind, name_of};

/// A camera's counter has four digits, and starts again after 9999.
const COUNTER_DIGITS: usize = 4;
const COUNTER_PERIOD: u64 = 10_000;
const WIDE_DIGITS: &str = "０１２３４５６７８９";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Matches what devices and file managers add to a name: a mode such as .MP, a copy mark, and a video's id.
static ADDITIONS: LazyLock<Regex> = LazyLock::new(|| {
    let copy = r"(?<copy>[ _-]+(?i:copy|kopie|copie|copia))?(?:\s*\((?<bracketed>\d{1,4})\)|~(?<tilde>\d))?";
    pattern(&format!(
        r"(?s)^(?<stem>.+?)(?:\.[A-Z]{{2,}}[A-Z\d_.-]*)?(?:{copy}|[ _-]+(?i:copy) (?<counted>\d+))(?:\s*\[(?<video>[\w-]{{6,}})\])?$"
    ))
});
/// Matches 3, 3.1 or 3a. Underscores are replaced by hyphens first.
static NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?<digits>[0-9]{1,18}(?:[.-][0-9]{1,18}\b)*)(?<letter>[a-z]\b)?"));
/// A GoPro cuts a recording into chapters, and writes the chapter's number first.
static GOPRO: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?i:G[HXPLS]([0-9]{2})|GOPR)([0-9]{4})$"));
static NO_CAPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:\PL*|(?i:of|von|de|sur|di|van)\s*[0-9]+|\p{Lu}{2,5} ?[0-9]{4}.*|[0-9]{3,4}p|[0-9]+x[0-9]+)$")
});

/// Files sort by these numbers.
pub type SortKey = Vec<u64>;

pub struct Name {
    /// The name without its extension and [`ADDITIONS`].
    pub stem: String,
    /// The number of the copy, or 0 for the original.
    pub copy: u64,
    pub video: Option<String>,
    file: String,
    kind: Option<MediaKind>,
}

pub struct Keyed {
    pub sort_key: SortKey,
    pub caption: String,
}

pub struct NameOrder {
    pub keyed: Vec<Keyed>,
    /// Whether a person has numbered the files, and not a device.
    pub is_manual: bool,
}

impl NameOrder {
    /// Whether two clips, or two images, with different names have the same number.
    pub fn has_ties(&self, names: &[Name]) -> bool {
        let files = names.iter().zip(&self.keyed).unique_by(|(name, _)| (&name.stem, name.copy));
        !files.map(|(name, keyed)| (name.kind == Some(MediaKind::Video), &keyed.sort_key, name.copy)).all_unique()
    }
}

/// A number in a name, with the text since the previous number and all the text after it.
#[derive(Clone)]
struct NumberInName<'a> {
    before: &'a str,
    sort_key: SortKey,
    digits: usize,
    after: &'a str,
}

impl Name {
    pub fn of(path: &Path) -> Self {
        // An iPhone marks an edited image with an E.
        let narrow =
            |c: char| WIDE_DIGITS.chars().position(|wide| wide == c).map_or(c, |digit| char::from(b'0' + digit as u8));
        let name = name_of(path).nfc().map(narrow).collect::<String>().replacen("IMG_E", "IMG_", 1);
        let found = ADDITIONS.captures(&name);
        let part = |group: &str| Some(found.as_ref()?.name(group)?.as_str());
        let counted =
            ["bracketed", "tilde", "counted"].into_iter().find_map(part).and_then(|number| number.parse().ok());
        Self {
            stem: part("stem").unwrap_or(&name).to_owned(),
            copy: counted.map_or(part("copy").is_some().into(), |number: u64| number + 2),
            video: part("video").map(str::to_owned),
            file: path.file_name().unwrap_or_default().display().to_string(),
            kind: MediaKind::of(path),
        }
    }

    /// Parses names together, because macOS calls a copy of IMG_0412 "IMG_0412 2", which only the original reveals.
    pub fn of_all(paths: &[PathBuf]) -> Vec<Self> {
        let mut names = paths.iter().map(|path| Self::of(path)).collect_vec();
        let counted: HashSet<String> =
            names.iter().filter(|name| name.has_a_number()).map(|name| name.stem.clone()).collect();
        for name in &mut names {
            if let Some((original, number)) =
                name.stem.rsplit_once(' ').filter(|(original, _)| counted.contains(*original))
                && let Ok(number @ 2..10) = number.parse()
            {
                name.copy = number;
                name.stem.truncate(original.len());
            }
        }
        names
    }

    pub fn has_a_number(&self) -> bool {
        self.copy > 0 || self.stem.contains(|c: char| c.is_ascii_digit())
    }

    /// Returns the name's first number, as in 03.txt.
    pub fn number(&self) -> Option<SortKey> {
        self.parts().into_iter().next().map(|part| part.sort_key)
    }

    /// Returns the name's words if they read as a caption, which takes two or more. "IMG_0412" and "clip_a" do not.
    pub fn words(&self) -> String {
        let leading = self.parts().into_iter().next().filter(|part| part.before.is_empty());
        sentence_in(leading.map_or(&self.stem, |part| part.after))
    }

    fn parts(&self) -> Vec<NumberInName<'_>> {
        let mut end = 0;
        let searched = self.stem.replace('_', "-");
        let part = |found: regex::Captures| {
            let numbers = found["digits"].split(['.', '-']).flat_map(str::parse);
            let letter = found.name("letter").map(|letter| u64::from(letter.as_str().as_bytes()[0]));
            let before = &self.stem[end..found.get_match().start()];
            end = found.get_match().end();
            let digits = found["digits"].split(['.', '-']).next().map_or(0, str::len);
            NumberInName { before, sort_key: numbers.chain(letter).collect(), digits, after: &self.stem[end..] }
        };
        NUMBERS.captures_iter(&searched).map(part).collect()
    }
}

fn caption_in(text: &str) -> String {
    static TOTAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\s_-]*(?i:of)[\s_-]*[0-9]+"));
    let text = TOTAL.replace(text, "");
    let text = text.trim_start_matches([' ', '_', '-', '.', ')', ':', '–']).trim_end_matches([' ', '_', '-', '–']);
    let spaced = tidy(&if text.contains(' ') { text.replace('_', " ") } else { text.replace(['_', '-'], " ") });
    if NO_CAPTION.is_match(&spaced) { String::new() } else { spaced }
}

fn sentence_in(text: &str) -> String {
    let caption = caption_in(text);
    let words = caption.split(' ').filter(|word| word.chars().filter(|c| c.is_alphabetic()).count() > 1);
    if words.count() > 1 { caption } else { String::new() }
}

/// The error says why the names give no order.
pub fn sequence(names: &[Name]) -> Result<NameOrder> {
    let by_a_device = |keyed| Ok(NameOrder { keyed, is_manual: false });
    if names.iter().map(|name| &name.stem).all_equal() && names.iter().any(|name| name.copy > 0) {
        return by_a_device(names.iter().map(|_| Keyed { sort_key: Vec::new(), caption: String::new() }).collect());
    }
    if let Some(keyed) = names.iter().map(by_gopro).collect() {
        return by_a_device(keyed);
    }
    let stamps: Option<Vec<Timestamp>> = names.iter().map(|name| Timestamp::find(&name.stem)).collect();
    let is_numbered_first = |stamps: &[Timestamp]| {
        !stamps.iter().map(|stamp| stamp.before.matches(|c: char| c.is_ascii_digit()).join("")).all_equal()
    };
    match stamps.filter(|stamps| !is_numbered_first(stamps)) {
        Some(stamps) => {
            let keys = timestamp::keys(&stamps)?.into_iter().zip(&stamps);
            by_a_device(keys.map(|(sort_key, stamp)| Keyed { sort_key, caption: sentence_in(&stamp.after) }).collect())
        }
        None => by_numbers(names),
    }
}

fn by_gopro(name: &Name) -> Option<Keyed> {
    let found = GOPRO.captures(&name.stem)?;
    let sort_key = [2, 1].map(|group| found.get(group).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0));
    Some(Keyed { sort_key: sort_key.into(), caption: String::new() })
}

fn by_numbers(names: &[Name]) -> Result<NameOrder> {
    let all: Vec<Vec<NumberInName>> = names.iter().map(Name::parts).collect();
    if let Some(at) = all.iter().position(Vec::is_empty) {
        bail!("{} has no number, so its place among the steps is unknown", names[at].file);
    }
    let columns = all.iter().map(Vec::len).min().unwrap_or(0);
    let column = |at: usize| all.iter().map(move |parts| &parts[at]);
    let is_one_text = |at: usize| column(at).map(|part| part.before.to_lowercase()).all_equal();
    // Numbers that all names share are skipped, like the 10 in "Top 10 teas - 003".
    let is_shared = |at: &usize| is_one_text(*at) && column(*at).map(|part| &part.sort_key).all_equal();
    let first = (0..columns.saturating_sub(1)).take_while(is_shared).count();

    let lead = |part: &NumberInName| caption_in(part.before).to_lowercase().replace("step", "");
    let leads = names.iter().zip(column(first)).map(|(name, part)| (name.kind == Some(MediaKind::Video), lead(part)));
    // A camera may have one prefix for its images and another for its clips.
    if !leads.unique().map(|(is_clip, _)| is_clip).all_unique() {
        return after_their_captions(names, &all);
    }
    let mut keyed: Vec<Keyed> =
        column(first).map(|part| Keyed { sort_key: part.sort_key.clone(), caption: caption_in(part.after) }).collect();
    let stems = names.iter().map(|name| &name.stem).unique().count();
    for at in (first + 1..columns).take_while(|&at| is_one_text(at)) {
        if keyed.iter().map(|one| &one.sort_key).unique().count() < stems {
            for (one, part) in keyed.iter_mut().zip(column(at)) {
                one.sort_key.extend(&part.sort_key);
                one.caption = caption_in(part.after);
            }
        }
    }
    if column(first)
        .all(|part| part.digits >= COUNTER_DIGITS && part.sort_key[0] < COUNTER_PERIOD && !part.before.is_empty())
    {
        unwrap_counter(&mut keyed);
    }
    Ok(NameOrder { keyed, is_manual: column(first).all(|part| part.digits < COUNTER_DIGITS || part.before.is_empty()) })
}

/// Handles names with their own words before the number. That may be a quantity, as in "Bake for 25", so the numbers
/// must count up by one.
fn after_their_captions(names: &[Name], all: &[Vec<NumberInName>]) -> Result<NameOrder> {
    let counts_up = |parts: &Vec<&NumberInName>| {
        parts.iter().map(|part| part.sort_key[0]).sorted().tuple_windows().all(|(one, next)| next - one <= 1)
    };
    let candidates = [all.iter().flat_map(|parts| parts.last()).collect(), all.iter().map(|parts| &parts[0]).collect()];
    let Some(parts) = candidates.into_iter().find(counts_up) else {
        let other = names.iter().zip(all).find(|(_, parts)| parts[0].before != all[0][0].before);
        bail!(
            "{} and {} are not numbered in one series",
            names[0].file,
            other.map_or("others", |(name, _)| &name.file)
        );
    };
    ensure!(!parts.is_empty(), "it has no numbered clip or image");
    let keyed = |(name, part): (&Name, &NumberInName)| {
        let before = name.stem[..name.stem.len() - part.after.len()].trim_end_matches(|c: char| c.is_ascii_digit());
        let caption = Some(caption_in(part.after)).filter(|caption| !caption.is_empty());
        Keyed { sort_key: part.sort_key.clone(), caption: caption.unwrap_or_else(|| sentence_in(before)) }
    };
    let is_manual = parts.iter().all(|part| part.digits < COUNTER_DIGITS);
    Ok(NameOrder { keyed: names.iter().zip(parts).map(keyed).collect(), is_manual })
}

/// Sorts 0001 after 9999. If the counter is near its end, a gap of over half its range means that it wrapped.
fn unwrap_counter(keyed: &mut [Keyed]) {
    let counters = keyed.iter().map(|one| one.sort_key[0]).sorted().collect_vec();
    let gap = counters.iter().tuple_windows().find(|&(low, high)| high - low > COUNTER_PERIOD / 2);
    if let Some((&low, _)) = gap.filter(|_| counters.last() >= Some(&(COUNTER_PERIOD * 9 / 10))) {
        keyed.iter_mut().filter(|one| one.sort_key[0] <= low).for_each(|one| one.sort_key[0] += COUNTER_PERIOD);
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    fn sequence_of(files: &[&str]) -> Result<Vec<(SortKey, u64, String)>> {
        let names = Name::of_all(&files.iter().map(|file| format!("{file}.jpg").into()).collect_vec());
        let keyed = sequence(&names)?.keyed.into_iter().zip(&names);
        Ok(keyed.map(|(one, name)| (one.sort_key, name.copy, one.caption)).collect())
    }

    #[test]
    fn names_give_their_order_however_they_are_listed() {
        let mut rng = Rng::new(1);
        for ordered in [
            "2|10|11",
            "1.2|1.10|2|2.1|2a|2b",
            "Tea 2 of 10|Tea 10 of 10",
            "clip|clip (2)|clip (10)",
            "day2_IMG_0412|day2_IMG_0413|day3_IMG_0001",
            "Part 1 Step 9|Part 1 Step 10|Part 2 Step 1",
            "DSC09998|DSC09999|DSC00001|DSC01500",
            "IMG_0412|IMG_0412 2|IMG_0413|IMG_0413(0)",
            "２|１０",
            "GOPR0154|GP010154|GX010155|GX020155|GX010156",
            "IMG_20260301_184000|IMG_20260301_184000 (1)|VID_20260301_190000|IMG_20260302_080500",
            "PXL_20260301_101542123|PXL_20260301_101607456.MP|PXL_20260301_101607457.NIGHT~2",
            "Screenshot 2026-03-01 at 9.15.42\u{202f}AM|Screenshot 2026-03-01 at 12.01.00 PM|Screenshot 2026-03-01 at 1.00.07 PM",
            "Foto 28.02.2026, 18 00 00|Foto 01.03.2026, 08 00 00",
            "Photo Dec 31 2025, 11 59 00 PM|Photo Jan 01 2026, 12 01 00 AM",
            "IMG-20260301-WA0009|IMG-20260301-WA0010|IMG-20260302-WA0000",
            "1 2026-03-02|2 2026-03-01",
        ] {
            let ordered = ordered.split('|').collect_vec();
            for _ in 0..5 {
                let mut files = ordered.clone();
                rng.shuffle(&mut files);
                let found = sequence_of(&files).unwrap();
                assert!(found.iter().all(|(.., caption)| caption.is_empty()) && found.iter().all_unique(), "{found:?}");
                assert_eq!(found.iter().zip(files).sorted().map(|(_, file)| file).collect_vec(), ordered);
            }
        }
    }

    #[test]
    fn captions_are_what_is_left_of_the_names() {
        for (files, captions) in [
            (["1.Heat to 200", "02 Whisk 2 eggs"], ["Heat to 200", "Whisk 2 eggs"]),
            (["Step 1 - Pre-heat it", "2-crack-the-egg"], ["Pre-heat it", "crack the egg"]),
            (["egg_05_fold_it", "egg_07_serve"], ["fold it", "serve"]),
            (["Top 10 - 001 Boil [aB3dE5gH7jK]", "Top 10 - 002 Pour [aB3dE5gH7jK]"], ["Boil", "Pour"]),
            (["Heat to 200 - 1", "Bake for 25 - 2"], ["Heat to 200", "Bake for 25"]),
        ] {
            let found = sequence_of(&files).unwrap();
            assert!(found[0].0 < found[1].0 && [&found[0].2, &found[1].2] == captions, "{found:?}");
        }
    }

    #[test]
    fn what_could_mean_two_orders_is_refused() {
        for (files, cause) in [
            (["Bake for 25", "Cut into 8"], "not numbered in one series"),
            (["DSC_0001", "IMG_0500"], "not numbered in one series"),
            (["01-03-2026", "02-02-2026"], "day or the month"),
            (["1", "tea"], "tea.jpg has no number"),
        ] {
            assert!(sequence_of(&files).unwrap_err().to_string().contains(cause), "{files:?}");
        }
    }
}
