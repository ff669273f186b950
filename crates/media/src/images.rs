//! Decodes, resizes and encodes still images.

use std::io::Cursor;
use std::time::Duration;

use anyhow::Result;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{
    AnimationDecoder, DynamicImage, Frame, Frames, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult,
    RgbImage,
};
use itertools::Itertools;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use moxcms::{ColorProfile, DataColorSpace, Layout};

use super::{MediaError, heif, unreadable};

/// The largest image or frame. It fits 8K video and a phone's 50-megapixel photograph.
pub(crate) const MAX_PIXELS: u64 = 64 << 20;
/// The largest ratio of long side to short. Scaling up a thinner strip would take gigabytes.
const MAX_ASPECT: f64 = 15.0;

/// Returns the size of a `width` by `height` image after scaling to `short_side`, or its own size for `None`.
pub(crate) fn scaled_size(width: f64, height: f64, short_side: Option<u32>) -> Result<(u32, u32), MediaError> {
    let short = width.min(height);
    let long = width.max(height);
    if !(short >= 1.0 && long / short <= MAX_ASPECT && width * height <= MAX_PIXELS as f64) {
        let megapixels = MAX_PIXELS >> 20;
        return unreadable(format!(
            "it is {width:.0} x {height:.0}; the limits are {megapixels} megapixels and {MAX_ASPECT} to 1"
        ));
    }
    let scale = short_side.map_or(1.0, |side| f64::from(side) / short);
    Ok((((width * scale).round() as u32).max(1), ((height * scale).round() as u32).max(1)))
}

/// Decodes an image by its content, and returns it upright, in sRGB, composited on white and shrunk to `short_side`.
pub fn read(bytes: &[u8], short_side: u32) -> Result<RgbImage, MediaError> {
    let Decoded { pixels, orientation, profile } =
        if heif::is_heif(bytes) { heif::decode(bytes)? } else { decode(bytes)? };
    let short_side = short_side.min(pixels.width()).min(pixels.height());
    let (width, height) = scaled_size(pixels.width().into(), pixels.height().into(), Some(short_side))?;
    let resized = resize(&on_white(pixels), width, height, None)?;
    // An unusable profile is ignored, as image viewers do.
    let converted = profile.and_then(|profile| in_srgb(&resized, &profile));
    let mut image = DynamicImage::ImageRgb8(converted.unwrap_or(resized));
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// An image as its file stores it.
pub(super) struct Decoded {
    pub pixels: DynamicImage,
    pub orientation: Orientation,
    pub profile: Option<Vec<u8>>,
}

fn decode(bytes: &[u8]) -> Result<Decoded, MediaError> {
    let fault = |error: ImageError| MediaError::Unreadable(format!("the image is damaged: {error}"));
    let format = match image::guess_format(bytes) {
        Ok(format) if format.reading_enabled() => format,
        _ => return unreadable("it is not a JPEG, PNG, WebP, GIF, HEIC, BMP or TIFF image"),
    };
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return unreadable("the image is truncated");
    }
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(fault)?;
    let (width, height) = decoder.dimensions();
    scaled_size(width.into(), height.into(), None)?;
    let orientation = decoder.orientation().map_err(fault)?;
    let profile = decoder.icc_profile().ok().flatten();
    let middle = middle_frame(bytes, format).map_err(fault)?;
    let pixels = middle.map_or_else(|| DynamicImage::from_decoder(decoder), Ok).map_err(fault)?;
    Ok(Decoded { pixels, orientation, profile })
}

fn in_srgb(image: &RgbImage, profile: &[u8]) -> Option<RgbImage> {
    let own = ColorProfile::new_from_slice(profile).ok().filter(|own| own.color_space == DataColorSpace::Rgb)?;
    let transform = own.create_transform_8bit(Layout::Rgb, &ColorProfile::new_srgb(), Layout::Rgb, Default::default());
    let mut converted = image.clone();
    transform.ok()?.transform(image, &mut converted).ok()?;
    Some(converted)
}

