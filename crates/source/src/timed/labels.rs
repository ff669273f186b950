//! Timed labels as annotation tools write them: ELAN's files and exports, Audacity's labels and Whisper's tables.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use hvo_core::procedure::{Cue, letters_of, shortened};
use itertools::Itertools;
use roxmltree::Node;

use crate::budget::Budget;
use crate::parse_seconds;

/// Labels by the name of their layer, which may be empty.
pub struct Tiers {
    by_name: BTreeMap<String, Vec<Cue>>,
    budget: Budget,
}

impl Default for Tiers {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), budget: Budget::of_record() }
    }
}

impl Tiers {
    /// A label without text is no step, and is skipped.
    pub fn add(&mut self, tier: &str, label: Cue) -> Result<()> {
        if !label.text.is_empty() {
            self.budget.spend(1, tier.len() + label.text.len())?;
            self.by_name.entry(tier.to_owned()).or_default().push(label);
        }
        Ok(())
    }
}

/// Integer times are read as milliseconds if the labels would otherwise last this many seconds on average.
const IMPLAUSIBLE_SECONDS: f64 = 300.0;
const MAX_ROWS: usize = 20_000;
const MAX_COLUMNS: usize = 64;
const MAX_XML_NODES: u32 = 500_000;

/// Returns the `wanted` tier, or else the only one.
pub fn choose(tiers: Tiers, wanted: Option<&str>) -> Result<Vec<Cue>> {
    let mut tiers = tiers.by_name;
    let names = tiers.keys().cloned().collect_vec();
    match (wanted, &names[..]) {
        (_, []) => bail!("it has no timed label"),
        (Some(name), _) => tiers.remove(name).with_context(|| format!("it has no tier {name:?}, but {names:?}")),
        (None, [only]) => Ok(tiers.remove(only).unwrap_or_default()),
        (None, _) => bail!("it has the tiers {names:?}. Say which has the steps with --tier NAME"),
    }
}

type Row = Vec<String>;

fn is_time(cell: &str) -> bool {
    cell.starts_with(char::is_numeric) && parse_seconds(cell).is_ok()
}

struct Layout {
    times: [usize; 2],
    /// The column that names the tier.
    tier: Option<usize>,
    /// Each label column, with the tier that its header names.
    labels: Vec<(usize, String)>,
    /// Whether nothing says that the times are seconds.
    may_be_milliseconds: bool,
}

impl Layout {
    /// Recognizes only Whisper's `start, end, text`, and ELAN's header with a column for each tier.
    fn of_header(header: &Row) -> Option<Self> {
        let names = header.iter().map(|cell| letters_of(cell)).collect_vec();
        let position =
            |starts: &[&str]| names.iter().position(|name| starts.iter().any(|start| name.starts_with(start)));
        let times = [position(&["start", "begin"])?, position(&["end"])?];
        let is_a_label = |name: &String| {
            !name.is_empty()
                && !["start", "begin", "end", "duration", "file"].iter().any(|start| name.starts_with(start))
        };
        let labels = names.iter().positions(is_a_label).map(|at| (at, header[at].clone())).collect_vec();
        let is_whispers = names[times[0]] == "start" && matches!(&labels[..], [(at, _)] if names[*at] == "text");
        let may_be_milliseconds = !names[times[0]].contains("ss");
        (is_whispers || names[times[0]].starts_with("begintime")).then_some(Self {
            times,
            tier: None,
            labels,
            may_be_milliseconds,
        })
    }

    /// Without a header, a row is `[tier, speaker,] times…, label`.
    fn of_row(row: &Row) -> Option<Self> {
        let first = row.iter().position(|cell| is_time(cell)).filter(|&first| first <= 2)?;
        let label = (first + row[first..].iter().take_while(|cell| is_time(cell)).count()).min(row.len() - 1);
        // ELAN can write each time in several forms. The one with colons is the plainest.
        let in_form =
            |form: &[char]| (first..label).filter(|&at| form.is_empty() || row[at].contains(form)).next_array();
        let with_signs = in_form(&[':']).or_else(|| in_form(&['.', ',']));
        let times = with_signs.or_else(|| in_form(&[]).filter(|_| first > 0))?;
        Some(Self {
            times,
            tier: (first > 0).then_some(0),
            labels: vec![(label, String::new())],
            may_be_milliseconds: with_signs.is_none(),
        })
    }
}

