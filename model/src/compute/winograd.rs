//! A 3x3 convolution on the CPU in a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).
//!
//! A ResNet spends most of its time on these, and libtorch's direct kernel already runs at the processor's limit. Here
//! each 6x6 tile of a map is transformed, 36 matrix products mix the channels, and the result is transformed back into
//! a 4x4 tile of the output.

use std::array::from_fn;
use std::mem::MaybeUninit;

use itertools::Itertools;
use multiversion::multiversion;
use tch::{Kind, Tensor};

use super::{read_f32, shim};

/// The polynomials are evaluated at 0, ±A, ±B and infinity. At these points float32 rounds no worse than in a direct
/// convolution; at the usual 1 and 2 its error is four times as large.
const A: f32 = 0.75;
const B: f32 = 1.5;

/// The side of a tile that is read, and of one that is written.
const READ: usize = 6;
const WRITTEN: usize = 4;
const POINTS: usize = READ * READ;

/// Channels are transformed a cache line at a time.
const LANES: usize = 16;
type Lanes = [f32; LANES];
/// Zeroing an output before it is written would take a twentieth of the time.
type OutputLanes = [MaybeUninit<f32>; LANES];
const ZEROS: Lanes = [0.0; LANES];
/// Two megabytes, which is about the cache of one core.
const CACHED_FLOATS: usize = 1 << 19;

pub struct Winograd {
    /// `[POINTS, inputs, outputs]`
    weights: Tensor,
    bias: Vec<f32>,
}

impl Winograd {
    /// `weight` is `[outputs, inputs, side, side]`.
    pub fn suits(weight: &Tensor) -> bool {
        matches!(weight.size()[..], [outputs, inputs, 3, 3] if outputs % LANES as i64 == 0 && inputs % LANES as i64 == 0)
    }

    pub fn new(weight: &Tensor, bias: &Tensor) -> Self {
        let points = [0.0, A, -A, B, -B].map(f64::from);
        let row = |point: f64| {
            let scale: f64 = points.iter().filter(|&&other| other != point).map(|other| point - other).product();
            [1.0 / scale, point / scale, point * point / scale]
        };
        let rows: Vec<f64> = points.into_iter().map(row).chain([[0.0, 0.0, 1.0]]).flatten().collect();
        let one_way = Tensor::from_slice(&rows).view([READ as i64, 3]);
        let both_ways = one_way.kron(&one_way).to_kind(Kind::Float);
        let (outputs, inputs, ..) = weight.size4().expect("a kernel has four dimensions");
        let taps = weight.permute([2, 3, 1, 0]).reshape([9, -1]);
        Self { weights: both_ways.matmul(&taps).view([-1, inputs, outputs]), bias: read_f32(bias) }
    }

    /// `[images, rows, columns, channels]` to the same.
    pub fn forward(&self, maps: &Tensor) -> Tensor {
        // Large maps go a few at a time, so that their tiles stay in the cache. Small ones share a pass over the weights.
        let tile_floats = maps.get(0).numel() * POINTS / (WRITTEN * WRITTEN);
        let images = (CACHED_FLOATS.max(self.weights.numel()) / tile_floats).max(1);
        match maps.split(images as i64, 0).iter().map(|some| self.convolve(some)).exactly_one() {
            Ok(whole) => whole,
            Err(parts) => Tensor::cat(&parts.collect_vec(), 0),
        }
    }

    fn convolve(&self, maps: &Tensor) -> Tensor {
        let (images, rows, columns, inputs) = maps.size4().expect("maps have four dimensions");
        let grid = Grid { images: images as usize, rows: rows as usize, columns: columns as usize };
        let tiles =
            shim::map_floats(&maps.contiguous(), &[POINTS as i64, grid.tile_count() as i64, inputs], |maps, tiles| {
                transform(&grid, maps.as_chunks().0, tiles.as_chunks_mut().0);
            });
        let outputs = self.bias.len() as i64;
        shim::map_floats(&tiles.bmm(&self.weights), &[images, rows, columns, outputs], |tiles, maps| {
            transform_back(&grid, tiles.as_chunks().0, self.bias.as_chunks().0, maps.as_chunks_mut().0);
        })
    }
}

/// The cells of some maps. Tiles are `[POINTS, tiles, channels]`.
struct Grid {
    images: usize,
    rows: usize,
    columns: usize,
}

/// The first cell that a tile writes.
#[derive(Clone, Copy)]
struct Corner {
    image: usize,
    row: usize,
    column: usize,
}

impl Grid {
    fn tile_count(&self) -> usize {
        self.corners().count()
    }

    fn corners(&self) -> impl Iterator<Item = Corner> {
        let in_row =
            move |image, row| (0..self.columns).step_by(WRITTEN).map(move |column| Corner { image, row, column });
        let in_image = move |image| (0..self.rows).step_by(WRITTEN).flat_map(move |row| in_row(image, row));
        (0..self.images).flat_map(in_image)
    }

