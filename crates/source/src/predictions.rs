//! Reads and writes prediction files, which have a line for each procedure with lists of step ids.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::ordering::{Group, Order, Outcome, PartialOrder, Truth};
use hvo_core::procedure::letters_of;
use hvo_core::workspace::digest::Digest;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::{self, Loose, ensure_few_values};
use super::table;
use super::text::{head_of, parse_json};

/// Counting inversions is quadratic.
const MAX_STEPS: usize = 5_000;

/// Key names that other scripts use, normalized by [`letters_of`]. The first that a record has is used.
const PREDICTED: &str = "predicted prediction predictions pred preds predictedorder predorder ypred hypothesis output";
const TRUTH: &str = "truth true gold groundtruth gt target label labels trueorder goldorder ytrue reference";

/// A record's values, with keys normalized by [`letters_of`].
pub struct Fields {
    /// The location in the file, such as "line 12".
    pub location: String,
    values: HashMap<String, Value>,
}

impl Fields {
    /// Returns the value of the first of the space-separated `names` that the record has.
    pub fn get(&self, names: &str) -> Result<&Value> {
        let found = names.split(' ').find_map(|name| self.values.get(name));
        found.with_context(|| {
            format!(
                "it has no {:?}, but {:?}",
                names.split(' ').next().unwrap_or_default(),
                self.values.keys().sorted().take(8).collect_vec()
            )
        })
    }

    pub fn text(&self, names: &str) -> Result<String> {
        Ok(Loose::deserialize(self.get(names)?).context(names.to_owned())?.0)
    }
}

/// Calls `each` for every record of JSON, JSON Lines or a table that has a column with one of the `names`.
pub fn for_each_record(path: &Path, names: &str, mut each: impl FnMut(Fields) -> Result<()>) -> Result<()> {
    let mut emit = |location: String, pairs: Result<Vec<(String, Value)>>| {
        let values = pairs.map(|pairs| pairs.into_iter().map(|(key, value)| (letters_of(&key), value)).collect());
        values.and_then(|values| each(Fields { location: location.clone(), values })).context(location)
    };
    let head = head_of(path)?;
    if json::is_json(&head) || head.trim().is_empty() || super::names::is_among(path, "json jsonl ndjson") {
        return json::for_each_record(path, &mut |location, _, json| {
            let record =
                json.and_then(|json| ensure_few_values(json).and_then(|()| parse_json::<HashMap<String, Value>>(json)));
            emit(location, record.map(Vec::from_iter))
        });
    }
    let is_header =
        |cells: &[String]| cells.len() > 1 && cells.iter().any(|cell| names.split(' ').contains(&&*letters_of(cell)));
    let absence = format!("it is not JSON, and has no column {:?}", names.split(' ').next().unwrap_or_default());
    table::for_each_named_row(path, is_header, &absence, |location, cells| {
        emit(location, Ok(cells.into_iter().map(|(header, cell)| (header, cell.into())).collect()))
    })
}

/// Parses a list of ids, which may also be text such as "b a c" or "[1, 0, 2]". Data frames write 2 as 2.0.
pub fn ids_in(list: &Value) -> Result<Vec<String>> {
    let ids: Vec<String> = match list {
        Value::String(text) => match serde_json::from_str(&json::repaired(text)) {
            Ok(list @ Value::Array(_)) => return ids_in(&list),
            _ => text
                .split([' ', ',', ';', '[', ']', '(', ')', '\'', '\n'])
                .filter(|id| !id.is_empty())
                .map(String::from)
                .collect(),
        },
        Value::Array(ids) => ids.iter().map(|id| Ok(Loose::deserialize(id)?.0)).collect::<Result<_>>()?,
        _ => bail!("expected a list of step ids, and not {list}"),
    };
    Ok(ids
        .into_iter()
        .map(|id| id.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).map_or(id.clone(), String::from))
        .collect())
}

struct Line {
    predicted: Vec<String>,
    truth: Vec<String>,
    alternatives: Vec<Vec<String>>,
    before: Option<Vec<Vec<String>>>,
    group: String,
}

pub struct Predictions {
    /// These are stably sorted by the hash of their truth, so that two files on one test set line up.
    pub outcomes: Vec<Outcome>,
    /// A hash of the truths and other valid orders that ignores line order. Equal hashes mean the same test set.
    pub fingerprint: Digest,
    /// The number of one-step procedures, which have no order to score.
    pub unscored: usize,
}

/// One bad line fails the whole file, since a score over the remaining lines could be too high.
pub fn read(path: &Path) -> Result<Predictions> {
    let mut scored = Vec::new();
    let mut unscored = 0;
    let read = for_each_record(path, PREDICTED, |fields| {
        for line in Line::all_in(&fields)? {
            let outcome = line.outcome(scored.len())?;
            if line.truth.len() == 1 {
                unscored += 1;
            } else {
                let listed = Digest::of_json(&[&line.truth].into_iter().chain(&line.alternatives).collect_vec());
                scored.push((listed.and_any(&outcome.truth.before.as_ref().map(PartialOrder::direct)), outcome));
            }
        }
        Ok(())
    });
    read.with_context(|| path.display().to_string())?;
    ensure!(!scored.is_empty(), "{} has no prediction of 2 steps or more", path.display());
    scored.sort_by_key(|&(truth, _)| truth);
    let (truths, outcomes): (Vec<_>, _) = scored.into_iter().unzip();
    Ok(Predictions { outcomes, fingerprint: Digest::of_json(&truths), unscored })
}

