//! The models that a command asks about a user's own steps: one that was named, or those that need no training.

use anyhow::{Result, ensure};
use hvo_core::ordering::{Alarm, Combination, Prediction, Shuffle};
use hvo_core::procedure::{Procedure, Step};
use hvo_model::methods::{Category, Entry};
use itertools::Itertools;

use super::dependencies::{shuffle_of, texts_of};
use super::ensemble::combine;
use super::{Finding, Orderer};

/// Several are averaged, each on the procedures that it can read.
#[derive(Default)]
pub struct Orderers(pub Vec<Orderer>);

/// Whether a method that needs no training finds what it reads in every step. Remote media are not fetched.
fn can_read(method: &Entry, procedure: &Procedure) -> bool {
    let is_local = |url: &url::Url| url.scheme() == "file" && url.to_file_path().is_ok_and(|file| file.is_file());
    let has_media = |step: &Step| step.media().any(is_local);
    procedure.steps.iter().all(|step| if method.needs_media { has_media(step) } else { step.has_text() })
}

/// The methods that need no training, and can read one of these procedures or more.
pub fn untrained_methods_for(procedures: &[Procedure]) -> Result<Vec<&'static Entry>> {
    let untrained = || Entry::all().filter(|entry| entry.category == Category::Untrained);
    for procedure in procedures {
        ensure!(
            untrained().any(|method| can_read(method, procedure)),
            "cannot order {} without a run: either every step needs text, or every step needs a clip or an image on \
             this machine. A run of joint takes any mixture",
            procedure.id
        );
    }
    Ok(untrained().filter(|method| procedures.iter().any(|procedure| can_read(method, procedure))).collect())
}

impl Orderers {
    /// Returns, for each procedure, the prediction of each model that can read it, with that model's index.
    fn predict_each(
        &self,
        procedures: &[Procedure],
        workers: usize,
        shuffle_of: impl Fn(&Procedure) -> Shuffle + Sync,
    ) -> Result<Vec<Vec<(usize, Prediction)>>> {
        let mut found = vec![Vec::new(); procedures.len()];
        for (index, orderer) in self.0.iter().enumerate() {
            let is_asked =
                |procedure: &Procedure| self.0.len() == 1 || can_read(orderer.definition.method.entry, procedure);
            let numbers = procedures.iter().positions(is_asked).collect_vec();
            if numbers.is_empty() {
                continue;
            }
            let asked = numbers.iter().map(|&number| procedures[number].clone()).collect_vec();
            for (number, prediction) in numbers.into_iter().zip(orderer.predict_shown(&asked, workers, &shuffle_of)?) {
                found[number].push((index, prediction));
            }
        }
        Ok(found)
    }

    /// Orders each procedure's steps as they are given.
    pub fn predict(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Prediction>> {
        let each = self.predict_each(procedures, workers, |procedure| Shuffle::none(procedure.steps.len()))?;
        each.iter().map(|own| average(own)).collect()
    }

    /// Checks each procedure's given order. The models see it shuffled, as they did when their `alarms` were fitted.
    pub fn check(&self, procedures: &[Procedure], alarms: &[Alarm], workers: usize) -> Result<Vec<Finding>> {
        let finding = |(procedure, mut own): (&Procedure, Vec<(usize, Prediction)>)| {
            // Thresholds were fitted on scores without calibration.
            own.iter_mut().for_each(|(_, prediction)| prediction.calibration = None);
            let prediction = average(&own)?;
            // No move gains more under a mean of scores than the mean of their best gains. So the mean threshold is
            // passed only if one model's own is.
            own.retain(|(_, one)| one.abstention == prediction.abstention);
            let alarm_of = |index: usize| alarms[index].for_steps(procedure.steps.len());
            let threshold = own.iter().map(|&(index, _)| alarm_of(index).threshold).sum::<f64>() / own.len() as f64;
            let first = own[0].0;
            let shuffle = shuffle_of(procedure);
            let texts = shuffle.apply(texts_of(procedure));
            Ok(self.0[first].finding(&shuffle.inverse(), &prediction, &texts, Alarm { threshold, ..alarm_of(first) }))
        };
        procedures.iter().zip(self.predict_each(procedures, workers, shuffle_of)?).map(finding).collect()
    }
}

fn average(own: &[(usize, Prediction)]) -> Result<Prediction> {
    combine(Combination::Average, &own.iter().map(|(_, one)| one).collect_vec())
}