/// Returns the frame halfway through an animation, since the first is often blank. A still image gives `None`.
fn middle_frame(bytes: &[u8], format: ImageFormat) -> ImageResult<Option<DynamicImage>> {
    let frames = || -> ImageResult<Option<Frames>> {
        let bytes = Cursor::new(bytes);
        Ok(match format {
            ImageFormat::Gif => Some(GifDecoder::new(bytes)?.into_frames()),
            ImageFormat::WebP => {
                Some(WebPDecoder::new(bytes)?).filter(WebPDecoder::has_animation).map(WebPDecoder::into_frames)
            }
            ImageFormat::Png => {
                let png = PngDecoder::new(bytes)?;
                if png.is_apng()? { Some(png.apng()?.into_frames()) } else { None }
            }
            _ => None,
        })
    };
    // Browsers show a frame without a delay for a tenth of a second.
    let shown_for = |frame: Frame| {
        Some(Duration::from(frame.delay())).filter(|delay| !delay.is_zero()).unwrap_or(Duration::from_millis(100))
    };
    let delays: Vec<Duration> = frames()?.into_iter().flatten().map_ok(shown_for).try_collect()?;
    let halfway = delays.iter().sum::<Duration>() / 2;
    let ends = delays.iter().scan(Duration::ZERO, |elapsed, &delay| {
        *elapsed += delay;
        Some(*elapsed)
    });
    let index = ends.take_while(|&end| end <= halfway).count();
    let middle = frames()?.into_iter().flatten().nth(index).transpose()?;
    Ok(middle.map(|frame| frame.into_buffer().into()))
}

/// The JPEG decoder fills what is missing with grey, so the end marker is looked for here. Segments are walked, since
/// an EXIF thumbnail has an end marker of its own.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = &bytes[2..];
    loop {
        rest = match *rest {
            [0xff, START_OF_SCAN, ..] => return memchr::memmem::find(rest, &[0xff, 0xd9]).is_some(),
            [0xff, marker, high, low, ..] if marker != 0xff => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}

pub(super) fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        [red, green, blue].map(|channel| ((channel * alpha + 255 * (255 - alpha) + 127) / 255) as u8).into()
    })
}

/// Resizes bicubically, like the encoders' preprocessing. `crop` keeps a centred square of that share of the short
/// side.
pub fn resize(image: &RgbImage, width: u32, height: u32, crop: Option<f64>) -> Result<RgbImage> {
    let mut options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
    if let Some(share) = crop {
        let full_width = f64::from(image.width());
        let full_height = f64::from(image.height());
        let side = full_width.min(full_height) * share.clamp(0.1, 1.0);
        options = options.crop((full_width - side) / 2.0, (full_height - side) / 2.0, side, side);
    }
    let mut resized = RgbImage::new(width, height);
    // The untyped `resize` would compile its kernels for every type of pixel, which takes minutes.
    let source = TypedImageRef::<U8x3>::from_buffer(image.width(), image.height(), image)?;
    Resizer::new().resize_typed(&source, &mut TypedImage::from_buffer(width, height, &mut resized)?, &options)?;
    Ok(resized)
}

/// Resizes to the largest size that fits in the box and keeps the aspect ratio.
pub fn fit_within(image: &RgbImage, (width, height): (u32, u32)) -> Result<RgbImage> {
    let own_width = f64::from(image.width());
    let own_height = f64::from(image.height());
    let scale = (f64::from(width) / own_width).min(f64::from(height) / own_height);
    resize(image, ((own_width * scale).round() as u32).max(1), ((own_height * scale).round() as u32).max(1), None)
}

pub fn to_jpeg(image: &RgbImage, quality: u8) -> Result<Vec<u8>> {
    // libjpeg-turbo is over twice as fast, but rounds differently, and so would change the answers of stored runs.
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, quality);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.encode(image, image.width().try_into()?, image.height().try_into()?, ColorType::Rgb)?;
    Ok(jpeg)
}