/// Formats one prediction. A step's id is its procedure's id, `#`, and its true position.
pub fn line(id: &str, group: &str, Outcome { prediction, truth, .. }: &Outcome) -> String {
    let ranks = truth.order.ranks();
    let ids =
        |order: &Order| order.positions().iter().map(|&shown| format!("{id}#{}", ranks[shown])).collect::<Vec<_>>();
    let alternatives: Vec<_> = truth.alternatives.iter().map(ids).collect();
    let [predicted, true_order] = [&prediction.order, &truth.order].map(ids);
    let mut line =
        json!({"id": id, "group": group, "predicted": predicted, "truth": true_order, "alternatives": alternatives});
    if let Some(before) = &truth.before {
        line["before"] =
            before.direct().iter().map(|pair| json!(pair.map(|shown| &true_order[ranks[shown]]))).collect();
    }
    format!("{line}\n")
}

impl Line {
    /// A record holds one procedure, or holds all of them as a list under each key.
    fn all_in(fields: &Fields) -> Result<Vec<Self>> {
        let [predicted, truth] = [fields.get(PREDICTED)?, fields.get(TRUTH)?];
        let new = |predicted: &Value, truth: &Value| {
            let predicted = ids_in(predicted).context("predicted")?;
            anyhow::Ok(Self {
                predicted,
                truth: ids_in(truth).context("truth")?,
                alternatives: Vec::new(),
                before: None,
                group: String::new(),
            })
        };
        if let (Value::Array(predicted), Value::Array(truths), true) = (predicted, truth, truth[0].is_array()) {
            ensure!(
                predicted.len() == truths.len(),
                "it has {} predictions for {} truths",
                predicted.len(),
                truths.len()
            );
            ensure!(
                fields.get("alternatives before group").is_err(),
                "with alternatives, dependencies or groups, it needs a record for each procedure"
            );
            return predicted.iter().zip(truths).map(|(predicted, truth)| new(predicted, truth)).collect();
        }
        let lists = |key: &'static str| -> Result<Option<Vec<Vec<String>>>> {
            let lists: Option<Vec<Value>> = match fields.get(key).unwrap_or(&Value::Null) {
                Value::String(text) if text.is_empty() => None,
                Value::String(text) => parse_json(&json::repaired(text)).context(key)?,
                lists => Deserialize::deserialize(lists).context(key)?,
            };
            lists.map(|lists| lists.iter().map(ids_in).collect()).transpose().context(key)
        };
        Ok(vec![Self {
            alternatives: lists("alternatives")?.unwrap_or_default(),
            before: lists("before")?,
            group: fields.text("group").unwrap_or_default(),
            ..new(predicted, truth)?
        }])
    }

    /// The pairs are step ids. If no id is a number, they may instead be positions in the truth, as in a record.
    fn partial_order(&self, pairs: &[Vec<String>], positions: &HashMap<&str, usize>) -> Result<PartialOrder> {
        let takes_positions = self.truth.iter().all(|id| id.parse::<usize>().is_err());
        let position = |id: &String| {
            let found = positions.get(id.as_str()).copied().or(id.parse().ok().filter(|_| takes_positions));
            found.with_context(|| format!("it has the step {id:?}, which truth lacks"))
        };
        let pair = |ids: &Vec<String>| match &ids[..] {
            [first, second] => Ok([position(first)?, position(second)?]),
            _ => bail!("{ids:?} is no pair"),
        };
        let pairs: Vec<[usize; 2]> = pairs.iter().map(pair).collect::<Result<_>>()?;
        let name = |at: usize| format!("{:?}", self.truth[at]);
        PartialOrder::from_pairs(self.truth.len(), &pairs).map_err(|flaw| anyhow::anyhow!(flaw.describe(name)))
    }

    /// A line without a group forms its own, named by `number`.
    fn outcome(&self, number: usize) -> Result<Outcome> {
        let steps = self.truth.len();
        ensure!((1..=MAX_STEPS).contains(&steps), "truth has {steps} steps; it must have from 1 to {MAX_STEPS}");
        let positions: HashMap<&str, usize> = self.truth.iter().map(String::as_str).zip(0..).collect();
        ensure!(positions.len() == steps, "truth lists a step twice");
        let order = |name: &str, ids: &[String]| {
            let position = |id: &String| {
                positions
                    .get(id.as_str())
                    .copied()
                    .with_context(|| format!("{name} has the step {id:?}, which truth lacks"))
            };
            let order = ids.iter().map(position).collect::<Result<_>>()?;
            ensure!(ids.len() == steps, "{name} has {} steps, and truth has {steps}", ids.len());
            Order::new(order).with_context(|| format!("{name} lists a step twice"))
        };
        let alternatives = self.alternatives.iter().map(|ids| order("an alternative", ids)).collect::<Result<_>>()?;
        let before =
            self.before.as_ref().map(|pairs| self.partial_order(pairs, &positions)).transpose().context("before")?;
        let prediction = order("predicted", &self.predicted)?.into();
        let group =
            if self.group.is_empty() { Group::named(&format!("\0{number}")) } else { Group::named(&self.group) };
        Ok(Outcome { prediction, truth: Truth { order: order("truth", &self.truth)?, alternatives, before }, group })
    }
}
