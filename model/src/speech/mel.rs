//! The log-mel spectrogram that Whisper takes.

use tch::{Device, Kind, Tensor};

use super::window::{LONGEST, RATE, Window};
use crate::compute::send;

/// In samples: a frame of 25 ms every 10 ms.
const FRAME: usize = 400;
const HOP: i64 = 160;
const FREQUENCIES: usize = FRAME / 2 + 1;
/// The dynamic range, in powers of ten below a window's peak.
const RANGE: f64 = 8.0;

pub struct Spectrogram {
    /// `[bands, frequencies]`
    filters: Tensor,
    taper: Tensor,
}

impl Spectrogram {
    pub fn new(bands: usize, device: Device) -> Self {
        let taper = Tensor::hann_window(FRAME as i64, (Kind::Float, device));
        Self { filters: send(&filters(bands), device).view([-1, FREQUENCIES as i64]), taper }
    }

    /// `[windows, bands, 3000]`, with silence after each window.
    pub fn of(&self, windows: &[Window]) -> Tensor {
        let mut samples = vec![0f32; windows.len() * LONGEST];
        for (row, window) in samples.chunks_mut(LONGEST).zip(windows) {
            row[..window.samples.len()].copy_from_slice(&window.samples);
        }
        let audio = send(&samples, self.taper.device()).view([-1, LONGEST as i64]);
        let centred = audio.reflection_pad1d([FRAME as i64 / 2; 2]);
        let spectra = centred.stft(FRAME as i64, HOP, None, Some(&self.taper), false, true, true, false);
        let power = spectra.slice(2, 0, -1, 1).view_as_real().square().sum_dim_intlist(3, false, None);
        let levels = self.filters.matmul(&power).clamp_min(1e-10).log10();
        let floor = levels.amax([1, 2], true) - RANGE;
        (levels.maximum(&floor) + 4.0) / 4.0
    }
}

/// Slaney's scale, which is linear up to 1 kHz and logarithmic above.
const MELS_AT_1_KHZ: f64 = 15.0;
const MELS_PER_OCTAVE: f64 = 27.0 / 2.678_071_905_112_638;

fn hertz(mels: f64) -> f64 {
    let octaves = (mels - MELS_AT_1_KHZ) / MELS_PER_OCTAVE;
    1_000.0 * if octaves < 0.0 { mels / MELS_AT_1_KHZ } else { octaves.exp2() }
}

/// Triangles of equal area, evenly spaced in mels up to half the rate. A model's folder does not have them.
fn filters(bands: usize) -> Vec<f32> {
    let highest = MELS_AT_1_KHZ + MELS_PER_OCTAVE * (RATE as f64 / 2_000.0).log2();
    let corner = |number: usize| hertz(highest * number as f64 / (bands + 1) as f64);
    let triangle = |band: usize| {
        let [low, peak, high] = [band, band + 1, band + 2].map(corner);
        (0..FREQUENCIES).map(move |bin| {
            let frequency = (bin * RATE / FRAME) as f64;
            let height = ((frequency - low) / (peak - low)).min((high - frequency) / (high - peak));
            (height.max(0.0) * 2.0 / (high - low)) as f32
        })
    };
    (0..bands).flat_map(triangle).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filters_are_those_of_transformers() {
        let filters = filters(80);
        for (band, bin, expected) in [(0, 1, 0.024_862_59), (40, 43, 0.014_735_57), (79, 192, 0.003_164_71)] {
            assert!((filters[band * FREQUENCIES + bin] - expected).abs() < 1e-7, "band {band}");
        }
    }
}
