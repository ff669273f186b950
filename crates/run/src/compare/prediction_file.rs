//! Another program's predictions for an exported benchmark, or its replies to exported conversations.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::console::count;
use hvo_core::ordering::{Order, Outcome, Prediction, Replies};
use hvo_core::procedure::Split;
use hvo_core::question::order_in;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Dataset, IndexEntry};
use hvo_data::export::opaque_ids;
use hvo_source::predictions::{Fields, for_each_record, ids_in};

/// The names of the key that holds positions from 0, and of the one that holds a chat model's reply.
const ORDER: &str = "order predicted prediction pred";
const REPLY: &str = "reply response predict completion output answer text";

pub struct PredictionFile {
    pub label: String,
    pub(super) path: PathBuf,
    /// The ids derive from the fingerprint, so a file need not state it.
    pub(super) fingerprint: Option<Digest>,
    /// Maps each opaque id to its location in the file and its answer.
    answers: HashMap<String, (String, Answer)>,
}

enum Answer {
    Order(Order),
    /// A chat model's text, which counts the steps from 1 and may hold no order at all.
    Reply(String),
}

impl Answer {
    fn of(fields: &Fields) -> Result<Self> {
        if let (Ok(reply), Err(_)) = (fields.get(REPLY), fields.get("order")) {
            return Ok(Self::Reply(reply.as_str().map_or_else(|| reply.to_string(), String::from)));
        }
        let given = fields.get(ORDER)?;
        let positions = ids_in(given)?.iter().map(|position| position.parse().ok()).collect::<Option<_>>();
        positions.and_then(Order::new).map(Self::Order).context(
            "the order must hold each position once, counted from 0. A chat model's own text goes under \"reply\"",
        )
    }

    /// A reply without an order of the steps is scored as chance, as it is from a server.
    fn prediction(&self, steps: usize) -> Result<Prediction> {
        match self {
            Self::Order(order) => {
                let given = order.positions().len();
                ensure!(given == steps, "the order has {}, and the procedure has {steps}", count(given, "step"));
                Ok(order.clone().into())
            }
            Self::Reply(reply) => {
                let order = order_in(reply, steps);
                let is_guess = order.is_none();
                let replies = Some(Replies { n: 1, bad: is_guess.into() });
                Ok(Prediction { is_guess, replies, ..order.unwrap_or(Order::as_shown(steps)).into() })
            }
        }
    }
}

impl PredictionFile {
    pub fn read(label: &str, path: &Path) -> Result<Self> {
        let mut answers = HashMap::new();
        let mut fingerprint = None;
        let read = for_each_record(path, &format!("{ORDER} {REPLY}"), |fields| {
            let id = fields.text("id")?;
            let answer = Answer::of(&fields)?;
            if let Ok(stated) = fields.text("fingerprint") {
                let stated: Digest =
                    stated.parse().ok().context("the fingerprint must be all 64 characters of the benchmark's")?;
                ensure!(*fingerprint.get_or_insert(stated) == stated, "it has another fingerprint than the first");
            }
            ensure!(answers.insert(id.clone(), (fields.location, answer)).is_none(), "it answers {id:?} a second time");
            Ok(())
        });
        read.with_context(|| format!("in {}", path.display()))?;
        ensure!(!answers.is_empty(), "{} has no answer", path.display());
        Ok(Self { label: label.to_owned(), path: path.to_owned(), fingerprint, answers })
    }

    pub(super) fn is_for(&self, dataset: &Dataset) -> bool {
        match self.fingerprint {
            Some(fingerprint) => fingerprint == dataset.manifest.stats.fingerprint,
            None => opaque_ids(dataset).any(|(id, _)| self.answers.contains_key(&id)),
        }
    }

    /// Returns each procedure's key and outcome. The whole split must be answered, since a chosen subset could inflate
    /// the score. Predictions for other splits are ignored.
    pub(super) fn outcomes(&self, dataset: &Dataset, split: Split) -> Result<Vec<(String, Outcome)>> {
        let entries: HashMap<String, _> = opaque_ids(dataset).collect();
        let unknown = self.answers.iter().filter(|(id, _)| !entries.contains_key(*id));
        if let Some((id, (line, _))) = unknown.min_by_key(|(_, (line, _))| (line.len(), line)) {
            anyhow::bail!("{line}: the benchmark has no procedure {id:?}");
        }
        let mut asked: Vec<_> = entries.iter().filter(|(_, entry)| entry.record.split == Some(split)).collect();
        ensure!(!asked.is_empty(), "the dataset {} has no procedure in its {split} split", dataset.manifest.name);
        asked.sort_by_key(|(id, _)| *id);
        let lacking = asked.iter().filter(|(id, _)| !self.answers.contains_key(*id)).count();
        let outcome = |(id, entry): &(&String, &&IndexEntry)| {
            let (line, answer) = self.answers.get(*id).with_context(|| {
                format!("it lacks {lacking} of the {} procedures of the {split} split, such as {id}. --on names another split", asked.len())
            })?;
            let prediction = answer.prediction(entry.samples.len()).context(line.clone())?;
            Ok((entry.key().to_owned(), entry.outcome(prediction)))
        };
        asked.iter().map(outcome).collect()
    }
}
