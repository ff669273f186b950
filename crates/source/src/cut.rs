//! Cuts a whole video into procedures of clips by rule: into equal parts, or at its shots.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use hvo_core::console::count;
use hvo_core::procedure::{MAX_STEPS, Procedure, Step, TimedBy};
use hvo_media::Footage;
use itertools::Itertools;

use super::timed::own_url;
use super::{Source, budget, name_of};

/// A video becomes several procedures if an equal part would last longer, since few frames would stand for too much.
const MAX_PART_SECONDS: f64 = 30.0;
/// This is the most shots in a procedure, and the most steps whose best order is found exactly.
const MAX_SHOTS: usize = 16;
/// A clip that has less than either shows no motion.
const MIN_CLIP_SECONDS: f64 = 0.25;
const MIN_CLIP_FRAMES: f64 = 2.0;
const MAX_GAP: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CutRule {
    EqualParts(usize),
    Shots,
}

impl FromStr for CutRule {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(parts @ 2..=MAX_STEPS) => Ok(Self::EqualParts(parts)),
            _ if text == "shots" => Ok(Self::Shots),
            _ => Err(anyhow!("expected a number of clips from 2 to {MAX_STEPS}, or `shots`")),
        }
    }
}

/// The share of each span that is left out, half at each end.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "f64")]
pub struct Gap(f64);

impl TryFrom<f64> for Gap {
    type Error = anyhow::Error;

    fn try_from(share: f64) -> Result<Self> {
        ensure!((0.0..=MAX_GAP).contains(&share), "expected a share from 0 to {MAX_GAP}, such as 0.2");
        Ok(Self(share))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    pub rule: CutRule,
    pub gap: Gap,
}

/// Start and end, in seconds.
type Span = Range<f64>;

impl Cut {
    /// Returns the clips of each procedure.
    fn clips_of(self, Footage { edges, frames }: &Footage) -> Result<Vec<Vec<Span>>> {
        let (&start, &end) = edges.first().zip(edges.last()).context("it has no frames")?;
        let seconds = end - start;
        let shortest = MIN_CLIP_SECONDS.max(MIN_CLIP_FRAMES * seconds / *frames as f64);
        let is_long_enough = |clip: &Span| clip.end - clip.start >= shortest - 1e-3;
        match self.rule {
            CutRule::EqualParts(parts) => {
                // A video that a muxer has padded by some frames is still one procedure.
                let procedures = ((seconds - 1.0) / (parts as f64 * MAX_PART_SECONDS)).ceil().max(1.0) as usize;
                let length = seconds / (procedures * parts) as f64;
                let clips = (0..procedures * parts).map(|at| self.clip(start + at as f64 * length, length));
                let clips = clips.collect_vec();
                ensure!(
                    is_long_enough(&clips[0]),
                    "it is too short to cut into {parts} clips: it has {} in {seconds:.2} s, and a clip needs \
                     {MIN_CLIP_FRAMES} frames and {MIN_CLIP_SECONDS} s",
                    count(*frames, "frame")
                );
                Ok(clips.chunks(parts).map(Vec::from).collect())
            }
            CutRule::Shots => {
                let shots = edges.iter().tuple_windows().map(|(&start, &end)| self.clip(start, end - start));
                let shots = shots.filter(is_long_enough).collect_vec();
                ensure!(
                    shots.len() > 1,
                    "it has {} of {shortest:.2} s or more, and an order takes two. --cut 5 cuts it into equal parts",
                    count(shots.len(), "shot")
                );
                let procedures = shots.len().div_ceil(MAX_SHOTS);
                let first_of = |procedure: usize| procedure * shots.len() / procedures;
                Ok((0..procedures).map(|at| shots[first_of(at)..first_of(at + 1)].to_vec()).collect())
            }
        }
    }

