//! The rows of a table, and their outcomes on the test set.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hvo_core::ordering::Outcome;
use hvo_core::procedure::{Contents, Split};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::{Workspace, names_in};
use hvo_data::dataset::{Dataset, MANIFEST};
use hvo_model::methods::Category;

use super::{PredictionFile, TestSet};
use crate::infer::Ensemble;
use crate::run::{Definition, RunFolder};
use crate::settings::{InferenceOptions, RowSettings, Settings};

/// A row before it is scored. It has one run or ensemble for each seed.
pub struct RowSpec {
    pub label: String,
    seeds: Vec<RowSettings>,
}

impl RowSpec {
    /// Runs that differ in nothing but their seed become one row.
    pub fn of_runs(workspace: &Workspace, runs: &[PathBuf]) -> Result<Vec<Self>> {
        let mut rows: Vec<(Digest, Vec<u64>, Vec<&PathBuf>)> = Vec::new();
        for run in runs {
            let Definition { seed, method, dataset, init, .. } =
                RunFolder::locate_finished(workspace, run)?.definition()?;
            let rest = Digest::of_json(&(method, dataset.fingerprint, init));
            match rows.iter_mut().find(|(other, ..)| *other == rest) {
                Some((_, seeds, runs)) => {
                    if let Some(twin) = seeds.iter().position(|&other| other == seed) {
                        bail!(
                            "{} and {} have the same settings, data and seed; name one of them",
                            runs[twin].display(),
                            run.display()
                        );
                    }
                    seeds.push(seed);
                    runs.push(run);
                }
                None => rows.push((rest, vec![seed], vec![run])),
            }
        }
        let spec = |(_, _, runs): (_, _, Vec<&PathBuf>)| Self {
            label: runs[0].display().to_string(),
            seeds: runs.into_iter().cloned().map(RowSettings::of).collect(),
        };
        Ok(rows.into_iter().map(spec).collect())
    }

    /// A table's row, with the runs that `hvo run` trains for the pipeline's further seeds.
    pub fn of_row(row: &RowSettings, settings: &Settings) -> Self {
        let under = |seed: u64| {
            let renamed = |run: &PathBuf| {
                settings.run_name_for_seed(&run.to_string_lossy(), seed).map_or(run.clone(), PathBuf::from)
            };
            Some(RowSettings { run: renamed(&row.run), with: row.with.iter().map(renamed).collect(), ..row.clone() })
                .filter(|members| members != row)
        };
        let seeds = std::iter::once(row.clone()).chain(settings.extra_seeds().filter_map(under)).collect();
        Self { label: row.label(), seeds }
    }

    pub fn runs(&self) -> impl Iterator<Item = &PathBuf> {
        self.seeds.iter().flat_map(RowSettings::runs)
    }
}

#[derive(Default)]
pub struct ScoredRow {
    pub label: String,
    pub runs: Vec<String>,
    pub seen_in_training: usize,
    pub is_transferred: bool,
    /// These are the definitions of the first seed's runs.
    pub definitions: Vec<Definition>,
    /// This is the difference from the paper that the row's settings declare.
    pub departs: Option<String>,
    pub seeds: Vec<SeedResult>,
}

/// One seed's outcomes on one test set.
pub struct SeedResult {
    pub set: TestSet,
    /// The keys come from [`identities`].
    pub outcomes: BTreeMap<Digest, Outcome>,
    /// These procedures are not scored, because the run saw them in training.
    pub seen: BTreeSet<Digest>,
}

impl ScoredRow {
    pub fn outcomes_of(&self, procedures: &BTreeSet<Digest>) -> Vec<Vec<Outcome>> {
        self.seeds.iter().map(|seed| procedures.iter().map(|one| seed.outcomes[one].clone()).collect()).collect()
    }
}

/// Maps each procedure's key to a hash of its id, its steps' text and its valid orders. If two datasets give the same
/// hash, they also have the same steps, shuffle and labels.
fn identities(dataset: &Dataset, split: Split) -> Result<HashMap<&str, Digest>> {
    let mut identities = HashMap::new();
    let mut uses = HashMap::new();
    for entry in dataset.entries.iter().filter(|entry| entry.record.split == Some(split)) {
        let steps = dataset.read(entry, Contents::NOTHING)?;
        let texts: Vec<_> = steps.iter().map(|step| (&step.headline, &step.text)).collect();
        let question =
            Digest::of_json(&(&entry.record.id, texts, &entry.record.alternatives)).and_any(&entry.record.before);
        // Two collections may have the same id for procedures without text.
        let repeat = uses.entry(question).and_modify(|uses| *uses += 1).or_insert(0);
        identities.insert(entry.key(), Digest::of_json(&(question, repeat)));
    }
    Ok(identities)
}