    /// The number of the cell that lies so far from `corner`. `None` outside the map.
    fn cell(&self, corner: Corner, down: isize, right: isize) -> Option<usize> {
        let row = corner.row.checked_add_signed(down).filter(|&row| row < self.rows)?;
        let column = corner.column.checked_add_signed(right).filter(|&column| column < self.columns)?;
        Some((corner.image * self.rows + row) * self.columns + column)
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn transform(grid: &Grid, maps: &[Lanes], tiles: &mut [OutputLanes]) {
    let point_stride = tiles.len() / POINTS;
    let groups = point_stride / grid.tile_count();
    let mut columns = [[ZEROS; READ]; READ];
    for (tile, corner) in grid.corners().enumerate() {
        // A tile reads one cell further on each side than it writes.
        let cells: [[_; READ]; READ] = from_fn(|x| from_fn(|y| grid.cell(corner, y as isize - 1, x as isize - 1)));
        for group in 0..groups {
            for (column, cells) in columns.iter_mut().zip(&cells) {
                *column = in_lanes(|y| cells[y].map_or(&ZEROS, |cell| &maps[cell * groups + group]), evaluate);
            }
            for y in 0..READ {
                for (x, point) in in_lanes(|x| &columns[x][y], evaluate).iter().enumerate() {
                    tiles[(y * READ + x) * point_stride + tile * groups + group].write_copy_of_slice(point);
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn transform_back(grid: &Grid, tiles: &[Lanes], bias: &[Lanes], maps: &mut [OutputLanes]) {
    let point_stride = tiles.len() / POINTS;
    let groups = bias.len();
    let mut columns = [[ZEROS; WRITTEN]; READ];
    for (tile, corner) in grid.corners().enumerate() {
        let cells: [[_; WRITTEN]; WRITTEN] = from_fn(|y| from_fn(|x| grid.cell(corner, y as isize, x as isize)));
        for (group, bias) in bias.iter().enumerate() {
            for (x, column) in columns.iter_mut().enumerate() {
                *column = in_lanes(|y| &tiles[(y * READ + x) * point_stride + tile * groups + group], interpolate);
            }
            for (y, cells) in cells.iter().enumerate() {
                for (sum, cell) in in_lanes(|x| &columns[x][y], interpolate).iter().zip(cells) {
                    let Some(cell) = cell else { continue };
                    for lane in 0..LANES {
                        maps[cell * groups + group][lane].write(sum[lane] + bias[lane]);
                    }
                }
            }
        }
    }
}

/// Applies `transform` to each lane by itself, in a loop that the compiler makes vector instructions of. `array::map`
/// would not be inlined, and so would not get the processor's widest vectors.
#[inline(always)]
fn in_lanes<'a, const N: usize>(
    value: impl Fn(usize) -> &'a Lanes,
    transform: impl Fn([f32; READ]) -> [f32; N],
) -> [Lanes; N] {
    let [a, b, c, d, e, f] = [value(0), value(1), value(2), value(3), value(4), value(5)];
    let mut results = [ZEROS; N];
    for lane in 0..LANES {
        for (result, value) in
            results.iter_mut().zip(&transform([a[lane], b[lane], c[lane], d[lane], e[lane], f[lane]]))
        {
            result[lane] = *value;
        }
    }
    results
}

/// Six neighbouring cells, at the six points.
#[inline(always)]
fn evaluate(cells: [f32; READ]) -> [f32; READ] {
    let at_end = |first: usize| A * A * B * B * cells[first] - (A * A + B * B) * cells[first + 2] + cells[first + 4];
    let at_both_signs = |point: f32, other: f32| {
        let even = cells[4] - other * other * cells[2];
        let odd = point * (cells[3] - other * other * cells[1]);
        [even + odd, even - odd]
    };
    let [plus_a, minus_a] = at_both_signs(A, B);
    let [plus_b, minus_b] = at_both_signs(B, A);
    [at_end(0), plus_a, minus_a, plus_b, minus_b, at_end(1)]
}

/// From the products at the six points to four neighbouring cells of the output.
#[inline(always)]
fn interpolate([zero, plus_a, minus_a, plus_b, minus_b, infinity]: [f32; READ]) -> [f32; WRITTEN] {
    let [even_a, odd_a] = [plus_a + minus_a, plus_a - minus_a];
    let [even_b, odd_b] = [plus_b + minus_b, plus_b - minus_b];
    [
        zero + even_a + even_b,
        A * odd_a + B * odd_b,
        A * A * even_a + B * B * even_b,
        A * A * A * odd_a + B * B * B * odd_b + infinity,
    ]
}
