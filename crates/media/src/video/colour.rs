//! Tone-maps HDR and wide-gamut video to SDR in BT.709.

use std::sync::LazyLock;

use ffmpeg_next::color::{Primaries, TransferCharacteristic};
use ffmpeg_next::frame;

/// HDR reference white in nits (ITU-R BT.2408). Linear light is measured in multiples of it.
const WHITE: f32 = 203.0;
/// The peak luminance, in nits, of the display that HLG is graded on.
const HLG_PEAK: f32 = 1_000.0;
/// Light up to this knee is unchanged, and anything brighter is compressed into the rest of the range below 1.
const KNEE: f32 = 0.75;
/// The gamma of SDR video (BT.1886).
const GAMMA: f32 = 2.4;
/// The lookup table is indexed by this many of a level's highest bits.
const TABLE_BITS: u32 = 12;

type Matrix = [[f32; 3]; 3];
const FROM_BT2020: Matrix = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]];
const FROM_DISPLAY_P3: Matrix = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]];
const SAME: Matrix = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const BT2020_LUMA: [f32; 3] = [0.2627, 0.678, 0.0593];

#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    Ordinary,
    Pq,
    Hlg,
}

static LIGHT_OF_LEVEL: LazyLock<[Vec<f32>; 3]> = LazyLock::new(|| {
    let levels = || (0..1 << TABLE_BITS).map(|level| level as f32 / ((1 << TABLE_BITS) - 1) as f32);
    [Transfer::Ordinary, Transfer::Pq, Transfer::Hlg]
        .map(|transfer| levels().map(|level| transfer.light(level)).collect())
});

impl Transfer {
    /// Converts a signal level to linear light, following BT.2100. HLG gives scene light, from 0 to 1.
    fn light(self, level: f32) -> f32 {
        match self {
            Self::Ordinary => level.powf(GAMMA),
            Self::Pq => {
                let root = level.powf(1.0 / 78.84375);
                ((root - 0.835_937_5).max(0.0) / (18.851_563 - 18.6875 * root)).powf(1.0 / 0.159_301_76) * 10_000.0
                    / WHITE
            }
            Self::Hlg if level <= 0.5 => level * level / 3.0,
            Self::Hlg => (((level - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct ToneMapper {
    transfer: Transfer,
    to_bt709: Matrix,
}

fn dot(one: [f32; 3], other: [f32; 3]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

impl ToneMapper {
    /// Returns `None` for SDR video in BT.709, which needs no conversion.
    pub fn of(frame: &frame::Video) -> Option<Self> {
        let transfer = match frame.color_transfer_characteristic() {
            TransferCharacteristic::SMPTE2084 => Transfer::Pq,
            TransferCharacteristic::ARIB_STD_B67 => Transfer::Hlg,
            _ => Transfer::Ordinary,
        };
        let to_bt709 = match frame.color_primaries() {
            Primaries::BT2020 => FROM_BT2020,
            Primaries::Unspecified if transfer != Transfer::Ordinary => FROM_BT2020,
            Primaries::SMPTE432 => FROM_DISPLAY_P3,
            _ => SAME,
        };
        (transfer != Transfer::Ordinary || to_bt709 != SAME).then_some(Self { transfer, to_bt709 })
    }

    /// Converts RGB48LE pixels to RGB24.
    pub fn apply(&self, pixels: &[u8]) -> Vec<u8> {
        let table = &LIGHT_OF_LEVEL[self.transfer as usize];
        let light = |level: [u8; 2]| table[usize::from(u16::from_le_bytes(level) >> (16 - TABLE_BITS))];
        pixels
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .flat_map(|pixel: &[[u8; 2]; 3]| self.shown(pixel.map(light)))
            .collect()
    }

    fn shown(&self, mut light: [f32; 3]) -> [u8; 3] {
        if self.transfer == Transfer::Hlg {
            let gain = dot(light, BT2020_LUMA).powf(0.2) * HLG_PEAK / WHITE;
            light = light.map(|channel| gain * channel);
        }
        let light = self.to_bt709.map(|row| dot(row, light).max(0.0));
        // All channels are dimmed alike, which keeps the hue.
        let excess = light.into_iter().fold(0.0, f32::max) - KNEE;
        let is_too_bright = excess > 0.0 && self.transfer != Transfer::Ordinary;
        let squeezed = KNEE + (1.0 - KNEE) * excess / (excess + 1.0 - KNEE);
        let gain = if is_too_bright { squeezed / (KNEE + excess) } else { 1.0 };
        light.map(|channel| (255.0 * (gain * channel).powf(1.0 / GAMMA)).round() as u8)
    }
}
