//! A step's frames as one strip, which the style sheet plays by sliding it.

use anyhow::Result;
use image::{Rgb, RgbImage, imageops};

use crate::media::{Images, picture};

/// Of one frame, in pixels.
const SIZE: (u32, u32) = (176, 110);
const QUALITY: u8 = 70;

/// The JPEG, and its number of frames. A step without frames gives its picture.
pub fn strip(images: &Images) -> Result<(Vec<u8>, usize)> {
    let jpegs = if images.frames.is_empty() { std::slice::from_ref(&images.picture) } else { &images.frames };
    let mut strip = RgbImage::from_pixel(SIZE.0 * jpegs.len() as u32, SIZE.1, Rgb([24; 3]));
    for (at, jpeg) in (0..).zip(jpegs) {
        let frame = picture::fit_within(&picture::from_jpeg(jpeg)?, SIZE)?;
        let x = at * SIZE.0 + (SIZE.0 - frame.width()) / 2;
        let y = (SIZE.1 - frame.height()) / 2;
        imageops::replace(&mut strip, &frame, x.into(), y.into());
    }
    Ok((picture::to_jpeg(&strip, QUALITY)?, jpegs.len()))
}