/// `outcomes` and `seen` identify procedures by their keys.
fn seed_result(
    dataset: &Dataset,
    split: Split,
    outcomes: Vec<(String, Outcome)>,
    seen: &BTreeSet<String>,
) -> Result<SeedResult> {
    let identities = identities(dataset, split)?;
    Ok(SeedResult {
        set: TestSet::of(dataset),
        outcomes: outcomes.into_iter().map(|(key, outcome)| (identities[key.as_str()], outcome)).collect(),
        seen: seen.iter().map(|key| identities[key.as_str()]).collect(),
    })
}

pub struct Evaluator<'a> {
    pub workspace: &'a Workspace,
    pub options: InferenceOptions,
}

impl Evaluator<'_> {
    /// Without a `dataset`, each run is scored on its own, and each file on the one with its fingerprint.
    pub(super) fn score(
        &self,
        specs: &[RowSpec],
        answers: &[PredictionFile],
        dataset: Option<&Path>,
        split: Split,
    ) -> Result<Vec<ScoredRow>> {
        let given = dataset.map(|wanted| Dataset::find(self.workspace, wanted)).transpose()?;
        // The files come first, so that a bad one fails before any model runs.
        let of_file = |file: &PredictionFile| {
            self.score_file(file, given.as_ref(), specs, split).with_context(|| format!("in {}", file.path.display()))
        };
        let files: Vec<ScoredRow> = answers.iter().map(of_file).collect::<Result<_>>()?;
        let of_runs = |one: &RowSpec| {
            self.score_runs(one, given.as_ref(), split).with_context(|| format!("cannot score {}", one.label))
        };
        specs.iter().map(of_runs).chain(files.into_iter().map(Ok)).collect()
    }

    fn score_runs(&self, spec: &RowSpec, given: Option<&Dataset>, split: Split) -> Result<ScoredRow> {
        let label = spec.label.clone();
        let runs = spec.runs().map(|run| run.display().to_string()).collect();
        let mut scored = ScoredRow { label, runs, departs: spec.seeds[0].departs.clone(), ..ScoredRow::default() };
        for members in &spec.seeds {
            let ensemble = Ensemble::open(self.workspace, members, self.options)?;
            let own;
            let dataset = match given {
                Some(dataset) => dataset,
                None => {
                    own = ensemble.first().own_dataset(self.workspace)?;
                    &own
                }
            };
            let (found, _) = ensemble.evaluate(|run| run.evaluate_cached(dataset, split, &self.workspace.cache))?;
            scored.seen_in_training = scored.seen_in_training.max(found.seen_in_training());
            if scored.definitions.is_empty() {
                scored.definitions = ensemble.definitions().cloned().collect();
            }
            let trained = ensemble.first().definition();
            let has_learned = trained.pretraining.is_none() && trained.method.entry.category != Category::Untrained;
            scored.is_transferred |= has_learned && trained.dataset.fingerprint != found.fingerprint;
            let outcomes = found.answers.into_iter().map(|answer| (answer.key, answer.outcome)).collect();
            scored.seeds.push(seed_result(dataset, split, outcomes, &found.seen_left_out)?);
        }
        Ok(scored)
    }

    fn score_file(
        &self,
        file: &PredictionFile,
        given: Option<&Dataset>,
        specs: &[RowSpec],
        split: Split,
    ) -> Result<ScoredRow> {
        let workspace = self.workspace;
        let of_runs = specs
            .iter()
            .flat_map(RowSpec::runs)
            .map(|run| RunFolder::locate_finished(workspace, run)?.own_dataset(workspace));
        let built = names_in(&workspace.datasets, MANIFEST)
            .into_iter()
            .map(|name| Dataset::open(&workspace.datasets.join(name)));
        let at_hand: Vec<Dataset> = if given.is_some() { Vec::new() } else { of_runs.chain(built).flatten().collect() };
        let candidates = || given.into_iter().chain(&at_hand);
        let dataset = candidates().find(|one| file.is_for(one)).with_context(|| {
            let named =
                |one: &Dataset| format!(", and {} has {}", one.manifest.name, one.manifest.stats.fingerprint.short());
            let others: String = candidates().map(named).collect::<BTreeSet<_>>().into_iter().collect();
            let wanted =
                file.fingerprint.map_or("unknown ids".into(), |own| format!("the fingerprint {}", own.short()));
            format!("its answers are for {wanted}{others}. Name that dataset with --dataset, or export it again")
        })?;
        let seeds = vec![seed_result(dataset, split, file.outcomes(dataset, split)?, &BTreeSet::new())?];
        Ok(ScoredRow { label: file.label.clone(), seeds, ..ScoredRow::default() })
    }
}