/// Returns the layout of the header, if there is one, and the rows of labels. Titles above them are skipped.
fn table_in(text: &str) -> Option<(Option<Layout>, Vec<Row>)> {
    let under = |delimiter: u8| {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let rows = reader
            .records()
            .map_while(Result::ok)
            .map(|row| row.iter().take(MAX_COLUMNS).map(|cell| cell.trim().to_owned()).collect::<Row>());
        // Audacity gives a label's frequencies on a line of their own.
        let is_filled = |row: &Row| row[0] != "\\" && row.iter().any(|cell| cell.contains(char::is_alphanumeric));
        let mut rows = rows.filter(is_filled).take(2 * MAX_ROWS).collect_vec();
        let first = rows.iter().position(|row| row.iter().filter(|cell| is_time(cell)).count() > 1)?;
        let above = rows.drain(..first).collect_vec();
        let header = above.iter().find_map(Layout::of_header);
        let has_another_header = above.iter().any(|row| row.iter().filter(|cell| !cell.is_empty()).count() > 2);
        let fit = rows.iter().filter(|row| Layout::of_row(row).is_some()).count();
        (header.is_some() || (!has_another_header && 2 * fit > rows.len() + above.len() / 2)).then_some((header, rows))
    };
    [b'\t', b';', b','].into_iter().find_map(under)
}

pub fn are_labels(head: &str) -> bool {
    table_in(head).is_some()
}

pub fn read_table(text: &str) -> Result<Tiers> {
    let (header, rows) = table_in(text).context("it has no rows with a start, an end and a label")?;
    ensure!(rows.len() < MAX_ROWS, "it is over the limit of {MAX_ROWS} rows of labels");
    let mut tiers = Tiers::default();
    let mut may_be_milliseconds = true;
    for row in &rows {
        let cell = |at: usize| row.get(at).map_or("", String::as_str);
        let in_row = || format!("the row {:?}", shortened(&row.join(" "), 60));
        let own = Layout::of_row(row);
        let layout = header.as_ref().or(own.as_ref()).with_context(|| in_row() + " has no start and end")?;
        let [start, end] = layout.times.map(|at| parse_seconds(cell(at)).with_context(in_row));
        let [start, end] = [start?, end?];
        may_be_milliseconds &= layout.may_be_milliseconds && start.fract() == 0.0 && end.fract() == 0.0;
        for (column, name) in &layout.labels {
            let tier = layout.tier.map_or(name.as_str(), cell);
            tiers.add(tier, Cue { start, end, text: cell(*column).to_owned() })?;
        }
    }
    let lengths = tiers.by_name.values().flatten().map(|label| label.end - label.start).collect_vec();
    if may_be_milliseconds && lengths.iter().sum::<f64>() >= IMPLAUSIBLE_SECONDS * lengths.len() as f64 {
        for label in tiers.by_name.values_mut().flatten() {
            label.start /= 1e3;
            label.end /= 1e3;
        }
    }
    Ok(tiers)
}

pub struct Eaf {
    pub tiers: Tiers,
    /// The paths that it gives for its video, the likeliest first.
    pub video_links: Vec<String>,
}

pub fn read_eaf(xml: &str) -> Result<Eaf> {
    let options = roxmltree::ParsingOptions { nodes_limit: MAX_XML_NODES, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(xml, options).context("its XML cannot be read")?;
    ensure!(document.root_element().has_tag_name("ANNOTATION_DOCUMENT"), "it is not one of ELAN's files");
    let named = |name: &'static str| document.descendants().filter(move |node| node.has_tag_name(name));
    let number = |node: Node, key: &str| node.attribute(key)?.parse::<f64>().ok();
    let video = named("MEDIA_DESCRIPTOR")
        .find(|medium| !medium.attribute("MIME_TYPE").is_some_and(|kind| kind.starts_with("audio")));
    let origin = video.and_then(|video| number(video, "TIME_ORIGIN")).unwrap_or(0.0);
    let seconds: HashMap<&str, f64> = named("TIME_SLOT")
        .filter_map(|slot| Some((slot.attribute("TIME_SLOT_ID")?, (origin + number(slot, "TIME_VALUE")?) / 1e3)))
        .collect();

    let mut tiers = Tiers::default();
    for label in named("ALIGNABLE_ANNOTATION") {
        let text = label.first_element_child().and_then(|value| value.text()).unwrap_or_default().trim().to_owned();
        let time = |key: &str| {
            let found = label.attribute(key).and_then(|slot| seconds.get(slot));
            found.copied().with_context(|| format!("the label {text:?} is not aligned to the video"))
        };
        let tier = label.ancestors().find_map(|node| node.attribute("TIER_ID")).unwrap_or_default();
        tiers.add(tier, Cue { start: time("TIME_SLOT_REF1")?, end: time("TIME_SLOT_REF2")?, text })?;
    }
    let links = ["RELATIVE_MEDIA_URL", "MEDIA_URL"].into_iter().filter_map(|key| video?.attribute(key));
    Ok(Eaf { tiers, video_links: links.map(str::to_owned).collect() })
}
