//! A decoded frame as it is meant to be seen: in RGB, with square pixels, and upright.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context as Scaler, Flags};
use ffmpeg_next::{color, frame};
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};

use super::{fault, native};
use crate::media::Fault;
use crate::media::picture::scaled_size;

/// What the container says about showing its frames.
#[derive(Clone, Copy, Debug)]
pub struct Display {
    orientation: Orientation,
    /// A pixel's width over its height, where the container states it.
    pixel_aspect: Option<f64>,
}

impl Display {
    /// `matrix` is FFmpeg's display matrix: nine native-endian integers, by rows. A point `(x, y)` is shown at
    /// `(a x + c y, b x + d y)`. Angles between quarter turns go to the nearest.
    pub fn new(matrix: Option<&[u8]>, pixel_aspect: Option<f64>) -> Self {
        let entry = |at: usize| Some(i64::from(i32::from_ne_bytes(*matrix?.get(4 * at..)?.first_chunk()?)));
        let [a, b, c, d] = [0, 1, 3, 4].map(|at| entry(at).unwrap_or(0));
        let orientation = match (b.abs() > a.abs(), a < 0, d < 0, b < 0, c < 0) {
            (false, false, false, ..) => Orientation::NoTransforms,
            (false, true, false, ..) => Orientation::FlipHorizontal,
            (false, false, true, ..) => Orientation::FlipVertical,
            (false, true, true, ..) => Orientation::Rotate180,
            (true, .., false, true) => Orientation::Rotate90,
            (true, .., true, false) => Orientation::Rotate270,
            (true, .., false, false) => Orientation::Rotate90FlipH,
            (true, .., true, true) => Orientation::Rotate270FlipH,
        };
        Self { orientation, pixel_aspect }
    }
}

/// All that a scaler is made for. A stream may change any of it midway.
#[derive(PartialEq, Eq, Hash)]
struct Conversion {
    format: i32,
    matrix: i32,
    is_full_range: bool,
    from: (u32, u32),
    to: (u32, u32),
}

pub struct Converter {
    display: Display,
    scalers: HashMap<Conversion, Scaler>,
}

pub struct Frame<'a> {
    decoded: &'a frame::Video,
    converter: &'a mut Converter,
}

impl Converter {
    pub fn new(display: Display) -> Self {
        Self { display, scalers: HashMap::new() }
    }

    pub fn frame<'a>(&'a mut self, decoded: &'a frame::Video) -> Frame<'a> {
        Frame { decoded, converter: self }
    }
}

impl Frame<'_> {
    /// At the given short side, or at the size at which it is displayed.
    pub fn render(&mut self, short_side: Option<u32>) -> Result<RgbImage, Fault> {
        let (frame, display) = (self.decoded, self.converter.display);
        let own_aspect = Some(f64::from(frame.aspect_ratio())).filter(|aspect| aspect.is_normal() && *aspect > 0.0);
        let shown_width = f64::from(frame.width()) * display.pixel_aspect.or(own_aspect).unwrap_or(1.0);
        let (width, height) = scaled_size(shown_width, frame.height().into(), short_side)?;

        let cannot = |error| fault("its frames cannot be converted", error);
        let conversion = Conversion {
            format: ffmpeg_next::ffi::AVPixelFormat::from(frame.format()) as i32,
            matrix: ffmpeg_next::ffi::AVColorSpace::from(frame.color_space()) as i32,
            is_full_range: frame.color_range() == color::Range::JPEG,
            from: (frame.width(), frame.height()),
            to: (width, height),
        };
        let scaler = match self.converter.scalers.entry(conversion) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let scaler = Scaler::get(
                    frame.format(),
                    frame.width(),
                    frame.height(),
                    Pixel::RGB24,
                    width,
                    height,
                    Flags::BICUBIC,
                );
                let mut scaler = scaler.map_err(cannot)?;
                native::set_source_colours(&mut scaler, entry.key().matrix, entry.key().is_full_range);
                entry.insert(scaler)
            }
        };
        // FFmpeg allocates the output, with the padding that its SIMD code writes into.
        let mut rgb = frame::Video::empty();
        scaler.run(frame, &mut rgb).map_err(cannot)?;
        let rows: Vec<&[u8]> = rgb.data(0).chunks(rgb.stride(0)).map(|row| &row[..3 * width as usize]).collect();
        let picture = RgbImage::from_raw(width, height, rows.concat()).expect("the rows fill the picture");
        let mut picture = DynamicImage::ImageRgb8(picture);
        picture.apply_orientation(display.orientation);
        Ok(picture.into_rgb8())
    }
}
