//! Decides which procedures a dataset keeps, and which split each goes to.

mod downloads;
pub mod duplicates;
mod filters;
mod integrity;
mod leave_out;
mod ngrams;
mod order_hints;
mod ratio;
mod rejection;
mod settings;
pub mod split;
mod step_references;
mod words;

use std::borrow::Cow;

use hvo_core::procedure::Procedure;
use hvo_media::ImageSource;

pub use self::downloads::DownloadPolicy;
use self::integrity::LookUp;
pub use self::integrity::{MediaInfo, Medium, MissingMedia, parts_of};
pub use self::leave_out::LeaveOutList;
pub use self::ngrams::NgramHashes;
pub use self::order_hints::{without_order_hints, without_step_number};
pub use self::ratio::Ratio;
pub(crate) use self::rejection::DroppedStep;
pub use self::rejection::{Reason, Rejection};
pub use self::settings::{DatasetSettings, OnMissing, Requirement, SplitSettings};
pub use self::words::{split_words, word_count, words};

/// The part of a procedure that passes a dataset's filters.
pub struct Kept<'a> {
    pub steps: Vec<KeptStep<'a>>,
    pub alternatives: Vec<Vec<usize>>,
    /// The dependencies between steps. Model-labelled ones are dropped, since these are training and test labels.
    pub before: Option<Vec<[usize; 2]>>,
    pub dropped: Vec<DroppedStep>,
}

pub struct KeptStep<'a> {
    /// The step's index in the source procedure.
    pub position: usize,
    pub headline: Cow<'a, str>,
    pub text: Cow<'a, str>,
    pub image: Option<Medium<'a>>,
    pub clip: Option<Medium<'a>>,
}

impl KeptStep<'_> {
    pub fn has_text(&self) -> bool {
        !(self.headline.is_empty() && self.text.is_empty())
    }
}

/// Applies a dataset's filters. Media that are not sampled yet are assumed to be readable, so this one function tells a
/// crawl what to fetch, a build what to decode, and the writer what to keep.
pub fn curate<'a>(
    procedure: &'a Procedure,
    dataset: &DatasetSettings,
    image: ImageSource,
    look_up: &LookUp<'a, '_>,
) -> Result<Kept<'a>, Rejection> {
    // A crawl fetches no media for a procedure that other filters reject, so report those and not the missing files.
    let were_media_good = || apply_rules(procedure, dataset, image, &|_, _| Ok(MediaInfo::default())).err();
    apply_rules(procedure, dataset, image, look_up).map_err(|rejection| were_media_good().unwrap_or(rejection))
}

fn apply_rules<'a>(
    procedure: &'a Procedure,
    dataset: &DatasetSettings,
    image: ImageSource,
    look_up: &LookUp<'a, '_>,
) -> Result<Kept<'a>, Rejection> {
    let filters = &dataset.filters;
    filters.check_subject(procedure)?;

    let mut steps = Vec::new();
    let mut dropped = Vec::new();
    for (position, texts) in filters.texts_of(procedure).into_iter().enumerate() {
        let step = filters.check_place(procedure, position, steps.len(), dataset.require);
        let is_wanted = step.is_ok();
        let step = step.and_then(|()| integrity::check(procedure, position, texts, dataset, image, look_up));
        let step = step.and_then(|step| filters.check_step(&step, &steps, dataset.require).map(|()| step));
        match step.map_err(|rejection| rejection.at_step(position)) {
            Ok(step) => steps.push(step),
            Err(rejection) if is_wanted && dataset.on_missing == OnMissing::DropProcedure => return Err(rejection),
            Err(rejection) => dropped.push(DroppedStep { position, rejection }),
        }
    }
    // If dropped steps made the procedure too short, report why they were dropped.
    let lost: Vec<_> = dropped.iter().filter(|step| step.rejection.reason < Reason::ClosingStep).collect();
    if let Some(first) =
        lost.first().filter(|_| (steps.len() + 1..=steps.len() + lost.len()).contains(&filters.min_steps))
    {
        return Err(first.rejection.clone());
    }
    filters.check_step_count(steps.len())?;
    filters.check_distinguishable(&steps)?;

    let renumber = |order: &Vec<usize>| {
        order.iter().filter_map(|old| steps.iter().position(|step| step.position == *old)).collect()
    };
    let among_kept = |pairs: &Vec<[usize; 2]>| match procedure.partial_order(procedure.steps.len()) {
        Some(whole) if !dropped.is_empty() => {
            whole.among(&steps.iter().map(|step| step.position).collect::<Vec<_>>()).direct()
        }
        _ => pairs.clone(),
    };
    let before = procedure.before.as_ref().filter(|_| procedure.graphed_by.is_none()).map(among_kept);
    Ok(Kept { alternatives: procedure.alternatives.iter().map(renumber).collect(), before, steps, dropped })
}
