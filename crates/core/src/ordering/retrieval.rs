//! Media-to-text retrieval among steps, which measures what VOTA's contrastive loss has learned.

use serde::{Deserialize, Serialize};

use super::bootstrap::{GroupSums, PROPORTION};
use super::scores::ScoreRow;
use super::{Outcome, StepEmbeddings};

/// The cost is quadratic, so a larger test set is divided into equal pools of at most this many procedures.
const POOL: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retrieval {
    /// This counts steps.
    pub n: usize,
    /// The mean number of texts that a step's own is ranked among.
    pub candidates: f64,
    #[serde(flatten)]
    pub value: Recall<f64>,
    pub intervals: Recall<[f64; 2]>,
}

/// The share of steps whose own text is first, in the first 5, and in the first 10.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall<T> {
    pub r1: T,
    pub r5: T,
    pub r10: T,
}

impl<T> From<[T; 3]> for Recall<T> {
    fn from([r1, r5, r10]: [T; 3]) -> Self {
        Self { r1, r5, r10 }
    }
}

impl Retrieval {
    pub(super) fn of(outcomes: &[Outcome]) -> Option<Self> {
        let all: Vec<&StepEmbeddings> =
            outcomes.iter().map(|one| one.prediction.summaries.as_ref()).collect::<Option<_>>()?;
        let mut rows = Vec::new();
        let mut comparisons = 0;
        for pool in all.chunks(all.len().div_ceil(all.len().div_ceil(POOL).max(1)).max(1)) {
            let texts: Vec<&Vec<f32>> = pool.iter().flat_map(|procedure| &procedure.text).collect();
            comparisons += texts.len().pow(2);
            rows.extend(pool.iter().map(|procedure| hits(procedure, &texts)));
        }
        let group_sums: GroupSums<4> = outcomes.iter().map(|outcome| outcome.group).zip(rows).collect();
        let [.., n] = group_sums.total();
        let found = group_sums.estimate(|[hits @ .., steps]| hits.map(|hits| hits / steps), [PROPORTION; 3])?;
        let value = found.values.into();
        let intervals = found.intervals.into();
        Some(Self { n: n as usize, candidates: comparisons as f64 / n, value, intervals })
    }
}

/// Returns a procedure's hits at 1, 5 and 10, and its number of steps. A tie counts as its expected value.
fn hits(procedure: &StepEmbeddings, texts: &[&Vec<f32>]) -> ScoreRow {
    let mut row = [0.0, 0.0, 0.0, procedure.video.len() as f64];
    for (video, own) in procedure.video.iter().zip(&procedure.text) {
        let own = dot(video, own);
        let all: Vec<f32> = texts.iter().map(|text| dot(video, text)).collect();
        let above = all.iter().filter(|&&other| other > own).count() as f64;
        let tied = all.iter().filter(|&&other| other == own).count().max(1) as f64;
        row.iter_mut().zip([1.0, 5.0, 10.0]).for_each(|(hits, top)| *hits += ((top - above) / tied).clamp(0.0, 1.0));
    }
    row
}

/// Sums in eight lanes, because the compiler may not reorder a single float sum to vectorize it.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a, a_rest) = a.as_chunks::<8>();
    let (b, b_rest) = b.as_chunks::<8>();
    let add = |sums: [f32; 8], (a, b): (&[f32; 8], &[f32; 8])| std::array::from_fn(|at| sums[at] + a[at] * b[at]);
    let lanes = a.iter().zip(b).fold([0.0; 8], add);
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
