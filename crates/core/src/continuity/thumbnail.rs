//! Small copies of the frames at a clip's two ends, and the ways to compare them.

/// A histogram has this many bins for each of red, green and blue.
const BINS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Thumbnail {
    /// `[rows, columns, 3]`, in 8-bit levels. Each cell is the mean of four pixels, and so finer than one level.
    pub cells: Vec<f32>,
    /// The square root of the share of pixels in each bin of colour.
    histogram: Vec<f32>,
}

impl Thumbnail {
    /// The side to which a frame is scaled, whatever its shape. On validation, a larger one gains nothing.
    pub const SIDE: usize = 64;

    /// `rgb` is a packed square image, with an even side.
    #[inline]
    fn new(rgb: &[u8]) -> Self {
        let (pixels, _) = rgb.as_chunks::<3>();
        let side = pixels.len().isqrt();
        let mut cells = vec![0.0; rgb.len() / 4];
        let mut counts = vec![0.0; BINS.pow(3)];
        for (at, pixel) in pixels.iter().enumerate() {
            let cell = at / side / 2 * (side / 2) + at % side / 2;
            cells[3 * cell..].iter_mut().zip(pixel).for_each(|(mean, &level)| *mean += f32::from(level) / 4.0);
            counts[pixel.iter().fold(0, |bin, &level| bin * BINS + usize::from(level) * BINS / 256)] += 1.0;
        }
        Self { cells, histogram: counts.iter().map(|count| (count / pixels.len() as f32).sqrt()).collect() }
    }

    /// The share of cells that differ by more than about `tolerance` levels. Unlike a mean difference, it counts a
    /// moved hand no more than a moved shadow, so the many cells that have stayed the same decide.
    #[inline]
    pub fn changed_share(&self, other: &Self, tolerance: f32) -> f32 {
        sum_over(&self.cells, &other.cells, |a, b| change(a - b, tolerance)) / self.cells.len() as f32
    }

    /// For each cell, from 0 to 1: whether it differs by more than about `tolerance` levels.
    pub fn changes(&self, other: &Self, tolerance: f32) -> Vec<f32> {
        self.cells.iter().zip(&other.cells).map(|(a, b)| change(a - b, tolerance)).collect()
    }

    /// The squared Hellinger distance between the histograms, from 0 to 1. Moving the camera changes it little.
    #[inline]
    pub fn colour_distance(&self, other: &Self) -> f32 {
        sum_over(&self.histogram, &other.histogram, |a, b| (a - b) * (a - b)) / 2.0
    }
}

/// The Geman-McClure function, which rises from 0, is a half at `tolerance`, and never exceeds 1.
#[inline]
fn change(difference: f32, tolerance: f32) -> f32 {
    let square = difference * difference;
    square / (square + tolerance * tolerance)
}

/// Sums `term` over the values of two vectors. It keeps several partial sums, so that the compiler can use SIMD.
pub fn sum_over(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 8;
    let [(a, a_rest), (b, b_rest)] = [a, b].map(<[f32]>::as_chunks::<LANES>);
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b))).sum()
}

/// An image counts as a clip in which nothing moves.
#[derive(Clone, Debug, PartialEq)]
pub struct ClipEnds {
    pub start: Thumbnail,
    /// These two lie a seventh of the clip inside its ends, and show what moves there.
    pub after_start: Thumbnail,
    pub before_end: Thumbnail,
    pub end: Thumbnail,
}

impl ClipEnds {
    /// Says which of a clip's frames become the four thumbnails. There is at least one frame.
    pub fn frames_among(count: usize) -> [usize; 4] {
        let last = count - 1;
        let inside = (last / 7).max(1).min(last);
        [0, inside, last - inside, last]
    }

    /// `rgb` holds those four frames one after the other, each as [`Thumbnail::new`] takes it.
    #[inline]
    pub fn new(rgb: &[u8]) -> Self {
        let size = rgb.len() / 4;
        let [start, after_start, before_end, end] = [0, 1, 2, 3].map(|at| Thumbnail::new(&rgb[at * size..][..size]));
        Self { start, after_start, before_end, end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grey(levels: [u8; 16]) -> Thumbnail {
        Thumbnail::new(&levels.map(|level| [level; 3]).concat())
    }

    #[test]
    fn a_change_counts_by_its_area_and_not_by_its_strength() {
        let corner = |level| grey(std::array::from_fn(|at| if [2, 3, 6, 7].contains(&at) { level } else { 0 }));
        assert_eq!(corner(40).cells, [[0.0; 3], [40.0; 3], [0.0; 3], [0.0; 3]].concat());
        for level in [40, 255] {
            assert!((corner(0).changed_share(&corner(level), 2.0) - 0.25).abs() < 1e-3);
        }
        assert_eq!(corner(0).changed_share(&corner(2), 2.0), 0.125);
        assert_eq!(grey([0; 16]).colour_distance(&grey([255; 16])), 1.0);
    }

    #[test]
    fn the_inner_frames_lie_a_seventh_of_the_clip_inside() {
        assert_eq!([1, 2, 8, 16].map(ClipEnds::frames_among), [[0; 4], [0, 1, 0, 1], [0, 1, 6, 7], [0, 2, 13, 15]]);
    }
}
