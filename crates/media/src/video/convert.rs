//! Converts a decoded frame to what a player shows: sRGB, deinterlaced, on white, with square pixels, and upright.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context as Scaler, Flags};
use ffmpeg_next::{color, frame};
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage, RgbaImage};

use super::colour::ToneMapper;
use super::{ffmpeg_error, native};
use crate::images::{on_white, scaled_size};
use crate::{MediaError, ShortSide};

/// The container's rotation and sample aspect ratio.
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Colours {
    matrix: i32,
    is_full_range: bool,
    depth: Depth,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Depth {
    Rgb8,
    Rgba8,
    Rgb16,
}

impl Depth {
    fn format(self) -> Pixel {
        [Pixel::RGB24, Pixel::RGBA, Pixel::RGB48LE][self as usize]
    }

    fn bytes(self) -> usize {
        [3, 4, 6][self as usize]
    }
}

/// The parameters of a scaler. A stream may change any of them midway.
#[derive(PartialEq, Eq, Hash)]
struct Conversion {
    format: i32,
    /// `None` keeps the format.
    to_rgb: Option<Colours>,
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

    /// Call this for every decoded frame. H.264 and HEVC may state the rotation in a frame and not in the container.
    pub fn observe(&mut self, decoded: &frame::Video) {
        if self.display.orientation == Orientation::NoTransforms
            && let Some(matrix) = decoded.side_data(frame::side_data::Type::DisplayMatrix)
        {
            self.display = Display::new(Some(matrix.data()), self.display.pixel_aspect);
        }
    }

    pub fn frame<'a>(&'a mut self, decoded: &'a frame::Video) -> Frame<'a> {
        Frame { decoded, converter: self }
    }

    fn scale(
        &mut self,
        frame: &frame::Video,
        to_rgb: Option<Colours>,
        to: (u32, u32),
    ) -> Result<frame::Video, MediaError> {
        let cannot = |error| ffmpeg_error("its frames cannot be converted", error);
        let format = ffmpeg_next::ffi::AVPixelFormat::from(frame.format()) as i32;
        let from = (frame.width(), frame.height());
        let scaler = match self.scalers.entry(Conversion { format, to_rgb, from, to }) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let target = to_rgb.map_or(frame.format(), |colours| colours.depth.format());
                let scaler = Scaler::get(frame.format(), from.0, from.1, target, to.0, to.1, Flags::BICUBIC);
                let mut scaler = scaler.map_err(cannot)?;
                if let Some(Colours { matrix, is_full_range, .. }) = to_rgb {
                    native::set_source_colours(&mut scaler, matrix, is_full_range);
                }
                entry.insert(scaler)
            }
        };
        // FFmpeg allocates the output, with the padding that its SIMD code writes into.
        let mut scaled = frame::Video::empty();
        scaler.run(frame, &mut scaled).map_err(cannot)?;
        Ok(scaled)
    }
}

impl Frame<'_> {
    pub fn render(&mut self, short_side: ShortSide) -> Result<RgbImage, MediaError> {
        let frame = self.decoded;
        let display = self.converter.display;
        let own_aspect = Some(f64::from(frame.aspect_ratio())).filter(|aspect| aspect.is_normal() && *aspect > 0.0);
        let shown_width = f64::from(frame.width()) * display.pixel_aspect.or(own_aspect).unwrap_or(1.0);
        let shown_height = f64::from(frame.height());
        let short_side = match short_side {
            ShortSide::Native => None,
            ShortSide::AtMost(side) => Some(side).filter(|&side| f64::from(side) < shown_width.min(shown_height)),
            ShortSide::Exactly(side) => Some(side),
        };
        let (width, height) = scaled_size(shown_width, shown_height, short_side)?;

        let tone_mapper = ToneMapper::of(frame);
        let has_alpha = frame.format().descriptor().is_some_and(|format| format.nb_components() % 2 == 0);
        let depth = if tone_mapper.is_some() {
            Depth::Rgb16
        } else if has_alpha {
            Depth::Rgba8
        } else {
            Depth::Rgb8
        };
        let colours = Colours {
            depth,
            matrix: ffmpeg_next::ffi::AVColorSpace::from(frame.color_space()) as i32,
            is_full_range: frame.color_range() == color::Range::JPEG,
        };
        let field = frame.is_interlaced().then(|| upper_field(frame));
        let frame = field.as_ref().unwrap_or(frame);
        // swscale is three times as fast if it resizes the planes first, and converts them by its unscaled path.
        // That path needs even sides.
        let is_resized = (width, height) != (frame.width(), frame.height());
        let suits = is_resized && frame.format() == Pixel::YUV420P && width % 2 == 0 && height % 2 == 0;
        let planes = suits.then(|| self.converter.scale(frame, None, (width, height))).transpose()?;
        let rgb = self.converter.scale(planes.as_ref().unwrap_or(frame), Some(colours), (width, height))?;
        let rows: Vec<&[u8]> =
            rgb.data(0).chunks(rgb.stride(0)).map(|row| &row[..depth.bytes() * width as usize]).collect();
        let image = match tone_mapper {
            Some(tone_mapper) => RgbImage::from_raw(width, height, tone_mapper.apply(&rows.concat())),
            None if has_alpha => RgbaImage::from_raw(width, height, rows.concat()).map(|rgba| on_white(rgba.into())),
            None => RgbImage::from_raw(width, height, rows.concat()),
        };
        let image = image.expect("the rows fill the image");
        let mut image = DynamicImage::ImageRgb8(image);
        image.apply_orientation(display.orientation);
        Ok(image.into_rgb8())
    }
}

/// Deinterlaces by keeping every second row. The other field is from another moment, and would cause combing.
fn upper_field(whole: &frame::Video) -> frame::Video {
    let mut field = frame::Video::new(whole.format(), whole.width(), whole.height().div_ceil(2));
    for plane in 0..whole.planes().min(field.planes()) {
        let stride = field.stride(plane);
        let rows = whole.data(plane).chunks(whole.stride(plane)).step_by(2);
        for (target, row) in field.data_mut(plane).chunks_mut(stride).zip(rows) {
            let length = target.len().min(row.len());
            target[..length].copy_from_slice(&row[..length]);
        }
    }
    field
}