    /// Times are rounded to whole milliseconds, in such a way that the lengths of equal parts reveal no order.
    fn clip(self, start: f64, length: f64) -> Span {
        let Gap(gap) = self.gap;
        // The small terms keep a time that is already whole from being rounded on.
        let first = ((start + length * gap / 2.0) * 1e3 - 1e-6).ceil().max(0.0);
        let kept = (length * (1.0 - gap) * 1e3 + 1e-6).floor();
        // Without a gap, rounding the start up could carry the end into the next span.
        let end = (first + kept).min(((start + length) * 1e3 + 1e-6).floor());
        first / 1e3..end / 1e3
    }
}

pub(super) fn read(source: &mut Source, cut: Cut) -> Result<()> {
    source.read_as = "a video that is cut by rule";
    let footage =
        source.options.footage.get(source.path).context("--cut takes files whose names say that they are videos")?;
    let clips = footage.as_ref().map_err(|reason| anyhow!("{reason}")).and_then(|footage| cut.clips_of(footage));
    let procedures = match clips {
        Ok(procedures) => procedures,
        Err(cause) => return source.emit("the video".into(), Err(cause)),
    };
    let video = own_url(source)?;
    let group = source.name();
    let has_several = procedures.len() > 1;
    for (number, clips) in (1..).zip(procedures) {
        let step = |Range { start, end }| {
            Ok(Step { video: video.clone(), start: Some(start), end: Some(end), ..Step::default() })
        };
        let procedure = Procedure {
            id: if has_several { format!("{group}/{number}") } else { group.clone() },
            group: group.clone(),
            title: name_of(source.path),
            timed_by: Some(TimedBy::Rule),
            steps: budget::steps(clips, step)?,
            ..Procedure::default()
        };
        source.emit(format!("part {number}"), Ok(procedure))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    fn clips(rule: &str, gap: f64, edges: &[f64]) -> Result<Vec<Vec<Span>>> {
        let frames = (25.0 * (edges[edges.len() - 1] - edges[0])) as usize;
        Cut { rule: rule.parse()?, gap: gap.try_into()? }.clips_of(&Footage { edges: edges.into(), frames })
    }

    #[test]
    fn half_of_the_gap_is_left_out_at_each_end_and_a_flash_is_no_shot() {
        assert_eq!(clips("2", 0.2, &[1.0, 21.0]).unwrap(), [[2.0..10.0, 12.0..20.0]]);
        assert_eq!(clips("shots", 0.5, &[0.0, 4.0, 4.1, 6.1]).unwrap(), [[1.0..3.0, 4.6..5.6]]);
        assert!(clips("5", 0.2, &[0.0, 1.0]).unwrap_err().to_string().contains("too short"));
        assert!(clips("shots", 0.2, &[0.0, 60.0]).unwrap_err().to_string().contains("1 shot"));
    }

    #[test]
    fn clips_never_overlap_or_leave_the_video_and_equal_parts_are_equal() {
        let mut rng = Rng::new(1);
        for _ in 0..300 {
            let mut edges = vec![rng.below(100) as f64 / 29.97];
            (0..2 + rng.below(80)).for_each(|at| edges.push(edges[at] + (400 + rng.below(900)) as f64 / 29.97));
            let gap = rng.below(8) as f64 / 10.0;
            let parts = 2 + rng.below(9);
            let [equal, shots] = [parts.to_string(), "shots".into()].map(|rule| clips(&rule, gap, &edges).unwrap());
            for all in [equal.concat(), shots.concat()] {
                let times = all.iter().flat_map(|clip| [clip.start, clip.end]);
                assert!([edges[0] - 1e-9].into_iter().chain(times).chain([edges[edges.len() - 1] + 1e-9]).is_sorted());
            }
            let microseconds = |clip: &Span| ((clip.end - clip.start) * 1e6).round() as u64;
            assert!(gap == 0.0 || equal.concat().iter().map(microseconds).all_equal());
            assert!(equal.iter().all(|clips| clips.len() == parts && microseconds(&clips[0]) <= 30_500_000));
            assert!(shots.iter().all(|clips| (2..=MAX_SHOTS).contains(&clips.len())));
            assert_eq!(shots.concat().len(), edges.len() - 1);
        }
    }
}