/// Decodes a JPEG that hvo wrote itself, and so skips the checks of [`read`].
pub fn from_jpeg(jpeg: &[u8]) -> Result<RgbImage> {
    Ok(image::load_from_memory_with_format(jpeg, ImageFormat::Jpeg)?.into_rgb8())
}

#[cfg(test)]
mod tests {
    use super::*;
    use image::{Rgb, Rgba, RgbaImage};

    /// Red on the left, blue on the right.
    fn flag() -> RgbImage {
        RgbImage::from_fn(64, 32, |x, _| if x < 32 { Rgb([255, 0, 0]) } else { Rgb([0, 0, 255]) })
    }

    fn reason(bytes: &[u8]) -> String {
        match read(bytes, 16) {
            Err(MediaError::Unreadable(reason)) => reason,
            other => panic!("{:?}", other.map(|image| image.dimensions())),
        }
    }

    #[test]
    fn exif_rotation_is_applied() {
        // A big-endian TIFF directory with one entry: orientation 6, "turn a quarter clockwise".
        let exif = b"Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let jpeg = to_jpeg(&flag(), 95).unwrap();
        let tagged = [&jpeg[..2], &[0xff, 0xe1, 0, exif.len() as u8 + 2], exif, &jpeg[2..]].concat();
        let upright = read(&tagged, 16).unwrap();
        assert_eq!(upright.dimensions(), (16, 32));
        assert!(upright.get_pixel(8, 2)[0] > 200 && upright.get_pixel(8, 29)[2] > 200);
    }

    #[test]
    fn a_colour_profile_is_applied() {
        use image::ImageEncoder;
        // Both are the same red, converted with each colour space's published matrix.
        for (profile, red) in
            [(ColorProfile::new_adobe_rgb(), [172, 44, 35]), (ColorProfile::new_srgb(), [200, 40, 30])]
        {
            let mut bytes = Vec::new();
            let mut encoder = image::codecs::png::PngEncoder::new(&mut bytes);
            encoder.set_icc_profile(profile.encode().unwrap()).unwrap();
            RgbImage::from_pixel(16, 16, Rgb(red)).write_with_encoder(encoder).unwrap();
            let shown = read(&bytes, 16).unwrap().get_pixel(8, 8).0;
            assert!(shown.iter().zip([200, 40, 30]).all(|(level, right)| level.abs_diff(right) <= 3), "{shown:?}");
        }
    }

    #[test]
    fn transparency_shows_white_in_every_format_that_has_it() {
        let image = RgbaImage::from_fn(64, 32, |x, _| if x < 32 { Rgba([255, 0, 0, 255]) } else { Rgba([0, 0, 0, 0]) });
        for format in [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Gif] {
            let mut bytes = Cursor::new(Vec::new());
            image.write_to(&mut bytes, format).unwrap();
            let read_back = read(bytes.get_ref(), 16).unwrap();
            assert_eq!(
                [read_back.get_pixel(2, 8).0, read_back.get_pixel(29, 8).0],
                [[255, 0, 0], [255; 3]],
                "{format:?}"
            );
            assert!(reason(&bytes.get_ref()[..bytes.get_ref().len() / 2]).contains("damaged"), "{format:?}");
        }
    }

    #[test]
    fn a_cut_jpeg_a_strip_and_a_page_are_refused() {
        let jpeg = to_jpeg(&flag(), 95).unwrap();
        (3..jpeg.len()).for_each(|length| assert_eq!(reason(&jpeg[..length]), "the image is truncated"));
        assert!(reason(&to_jpeg(&RgbImage::new(4_000, 2), 50).unwrap()).starts_with("it is 4000 x 2; the limits are"));
        assert!(reason(b"<html>").starts_with("it is not a JPEG"));
    }
}
