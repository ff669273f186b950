//! What training has measured so far. A checkpoint holds it, so that logs can be written anew after a kill.

use serde::{Deserialize, Serialize};

use crate::ordering::{CalibrationState, Scores};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub curve: Vec<StepReport>,
    pub epochs: Vec<EpochReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepReport {
    /// Updates made so far.
    pub steps: usize,
    /// The mean loss since the previous report.
    pub loss: f64,
    /// This update's gradient norm before clipping, and the schedule's factor on the learning rates.
    pub gradient_norm: f64,
    pub rate_factor: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochReport {
    /// Epochs are counted from 1.
    pub epoch: usize,
    pub steps: usize,
    /// `None` for a method that learns nothing.
    pub loss: Option<f64>,
    /// The time spent on updates since the run began, and the part of it spent waiting for data.
    pub seconds: f64,
    pub seconds_waiting: f64,
    pub validation: Scores,
    #[serde(default, rename = "alarm")]
    pub calibration_state: CalibrationState,
}

impl EpochReport {
    fn tau(&self) -> Option<f64> {
        self.validation.all.mean.tau
    }
}

impl History {
    /// The epoch whose weights are kept: the last with the highest validation tau, and so the last if there is none.
    pub fn best(&self) -> Option<&EpochReport> {
        self.epochs.iter().reduce(|best, next| if next.tau() >= best.tau() { next } else { best })
    }

    /// Whether the highest validation tau was first reached `patience` epochs ago or more. Never for a patience of 0.
    pub fn has_stalled(&self, patience: usize) -> bool {
        let Some(highest) = self.best().and_then(EpochReport::tau) else { return false };
        patience > 0 && self.epochs.iter().skip_while(|epoch| epoch.tau() < Some(highest)).count() > patience
    }
}
